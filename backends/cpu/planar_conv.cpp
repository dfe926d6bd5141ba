#include "backends/cpu/planar_conv.hpp"

#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

enum Axes { kImage, kHeight, kWidth, kChannels, kRank };

}  // namespace

bool SuitsPlanes(const Offer& offer) {
  const NodeInfo& node = offer.node;
  const Shape weights = node.inputs[1].type->StaticShape().value();
  const std::optional<Dims>& result = node.outputs[0].dims;
  if (offer.kernels.convolve_planar == nullptr || weights.Rank() != kRank || node.HasInput(kResidualInput) ||
      node.attributes.Int("groups") != 1) {
    return false;
  }
  const auto along_width = [&](const char* name) {
    const std::vector<int64_t>& values = node.attributes.Ints(name);
    return values.empty() ? 1 : values.back();
  };
  const bool is_narrow = result && result->size() == kRank && (*result)[kWidth].IsKnown() &&
                         (*result)[kWidth].Size() < kLeastPlanarPixels;
  return weights[0] <= kMostPlanarOutputs && weights[kHeight] <= kMostPlanarTaps && weights[kWidth] > 1 &&
         weights[kWidth] <= kMostPlanarTaps && weights[kChannels] <= kMostPlanarChannels &&
         along_width("strides") <= 2 && along_width("dilations") == 1 && !is_narrow;
}

bool HasPlanes(const PlannedTensor& picture) {
  return picture.strides[kWidth] == 1 || picture.shape[kWidth] == 1;
}

void ConvolvePlanes(const Kernels& kernels, const WorkingMemDescriptor& tensors, const SlidingAxis& height,
                    const SlidingAxis& width, const float* packed, const Epilogue& epilogue,
                    const RunContext& context) {
  const PlannedTensor& x = tensors.Input(0);
  const PlannedTensor& y = tensors.Output();
  const int64_t channels = x.shape[kChannels];
  const int64_t columns = y.shape[kChannels];
  const int64_t weight_line = width.kernel * channels * RoundUp(columns, kernels.vector_width);
  const int64_t cost = width.output * columns * (1 + height.kernel * width.kernel * channels / 8);
  ForEachItem(context, y.shape[kImage] * height.output, cost, [&](int64_t index, size_t /*worker*/) {
    const Taps lines = TapsWithin(height, index % height.output, 0, height.input);
    kernels.convolve_planar(
        {.input = x.As<const float>() + index / height.output * x.strides[kImage] +
                  lines.position * x.strides[kHeight],
         .lines = lines.count,
         .line_stride = height.dilation * x.strides[kHeight],
         .next = height.stride * x.strides[kHeight],
         .channels = channels,
         .channel_stride = x.strides[kChannels],
         .width = width,
         .weights = packed + lines.first * weight_line,
         .epilogue = epilogue,
         .y = {y.As<float>() + index * width.output * columns, width.output, columns, columns}});
  });
}

}  // namespace plait::cpu

#include "backends/cpu/window.hpp"

#include <optional>

#include "backends/cpu/loop_nest.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

/// The one stride that steps through all the pixels of an image, if there is one.
std::optional<int64_t> PixelStride(const PlannedTensor& tensor) {
  LoopNest<1> pixels;
  for (size_t axis = 1; axis + 1 < tensor.shape.Rank(); ++axis) {
    pixels.Append({tensor.shape[axis], {tensor.strides[axis]}});
  }
  return pixels.Depth() <= 1 ? std::optional(pixels.Innermost().strides[0]) : std::nullopt;
}

}  // namespace

Taps TapsWithin(const SlidingAxis& axis, int64_t position, int64_t low, int64_t high) {
  const int64_t origin = position * axis.stride - axis.pad;
  const auto taps_below = [&](int64_t limit) {
    return std::min(axis.kernel, DivideUp(std::max<int64_t>(limit - origin, 0), axis.dilation));
  };
  const int64_t first = taps_below(low);
  const int64_t count = taps_below(high) - first;
  return count > 0 ? Taps{first, count, origin + first * axis.dilation} : Taps{};
}

ConvWorkload::ConvWorkload(const Offer& offer, std::string_view family, const float* packed)
    : Workload(offer.kernels, family),
      attributes_(offer.node.attributes),
      packed_(packed),
      activation_(FusedActivation(offer.node)) {}

bool ConvWorkload::CanOverwrite(size_t input) const {
  return input == kResidualInput;
}

bool ConvWorkload::AcceptsStrides(size_t input, const PlannedTensor& tensor) const {
  return input == kResidualInput && IsResidualReadable(tensor) && PixelStride(tensor).has_value();
}

ConvWorkload::ResidualStrides ConvWorkload::ResidualStridesOf(const WorkingMemDescriptor& tensors) {
  if (!tensors.HasInput(kResidualInput)) {
    return {};
  }
  const PlannedTensor& residual = tensors.Input(kResidualInput);
  const size_t rank = residual.shape.Rank();
  const int64_t image = residual.shape[0] > 1 ? residual.strides[0] : 0;
  // With one pixel in each image, the next pixel is the next image.
  return {image, SizeOfAxes(residual.shape, 1, rank - 1) == 1 ? image : PixelStride(residual).value()};
}

Window ConvWorkload::WindowOf(const WorkingMemDescriptor& tensors) const {
  return ConvWindow(attributes_, tensors.Input(0).shape, tensors.Input(1).shape);
}

}  // namespace plait::cpu

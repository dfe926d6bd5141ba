#include "backends/cpu/patches.hpp"

#include "backends/cpu/window.hpp"

namespace plait::cpu {
namespace {

/// With no more input channels than this, the run of one tap is too short to be worth finding.
constexpr int64_t kFewChannels = 16;

}  // namespace

ConvProduct ProductOf(const Window& window, int64_t channels, int64_t groups) {
  using enum ConvProduct::Kind;
  const WindowAxis& width = window[2];
  Patches patches{.depth = SlidingAxisOf(window[0]),
                  .height = SlidingAxisOf(window[1]),
                  .line = {width.input * channels, width.output, width.kernel, width.stride * channels,
                           width.dilation * channels, width.pad_begin * channels}};
  GemmShape shape{.run_length = channels / groups};
  if (IsPointwise(window) || channels == 0) {
    return {kPointwise, patches, shape};
  }
  const bool has_rows = groups == 1 && channels <= kFewChannels && width.kernel > 1 && width.dilation == 1;
  if (has_rows) {
    patches.line.kernel = 1;
    shape.run_length *= width.kernel;
    shape.max_block_depth = kMaxRaggedDepth;
  }
  shape.runs = patches.depth.kernel * patches.height.kernel * patches.line.kernel;
  return {has_rows ? kRows : kDirect, patches, shape};
}

const float* PackConvWeights(const Offer& offer) {
  const Operand& weights = offer.node.inputs[1];
  if (weights.constant == nullptr) {
    return nullptr;
  }
  const Shape shape = weights.type->StaticShape().value();
  const int64_t groups = offer.node.attributes.Int("groups");
  const int64_t depth = SizeOfAxes(shape, 1, shape.Rank());
  return PackConstant(offer, {static_cast<const float*>(weights.constant), 1, depth}, groups, depth,
                      shape[0] / groups);
}

}  // namespace plait::cpu

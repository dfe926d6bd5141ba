/// Products that skip the zeros of their weights. They are the plain ones, seen through strides.
#include <algorithm>
#include <array>

#include "backends/ref/activation.hpp"
#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "graph/ops/integer.hpp"

namespace plait::ref {
namespace {

using In = ProductInput;

/// MatMul, in which a zero weight takes no part even if it meets an infinity.
void MatMulOfKept(const Call& call) {
  const PlannedTensor& x = call.Input(In::kX);
  const PlannedTensor& weights = call.Input(In::kWeights);
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    const int64_t row = OffsetOf(x.strides, index) - index.Back() * x.strides.Back();
    double sum = 0;
    for (int64_t k = 0; k < x.shape.Back(); ++k) {
      const double weight = Load(weights, OffsetOf(weights.strides, {k, index.Back()}));
      sum += weight != 0 ? weight * Load(x, row + k * x.strides.Back()) : 0;
    }
    Store(call.Output(), position, ApplyEpilogue(call, index, sum));
  });
}

/// Gives `product` the inputs of the plain operator. A result that is to be transposed goes through scratch.
void RunAs(const Call& call, void (*product)(const Call&)) {
  std::array<PlannedTensor, In::kZeroOfY + 1> views;
  std::array<const PlannedTensor*, In::kZeroOfY + 1> inputs{};
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (call.HasInput(input)) {
      inputs[input] = &(views[input] = call.Input(input));
    }
  }
  PlannedTensor& weights = views[In::kWeights];
  if (call.attributes.Int("transpose_weights") != 0) {
    std::ranges::reverse(weights.shape);
    std::ranges::reverse(weights.strides);
  }
  Shape shape = views[In::kX].shape;
  shape[shape.Rank() - 1] = weights.shape[1];
  for (size_t input = In::kZeroOfX; input < In::kZeroOfY && call.HasInput(input); ++input) {
    views[input] = BroadcastTo(views[input], shape);
  }
  const bool is_transposed = call.attributes.Int("transpose_result") != 0;
  PlannedTensor y =
      PlannedTensor::Dense(call.Output().type, shape, is_transposed ? call.scratch : call.Output().data);
  const PlannedTensor* outputs[] = {&y};
  product({{inputs, outputs}, call.attributes, call.activation, nullptr, call.context});
  if (is_transposed) {
    std::rotate(y.shape.begin(), y.shape.end() - 1, y.shape.end());
    std::rotate(y.strides.begin(), y.strides.end() - 1, y.strides.end());
    CopyToDense(y, call.Output().data);
  }
}

size_t Scratch(const WorkingMemDescriptor& tensors) {
  return ByteSize(tensors.Output().type, tensors.Output().shape);
}

constexpr KernelDef kKernels[] = {
    {"PrunedMatMul", [](const Call& call) { RunAs(call, MatMulOfKept); }, Scratch},
    {"PrunedQuantizedMatMul", [](const Call& call) { RunAs(call, FindKernel("QuantizedMatMul")->run); },
     Scratch},
};

}  // namespace

std::span<const KernelDef> PrunedKernels() {
  return kKernels;
}

}  // namespace plait::ref

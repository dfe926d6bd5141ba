/// Products with quantised weights, which are turned into floats in scratch.
#include "graph/ops/weight_only.hpp"

#include <algorithm>
#include <array>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"

namespace plait::ref {
namespace {

constexpr size_t kWeights = 1;

/// Runs the operator `of_floats`. `place(index)` is where a weight's scale and zero point lie.
template <class Place>
void RunAs(const Call& call, std::string_view of_floats, const Place& place) {
  const PlannedTensor& stored = call.Input(kWeights);
  const PlannedTensor reals = PlannedTensor::Dense(DataType::kFloat32, stored.shape, call.scratch);
  ForEachIndex(stored.shape, [&](const Shape& index, int64_t position) {
    const auto parameter = [&](size_t input) {
      const PlannedTensor& all = call.Input(input);
      return static_cast<float>(Load(all, OffsetOf(BroadcastTo(all, all.shape).strides, place(index))));
    };
    const auto weight = static_cast<float>(Load(stored, OffsetOf(stored.strides, index)));
    reals.As<float>()[position] = (weight - parameter(kWeightZeroPointInput)) * parameter(kWeightScaleInput);
  });
  std::array<const PlannedTensor*, kWeightScaleInput> inputs{};
  std::copy_n(call.inputs.begin(), inputs.size(), inputs.begin());
  inputs[kWeights] = &reals;
  FindKernel(of_floats)->run(
      {{inputs, call.outputs}, call.attributes, call.activation, nullptr, call.context});
}

void MatMul(const Call& call) {
  const int64_t block = call.attributes.Int("block");
  RunAs(call, "MatMul", [&](const Shape& index) {
    return Shape{block > 0 ? index[0] / block : 0, index[1]};
  });
}

void Conv(const Call& call) {
  RunAs(call, "Conv", [](const Shape& index) { return Shape{0, index[0]}; });
}

size_t Scratch(const WorkingMemDescriptor& tensors) {
  return ByteSize(DataType::kFloat32, tensors.Input(kWeights).shape);
}

constexpr KernelDef kKernels[] = {
    {"WeightOnlyMatMul", MatMul, Scratch},
    {"WeightOnlyConv", Conv, Scratch},
};

}  // namespace

std::span<const KernelDef> WeightOnlyKernels() {
  return kKernels;
}

}  // namespace plait::ref

#include "backends/cpu/integer/quantized.hpp"

#include <algorithm>
#include <cmath>

#include "core/element.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {

int32_t ZeroPointOf(const PlannedTensor& tensor) {
  switch (tensor.type) {
    case DataType::kInt8:
      return *tensor.As<const int8_t>();
    case DataType::kUInt8:
      return *tensor.As<const uint8_t>();
    default:
      return static_cast<int32_t>(LoadInt(tensor.type, tensor.data, 0));
  }
}

Rounding RoundingOf(const PlannedTensor& zero_point, float low, float high) {
  const int32_t zero = ZeroPointOf(zero_point);
  const int32_t values = 1 << BitsOf(zero_point.type);
  const auto lowest = static_cast<float>((zero_point.type == DataType::kUInt8 ? 0 : -values / 2) - zero);
  const auto saturate = [&](float bound) {
    return std::clamp(bound, lowest, lowest + static_cast<float>(values - 1));
  };
  // A bound that is NaN makes every result NaN.
  const bool is_nan = std::isnan(low) || std::isnan(high);
  return {IntegerTypeOf(zero_point), zero, is_nan ? lowest : saturate(low), is_nan ? lowest : saturate(high)};
}

Rounding RoundingOf(const PlannedTensor& zero_point, const UnaryFunction& activation) {
  return activation.op == UnaryOp::kClip ? RoundingOf(zero_point, activation.alpha, activation.beta)
                                         : RoundingOf(zero_point);
}

Rescaling RescalingOf(const WorkingMemDescriptor& tensors) {
  const auto inputs = tensors.inputs.last(RescaledInput::kCount);
  return {ZeroPointOf(*inputs[RescaledInput::kZeroOfX]), *inputs[RescaledInput::kScale]->As<const float>(),
          RoundingOf(*inputs[RescaledInput::kZeroOfY])};
}

std::unique_ptr<IWorkload> CreateQuantized(const Offer& offer) {
  for (const auto create :
       {CreateIntegerElementwise, CreateIntegerMatMul, CreateIntegerConv, CreateIntegerPool}) {
    if (std::unique_ptr<IWorkload> workload = create(offer)) {
      return workload;
    }
  }
  return nullptr;
}

}  // namespace plait::cpu

/// What the workloads on quantised tensors share, and the parts of CreateQuantized().
#pragma once

#include <limits>

#include "backends/cpu/kernels/integer_table.hpp"
#include "backends/cpu/workload.hpp"

namespace plait::cpu {

// Each returns null for a node that it does not take.
std::unique_ptr<IWorkload> CreateIntegerElementwise(const Offer& offer);
std::unique_ptr<IWorkload> CreateIntegerMatMul(const Offer& offer);
std::unique_ptr<IWorkload> CreateIntegerConv(const Offer& offer);
std::unique_ptr<IWorkload> CreateIntegerPool(const Offer& offer);

/// Nothing for a type that the kernels lack.
constexpr std::optional<IntegerType> FindIntegerType(DataType type) {
  switch (type) {
    case DataType::kInt8:
      return IntegerType::kInt8;
    case DataType::kUInt8:
      return IntegerType::kUInt8;
    case DataType::kInt16:
      return IntegerType::kInt16;
    case DataType::kUInt16:
      return IntegerType::kUInt16;
    case DataType::kInt32:
      return IntegerType::kInt32;
    default:
      return std::nullopt;
  }
}

inline IntegerType IntegerTypeOf(const PlannedTensor& tensor) {
  return FindIntegerType(tensor.type).value();
}

/// Element `offset` of a tensor of whole bytes.
inline std::byte* AddressOf(const PlannedTensor& tensor, int64_t offset) {
  return tensor.As<std::byte>() + offset * ElementBytes(tensor.type);
}

/// The first element of an integer tensor.
int32_t ZeroPointOf(const PlannedTensor& tensor);

/// To the type of `zero_point`, after a clip.
Rounding RoundingOf(const PlannedTensor& zero_point, float low = -std::numeric_limits<float>::infinity(),
                    float high = std::numeric_limits<float>::infinity());

/// The same, after the activation of a quantised product.
Rounding RoundingOf(const PlannedTensor& zero_point, const UnaryFunction& activation);

/// From the last inputs of a quantised pool, mean or Resize.
Rescaling RescalingOf(const WorkingMemDescriptor& tensors);

}  // namespace plait::cpu

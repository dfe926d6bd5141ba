#include "graph/limits.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace plait {
namespace {

bool IsSparseExtent(DataType type, const Shape& shape) {
  return type == DataType::kUInt8 && shape.Rank() == 3 && shape.Back() == 0;
}

}  // namespace

void FailOverLimit(std::string_view excess, std::string_view limit, size_t value) {
  Fail(ErrorCode::kOverLimit, "{} (the limit {} is {})", excess, limit, value);
}

void CheckNesting(size_t depth, const Limits& limits) {
  if (depth > limits.nesting) {
    FailOverLimit("graphs nest too deep", "nesting", limits.nesting);
  }
}

void CheckNodeCount(size_t nodes, const Limits& limits) {
  if (nodes > limits.nodes) {
    FailOverLimit("the model has too many nodes", "nodes", limits.nodes);
  }
}

void CheckTensor(const ValueType& type, const Limits& limits) {
  if (type.dims && type.dims->size() > limits.rank) {
    FailOverLimit(Format("{} has too many axes", ToString(type)), "rank", limits.rank);
  }
  std::optional<Shape> shape = type.StaticShape();
  if (!shape || IsSparseExtent(type.element, *shape)) {
    return;
  }
  // A kernel may walk the other axes of an empty tensor.
  std::ranges::replace(*shape, 0, 1);
  if (ByteSize(type.element, *shape) > limits.tensor_bytes) {
    FailOverLimit(Format("{} is too large", ToString(type)), "tensor_bytes", limits.tensor_bytes);
  }
}

void CheckLimits(const Limits& limits) {
  if (limits.rank > kMaxRank) {
    Fail(ErrorCode::kInvalidArgument, "the limit rank is {}, and can be at most {}", limits.rank, kMaxRank);
  }
}

}  // namespace plait

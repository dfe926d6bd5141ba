/// Walking and copying strided tensors.
#pragma once

#include <cstdint>

#include <plait/execution.hpp>

namespace plait {

Strides DenseStrides(const Shape& shape);

/// `tensor` seen with `shape`, to which it must broadcast: new and stretched axes have stride 0.
PlannedTensor BroadcastTo(const PlannedTensor& tensor, const Shape& shape);

/// The distance in elements from the tensor's address to the element at `index`.
inline int64_t OffsetOf(const Strides& strides, const Shape& index) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.Rank(); ++axis) {
    offset += index[axis] * strides[axis];
  }
  return offset;
}

/// The bytes that this many elements span. Throws if they end inside a byte.
int64_t ByteOffset(DataType type, int64_t elements);

/// Steps `index` through `shape` in row-major order. After the last it returns false, with `index` all zeros.
inline bool NextIndex(Shape& index, const Shape& shape) {
  for (size_t axis = shape.Rank(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) {
      return true;
    }
    index[axis] = 0;
  }
  return false;
}

/// Copies a host tensor of any strides into dense memory, plainly.
void CopyToDense(const PlannedTensor& from, void* to);

/// Element `index`, in row-major order, of a dense integer tensor on the host.
int64_t IntAt(const PlannedTensor& tensor, int64_t index);

/// An axis that a shape function has accepted, counted from the front.
constexpr size_t FromFront(int64_t axis, size_t rank) {
  return static_cast<size_t>(axis < 0 ? axis + static_cast<int64_t>(rank) : axis);
}

/// The axes that an operand lists, counted from the front; all `rank` of them if it was left out.
Shape AxesOf(const WorkingMemDescriptor& tensors, size_t input, size_t rank);

}  // namespace plait

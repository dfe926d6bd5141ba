#include "backends/ref/walk.hpp"

#include <algorithm>

namespace plait::ref {

// The row takes in each next axis that continues it in every tensor, so that trailing small axes (as in a 1x1
// filter) do not make rows short.
Walk::Walk(const Shape& shape, std::initializer_list<Strides> strides) {
  for (size_t axis = 0; axis < shape.Rank(); ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    Offsets steps{};
    std::ranges::transform(strides, steps.begin(),
                           [&](const Strides& of) { return of.Rank() == 0 ? 0 : of[axis]; });
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * shape[axis]; };
    if (length_ != 1 && !std::ranges::equal(steps_, steps, continues)) {
      rows_.Append(length_);
      for (size_t tensor = 0; tensor < kMaxTensors; ++tensor) {
        row_strides_[tensor].Append(steps_[tensor]);
      }
      length_ = 1;
    }
    length_ *= shape[axis];
    steps_ = steps;
  }
}

Walk::Offsets Walk::StartOf(const Shape& row) const {
  return {OffsetOf(row_strides_[0], row), OffsetOf(row_strides_[1], row), OffsetOf(row_strides_[2], row)};
}

PlannedTensor SubAxes(const PlannedTensor& tensor, size_t first, size_t last) {
  const auto part = [&](const Shape& all) { return Shape(std::span(all.begin() + first, last - first)); };
  return {tensor.type, part(tensor.shape), part(tensor.strides), tensor.data};
}

}  // namespace plait::ref

/// Visiting the elements of strided tensors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>

#include <plait/execution.hpp>

#include "core/element.hpp"
#include "core/strides.hpp"

namespace plait::ref {

/// Calls `visit(index, position)` for each index of `shape`, in row-major order.
template <class Visit>
void ForEachIndex(const Shape& shape, const Visit& visit) {
  Shape index = Shape::Filled(shape.Rank(), 0);
  const int64_t count = shape.Elements();
  for (int64_t position = 0; position < count; ++position) {
    visit(index, position);
    NextIndex(index, shape);
  }
}

/// Steps through up to three tensors of one shape together, with index arithmetic once a row.
class Walk {
 public:
  static constexpr size_t kMaxTensors = 3;
  using Offsets = std::array<int64_t, kMaxTensors>;

  /// Empty strides stand for a tensor that is not there, whose offsets are 0.
  Walk(const Shape& shape, std::initializer_list<Strides> strides);

  /// Calls `visit(offsets, position)` for each element, in row-major order.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    ForEachIndex(rows_, [&](const Shape& index, int64_t row) {
      Offsets offsets = StartOf(index);
      for (int64_t position = row * length_; position < (row + 1) * length_; ++position) {
        visit(offsets, position);
        offsets = {offsets[0] + steps_[0], offsets[1] + steps_[1], offsets[2] + steps_[2]};
      }
    });
  }

 private:
  Offsets StartOf(const Shape& row) const;

  Shape rows_;
  std::array<Strides, kMaxTensors> row_strides_;
  int64_t length_ = 1;
  Offsets steps_{};
};

/// Axes `first` to before `last` of a tensor, with the others at 0.
PlannedTensor SubAxes(const PlannedTensor& tensor, size_t first, size_t last);

/// Copies the bits of one element between tensors of one type. Four-bit elements must be written in order.
inline void CopyElement(const PlannedTensor& from, int64_t offset, const PlannedTensor& to,
                        int64_t position) {
  const auto width = static_cast<int64_t>(BitsOf(from.type) / 8);
  if (width == 0) {
    StoreInt(to.type, to.data, position, LoadInt(from.type, from.data, offset));
  } else {
    std::memcpy(to.As<std::byte>() + position * width, from.As<const std::byte>() + offset * width, width);
  }
}

}  // namespace plait::ref

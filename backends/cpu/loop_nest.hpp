/// Walks N tensors of one shape and different strides together, in as few loops as their strides allow.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/workload.hpp"

namespace plait::cpu {

template <size_t N>
using Offsets = std::array<int64_t, N>;

template <size_t N>
struct Loop {
  int64_t size = 1;
  Offsets<N> strides{};

  void Advance(Offsets<N>& offsets, int64_t steps) const {
    for (size_t tensor = 0; tensor < N; ++tensor) {
      offsets[tensor] += steps * strides[tensor];
    }
  }
};

template <size_t N>
class LoopNest {
 public:
  /// Adds an innermost loop. It is dropped if it has one step, and merged if it continues the one around it.
  void Append(const Loop<N>& loop) {
    if (loop.size == 1) {
      return;
    }
    Offsets<N> end{};
    loop.Advance(end, loop.size);
    if (depth_ > 0 && loops_[depth_ - 1].strides == end) {
      loops_[depth_ - 1] = {loops_[depth_ - 1].size * loop.size, loop.strides};
    } else {
      loops_[depth_++] = loop;
    }
  }

  const Loop<N>* begin() const { return loops_.data(); }
  const Loop<N>* end() const { return loops_.data() + depth_; }
  size_t Depth() const { return depth_; }
  /// A loop of one step if there is none.
  Loop<N> Innermost() const { return depth_ > 0 ? loops_[depth_ - 1] : Loop<N>(); }

  /// Removes one of the loops.
  Loop<N> Take(const Loop<N>* position) {
    const Loop<N> loop = *position;
    std::copy(position + 1, end(), loops_.data() + (position - begin()));
    --depth_;
    return loop;
  }
  Loop<N> TakeInnermost() { return depth_ > 0 ? Take(end() - 1) : Loop<N>(); }

  int64_t Steps() const {
    int64_t steps = 1;
    for (const Loop<N>& loop : *this) {
      steps *= loop.size;
    }
    return steps;
  }

  Offsets<N> OffsetsAt(int64_t step) const {
    Offsets<N> offsets{};
    for (size_t level = depth_; step > 0 && level-- > 0; step /= loops_[level].size) {
      loops_[level].Advance(offsets, step % loops_[level].size);
    }
    return offsets;
  }

 private:
  std::array<Loop<N>, kMaxRank> loops_;
  size_t depth_ = 0;
};

template <class... Tensors>
LoopNest<sizeof...(Tensors)> NestOver(const Shape& shape, const Tensors&... tensors) {
  LoopNest<sizeof...(Tensors)> nest;
  for (size_t axis = 0; axis < shape.Rank(); ++axis) {
    nest.Append({shape[axis], {tensors.strides[axis]...}});
  }
  return nest;
}

/// A nest of which a kernel runs two loops.
template <size_t N>
struct Planes {
  LoopNest<N> outer;
  Loop<N> rows;
  Loop<N> columns;

  /// The columns are the innermost loop. So are the rows, unless a plane would not be worth a call.
  static Planes Of(LoopNest<N> nest) {
    constexpr int64_t kSmallPlane = 64;
    const Loop<N> columns = nest.TakeInnermost();
    const auto is_shorter = [](const Loop<N>& a, const Loop<N>& b) { return a.size < b.size; };
    const Loop<N> rows = nest.Depth() > 1 && nest.Innermost().size * columns.size < kSmallPlane
                             ? nest.Take(std::max_element(nest.begin(), nest.end(), is_shorter))
                             : nest.TakeInnermost();
    return {nest, rows, columns};
  }

  /// Cuts the planes into pieces for the workers, and calls `body(offsets, rows, columns)` for each.
  template <class Body>
  void ForEachPiece(const RunContext& context, const Body& body) const {
    // A transpose needs this many rows to use whole cache lines.
    constexpr int64_t kBand = 16;
    const int64_t width = std::min(columns.size, RoundUp(kTaskCost / std::min(rows.size, kBand), kBand));
    const int64_t height = std::min(rows.size, RoundUp(DivideUp(kTaskCost, width), kBand));
    const int64_t across = DivideUp(columns.size, width);
    const int64_t down = DivideUp(rows.size, height);
    ForEachItem(context, outer.Steps() * down * across, height * width,
                [&](int64_t piece, size_t /*worker*/) {
                  const int64_t row = piece / across % down * height;
                  const int64_t column = piece % across * width;
                  Offsets<N> offsets = outer.OffsetsAt(piece / across / down);
                  rows.Advance(offsets, row);
                  columns.Advance(offsets, column);
                  body(offsets, std::min(height, rows.size - row), std::min(width, columns.size - column));
                });
  }
};

}  // namespace plait::cpu

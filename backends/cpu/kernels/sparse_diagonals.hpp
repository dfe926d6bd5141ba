/// A line is *shifted* if it has the indices of the line before it, each plus one. Bands and the stencils of
/// grids are mostly such lines. Their entries form diagonals, which meet a vector in its own order, so the
/// lanes can lie along those, however short the lines are.
#pragma once

#include "backends/cpu/kernels/sparse_steps.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

/// How many of the first `count` indices are `shift` below the one that is `distance` further on. They may be
/// anything.
template <class Index>
PLAIT_KERNEL int64_t CountShifted(const Index* indices, int64_t count, int64_t distance, int64_t shift) {
  using Unsigned = decltype(WithoutSign(Index{}));
  constexpr int kLanes = kLightLanesOf<Index>;
  using V = Lanes<Unsigned, kLanes>;
  const auto differ = [&](int64_t at) {
    return Read<V>(indices + at + distance) - Read<V>(indices + at) != static_cast<Unsigned>(shift);
  };
  int64_t at = 0;
  while (at + 4 * kLanes <= count &&
         BitOfEachLane<Index>(differ(at) | differ(at + kLanes) | differ(at + 2 * kLanes) |
                              differ(at + 3 * kLanes)) == 0) {
    at += 4 * kLanes;
  }
  for (; count >= kLanes && at < count; at += kLanes) {
    at = Least(at, count - kLanes);
    if (const uint64_t lanes = BitOfEachLane<Index>(differ(at)); lanes != 0) {
      return at + __builtin_ctzll(lanes);
    }
  }
  while (at < count &&
         static_cast<Unsigned>(indices[at + distance]) - indices[at] == static_cast<Unsigned>(shift)) {
    ++at;
  }
  return at;
}

/// Counts the first of these lines, whose offset is valid, and those after it that are as long. If that is
/// more than one, their offsets are valid.
template <class Index>
PLAIT_INLINE int64_t CountEvenLines(const Index* offsets, int64_t entries, IndexRange lines) {
  const int64_t first = offsets[lines.begin];
  const int64_t second = offsets[lines.begin + 1];
  if (!IsSpan(first, second, entries)) {
    return 1;
  }
  const int64_t length = second - first;
  const int64_t even = CountShifted(offsets + lines.begin, lines.end - lines.begin, 1, length);
  const int64_t end = offsets[lines.begin + even];
  // Offsets that wrap around would pass for even ones.
  return IsSpan(first, end, entries) && end - first == even * length ? even : 1;
}

/// See SparseKernels::count_shifted.
template <class Index>
PLAIT_KERNEL int64_t CountShiftedLines(const Index* offsets, const Index* inner, int64_t entries,
                                       IndexRange lines) {
  const int64_t first = offsets[lines.begin];
  const int64_t second = offsets[lines.begin + 1];
  if (second <= first || second >= entries || inner[second] <= inner[first] ||
      inner[second] - 1 != inner[first]) {
    return 1;
  }
  const int64_t length = second - first;
  return 1 + CountShifted(inner + first, (CountEvenLines(offsets, entries, lines) - 1) * length, length, 1) /
                 length;
}

using BatchProduct = bool (*)(const SparseProduct& product, IndexRange lines);

/// Gives the lines in order to `shifted` or `plain`, until one returns false. The first offset is valid.
template <class Index>
PLAIT_INLINE bool ForEachBatch(const SparseProduct& product, IndexRange lines, BatchProduct shifted,
                               BatchProduct plain) {
  int64_t pause = kCheckedLines;
  for (int64_t line = lines.begin; line < lines.end;) {
    const int64_t count = CountShiftedLines(static_cast<const Index*>(product.outer.data),
                                            static_cast<const Index*>(product.inner.data), product.entries,
                                            {line, Least(line + kMostShifted, lines.end)});
    const bool is_shifted = count >= kLeastShifted;
    const IndexRange batch{line, Least(line + (is_shifted ? count : count - 1 + pause), lines.end)};
    if (!(is_shifted ? shifted : plain)(product, batch)) {
      return false;
    }
    pause = is_shifted ? kShortestPause : Least(2 * pause, kLongestPause);
    line = batch.end;
  }
  return true;
}

/// An entry of each of the lines that a step's vector has.
template <class T>
PLAIT_INLINE Lanes<T, kStepLanes<T>> AlongDiagonal(const T* values, int64_t length) {
  const int64_t apart[] = {0, length, 2 * length, 3 * length};
  return Gather(values, apart);
}

/// A row and the shifted ones after it, which are at least kLeastShifted together.
template <class T, class Index>
struct ShiftedRows {
  PLAIT_INLINE bool AreWithin(int64_t size) const {
    return AreBelow(columns, length, size) && AreBelow(columns + (count - 1) * length, length, size);
  }

  /// Writes their products with x to y, or adds them to it. Each row has a lane, and is summed an entry at a
  /// time.
  template <bool kAdds>
  PLAIT_INLINE void Multiply(const T* x, T* y) const {
    constexpr int kLanes = kStepLanes<T>;
    constexpr int kGroup = 2 * kLanes;
    static_assert(kGroup <= kLeastShifted);
    using V = Lanes<T, kLanes>;
    // The last group overlaps the one before it, and gives the same sums again.
    T last[kGroup] = {};
    if constexpr (kAdds) {
      __builtin_memcpy(last, y + count - kGroup, sizeof(last));
    }
    for (int64_t next = 0; next < count; next += kGroup) {
      const int64_t row = Least(next, count - kGroup);
      const T* before = row < next ? last : y + row;
      V upper = kAdds ? Read<V>(before) : V{};
      V lower = kAdds ? Read<V>(before + kLanes) : V{};
      for (int64_t entry = 0; entry < length; ++entry) {
        PrefetchStream(values + row * length + entry * kGroup);
        PrefetchStream(columns + row * length + entry * kGroup);
        const T* met = x + row + columns[entry];
        upper += AlongDiagonal(values + row * length + entry, length) * Read<V>(met);
        lower += AlongDiagonal(values + (row + kLanes) * length + entry, length) * Read<V>(met + kLanes);
      }
      Write(y + row, upper);
      Write(y + row + kLanes, lower);
    }
  }

  const T* values;
  const Index* columns;
  int64_t length;
  int64_t count;
};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

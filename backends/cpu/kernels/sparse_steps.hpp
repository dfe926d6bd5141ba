/// The products of sparse matrices with a vector take a *step* of entries at once.
#pragma once

#include "backends/cpu/kernels/sparse_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

inline constexpr int64_t kStep = 4;

/// Lines are checked in vectors, this many before they are used. A comparison for each index would be a
/// quarter of the instructions.
inline constexpr int64_t kCheckedLines = 32;

/// Whether few rows or columns differ in length from the one before, by a sample from the middle. Then the
/// processor foresees where their loops end. The offsets may be anything.
template <class Index>
bool HasEvenLines(const SparseProduct& product, int64_t lines) {
  const Index* offsets = static_cast<const Index*>(product.outer.data) + lines / 2;
  const auto length = [&](int64_t line) { return static_cast<uint64_t>(offsets[line + 1]) - offsets[line]; };
  const int64_t sample = Least(64, lines / 2 - 1);
  int64_t changes = 0;
  for (int64_t line = 0; line < sample; ++line) {
    changes += length(line + 1) != length(line) ? 1 : 0;
  }
  return changes <= sample / 4;
}

/// A step of lanes with all bits set, and then one with none.
template <class T>
struct StepMasks {
  constexpr StepMasks() {
    for (uint64_t byte = 0; byte < kStep * sizeof(T); ++byte) {
      bytes[byte] = UINT8_MAX;
    }
  }
  alignas(kCacheLine) uint8_t bytes[2 * kStep * sizeof(T)] = {};
};

/// A step of lanes, of which the first `count` have all bits set.
template <class T>
PLAIT_INLINE const uint8_t* MaskOfFirst(int64_t count) {
  static constexpr StepMasks<T> kMasks;
  return kMasks.bytes + (kStep - count) * sizeof(T);
}

/// A step is one such vector, or two.
template <class T>
inline constexpr int kStepLanes = kLanesOf<T> < kStep ? kLanesOf<T> : kStep;

/// Hardware gathers are no faster than these loads, and on many processors far slower.
template <class T, class Index>
PLAIT_INLINE Lanes<T, kStepLanes<T>> Gather(const T* x, const Index* at) {
  if constexpr (kStepLanes<T> == 2) {
    return Lanes<T, 2>{x[at[0]], x[at[1]]};
  } else {
    return Lanes<T, 4>{x[at[0]], x[at[1]], x[at[2]], x[at[3]]};
  }
}

/// For the columns of a run, which need no indices.
template <class T>
PLAIT_INLINE Lanes<T, kStepLanes<T>> Gather(const T* x, int64_t first) {
  return Read<Lanes<T, kStepLanes<T>>>(x + first);
}

/// The sum of a row's products with a vector. Its entries take the lanes in turn.
template <class T>
class RowSum {
 public:
  template <class Columns>
  PLAIT_INLINE void Add(const T* values, const T* x, Columns columns) {
    PLAIT_UNROLL
    for (int lane = 0; lane < kStep; lane += kLanes) {
      sum_ += Gather(x, columns + lane) * Read<V>(values + lane);
    }
  }

  /// A row's last step reads on into the next rows and masks their products, which saves the branches of a
  /// remainder.
  template <class Columns>
  PLAIT_INLINE void AddFirst(int64_t count, const T* values, const T* x, Columns columns) {
    using Mask = decltype(V{} < V{});
    const uint8_t* mask = MaskOfFirst<T>(count);
    PLAIT_UNROLL
    for (int lane = 0; lane < kStep; lane += kLanes) {
      const V products = Gather(x, columns + lane) * Read<V>(values + lane);
      sum_ += reinterpret_cast<V>(reinterpret_cast<Mask>(products) & Read<Mask>(mask + lane * sizeof(T)));
    }
  }

  /// In whole vectors, where GCC would take a slow horizontal addition.
  PLAIT_INLINE T Total() const {
    if constexpr (kLanes == 2) {
      return sum_[0] + sum_[1];
    } else {
      const V halves = sum_ + __builtin_shufflevector(sum_, sum_, 2, 3, 0, 1);
      return (halves + __builtin_shufflevector(halves, halves, 1, 0, 3, 2))[0];
    }
  }

 private:
  static constexpr int kLanes = kStepLanes<T>;
  using V = Lanes<T, kLanes>;

  V sum_{};
};

/// The products of some entries with a vector. Their number is rounded up to kStepLanes.
template <class T, class Index>
PLAIT_INLINE void WriteProducts(const T* values, const Index* columns, const T* x, int64_t count,
                                T* products) {
  const auto multiply = [&](int64_t entry) {
    Write(products + entry, Gather(x, columns + entry) * Read<Lanes<T, kStepLanes<T>>>(values + entry));
  };
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  int64_t entry = 0;
  for (; entry + kLine <= count; entry += kLine) {
    PrefetchStream(values + entry);
    PrefetchStream(columns + entry);
    PLAIT_UNROLL
    for (int64_t lane = 0; lane < kLine; lane += kStepLanes<T>) {
      multiply(entry + lane);
    }
  }
  for (; entry < count; entry += kStepLanes<T>) {
    multiply(entry);
  }
}

/// A row up to this long is summed without a branch.
template <class T>
inline constexpr int kSummed = kWidth > 8 && sizeof(T) == sizeof(float) ? 32 : 24;

/// It reads kSummed beyond them.
template <class T>
PLAIT_INLINE T SumOfProducts(const T* products, int count) {
  using V = Lanes<T>;
  using Mask = decltype(V{} < V{});
  Mask lanes{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kLanesOf<T>; ++lane) {
    lanes[lane] = lane;
  }
  V sum{};
  for (; count > 0; count -= kSummed<T>, products += kSummed<T>) {
    PLAIT_UNROLL
    for (int first = 0; first < kSummed<T>; first += kLanesOf<T>) {
      sum = lanes + first < count ? sum + Read<V>(products + first) : sum;
    }
  }
  return SumOfLanes<T>(sum);
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

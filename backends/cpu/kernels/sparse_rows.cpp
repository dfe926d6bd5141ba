/// Products of CSR with a dense operand.
#include "backends/cpu/kernels/sparse_entries.hpp"
#include "backends/cpu/kernels/sparse_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// The entries that a row takes at once, in a product with a vector.
constexpr int64_t kStep = 4;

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

/// Hardware gathers are no faster than these loads, and on many processors far slower.
template <class V, class T, class Index>
PLAIT_INLINE V Gather(const T* x, const Index* at) {
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return V{x[at[0]], x[at[1]]};
  } else {
    return V{x[at[0]], x[at[1]], x[at[2]], x[at[3]]};
  }
}

/// Multiplies rows by a vector for as long as they are valid, and a step's entries follow them. Returns the
/// next row.
///
/// A row's last step reads on into the next rows and masks their products, which saves the branches of a
/// remainder. Prefetching the vector's elements costs more than it saves, even from the L3 cache.
template <class T, class Index>
PLAIT_KERNEL int64_t RowsInSteps(const SparseProduct product, IndexRange rows) {
  constexpr int kLanes = kLanesOf<T> < kStep ? kLanesOf<T> : kStep;
  using V = Lanes<T, kLanes>;
  using Mask = decltype(V{} < V{});
  static constexpr StepMasks<T> kMasks;
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* x = static_cast<const T*>(product.b);
  int64_t begin = offsets[rows.begin];
  const T* values = static_cast<const T*>(product.values) + begin;
  const Index* inner = static_cast<const Index*>(product.inner.data) + begin;
  const auto is_valid_step = [&] {
    PrefetchStream(values);
    PrefetchStream(inner);
    return IsBelow(inner[0], product.columns) && IsBelow(inner[1], product.columns) &&
           IsBelow(inner[2], product.columns) && IsBelow(inner[3], product.columns);
  };
  int64_t row = rows.begin;
  for (; row < rows.end && IsSpan(begin, offsets[row + 1], product.entries - kStep); begin = offsets[++row]) {
    int64_t count = offsets[row + 1] - begin;
    V sum{};
    for (; count > kStep; count -= kStep, values += kStep, inner += kStep) {
      if (!is_valid_step()) [[unlikely]] {
        return row;
      }
      PLAIT_UNROLL
      for (int lane = 0; lane < kStep; lane += kLanes) {
        sum += Gather<V>(x, inner + lane) * Read<V>(values + lane);
      }
      // Or GCC works out anew where the loop has left them.
      asm("" : "+r"(count), "+r"(values), "+r"(inner));
    }
    if (!is_valid_step()) [[unlikely]] {
      return row;
    }
    const uint8_t* mask = kMasks.bytes + (kStep - count) * sizeof(T);
    PLAIT_UNROLL
    for (int lane = 0; lane < kStep; lane += kLanes) {
      const V products = Gather<V>(x, inner + lane) * Read<V>(values + lane);
      sum += reinterpret_cast<V>(reinterpret_cast<Mask>(products) & Read<Mask>(mask + lane * sizeof(T)));
    }
    static_cast<T*>(product.y)[row] = SumOfLanes<T>(sum);
    values += count;
    inner += count;
  }
  return row;
}

/// The same an entry at a time: for short rows, for the last ones, and to find that one is not valid.
template <class T, class Index>
PLAIT_KERNEL bool RowsByEntry(const SparseProduct product, IndexRange rows) {
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* inner = static_cast<const Index*>(product.inner.data);
  for (int64_t row = rows.begin, entry = offsets[row]; row < rows.end; ++row) {
    const int64_t end = offsets[row + 1];
    if (!IsSpan(entry, end, product.entries)) {
      return false;
    }
    T sum = 0;
    for (; entry < end; ++entry) {
      if (!IsBelow(inner[entry], product.columns)) [[unlikely]] {
        return false;
      }
      sum += static_cast<const T*>(product.values)[entry] * static_cast<const T*>(product.b)[inner[entry]];
    }
    static_cast<T*>(product.y)[row] = sum;
  }
  return true;
}

template <class T, class Index>
bool RowsTimesVector(const SparseProduct& product, IndexRange rows) {
  if (!IsSpan(0, IndexAt(product.outer, rows.begin), product.entries)) {
    return false;
  }
  if (product.entries >= product.rows * (kStep / 2)) {
    rows.begin = RowsInSteps<T, Index>(product, rows);
  }
  return RowsByEntry<T, Index>(product, rows);
}

template <class T, class Index, class Tile>
PLAIT_KERNEL bool RowsInTile(const SparseProduct product, IndexRange rows, const Tile tile) {
  const auto* values = static_cast<const T*>(product.values);
  const auto* inner = static_cast<const Index*>(product.inner.data);
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const T* b = static_cast<const T*>(product.b) + tile.column;
  int64_t entry = offsets[rows.begin];
  if (entry < 0) {
    return false;
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t end = offsets[row + 1];
    if (!IsSpan(entry, end, product.entries)) {
      return false;
    }
    const Index* ahead = inner + Least(kEntriesAhead, product.entries - end);
    typename Tile::V sums[Tile::kVectors] = {};
    for (; entry < end; ++entry) {
      if (!IsBelow(inner[entry], product.columns)) {
        return false;
      }
      Prefetch<Tile::kBytes>(b, ahead[entry], product.width);
      typename Tile::V met[Tile::kVectors];
      tile.Load(b + inner[entry] * product.width, met);
      Tile::Add(sums, values[entry], met);
    }
    tile.Store(static_cast<T*>(product.y) + row * product.width + tile.column, sums);
  }
  return true;
}

template <class T, class Index>
bool RowsWith(const SparseProduct& product, IndexRange rows) {
  if (product.width == 1) {
    return RowsTimesVector<T, Index>(product, rows);
  }
  return ForEachTile<T>(product.width, [&](auto tile) { return RowsInTile<T, Index>(product, rows, tile); });
}

}  // namespace

template <class T>
bool MultiplyRows(const SparseProduct& product, IndexRange rows) {
  return product.inner.is_wide ? RowsWith<T, int64_t>(product, rows) : RowsWith<T, int32_t>(product, rows);
}

template bool MultiplyRows<float>(const SparseProduct&, IndexRange);
template bool MultiplyRows<double>(const SparseProduct&, IndexRange);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// Products of CSC with a dense operand, on one thread. With their NaNs unified, they have the bits of
/// those in sparse_scatter.cpp, which serve several.
#include "backends/cpu/kernels/sparse_diagonals.hpp"
#include "backends/cpu/kernels/sparse_entries.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

template <class T, class Index>
PLAIT_KERNEL bool AddEachColumn(const SparseProduct& given, IndexRange columns) {
  const SparseProduct product = given;
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* values = static_cast<const T*>(product.values);
  const auto* rows = static_cast<const Index*>(product.inner.data);
  T* y = static_cast<T*>(product.y);
  for (int64_t column = columns.begin, entry = offsets[column]; column < columns.end; ++column) {
    const T factor = static_cast<const T*>(product.b)[column];
    for (const int64_t end = offsets[column + 1]; entry < end; ++entry) {
      if (!IsBelow(rows[entry], product.rows)) [[unlikely]] {
        return false;
      }
      y[rows[entry]] += values[entry] * factor;
    }
  }
  return true;
}

/// For valid shifted columns. The lowest diagonal comes first, so that each row still gets its terms from
/// left to right.
template <class T, class Index>
PLAIT_INLINE void AddDiagonals(const SparseProduct& product, IndexRange columns) {
  constexpr int kLanes = kStepLanes<T>;
  using V = Lanes<T, kLanes>;
  const Index* offsets = static_cast<const Index*>(product.outer.data) + columns.begin;
  const Index* rows = static_cast<const Index*>(product.inner.data) + offsets[0];
  const T* values = static_cast<const T*>(product.values) + offsets[0];
  const T* x = static_cast<const T*>(product.b) + columns.begin;
  const int64_t length = offsets[1] - offsets[0];
  const int64_t count = columns.end - columns.begin;
  for (int64_t diagonal = length - 1; diagonal >= 0; --diagonal) {
    T* y = static_cast<T*>(product.y) + rows[diagonal];
    const T* along = values + diagonal;
    // The next batch, in the order of memory.
    const int64_t next = (length - 1 - diagonal) * count + kMostShifted * length;
    int64_t column = 0;
    for (; column + 2 * kLanes <= count; column += 2 * kLanes) {
      Prefetch(values, next + column);
      Prefetch(rows, next + column);
      PLAIT_UNROLL
      for (int64_t lane = column; lane < column + 2 * kLanes; lane += kLanes, along += kLanes * length) {
        Write(y + lane, Read<V>(y + lane) + AlongDiagonal(along, length) * Read<V>(x + lane));
        // Or GCC keeps a pointer for each lane, and runs out of registers.
        asm("" : "+r"(along));
      }
    }
    for (; column < count; ++column) {
      y[column] += values[column * length + diagonal] * x[column];
    }
  }
}

template <class T, class Index>
PLAIT_KERNEL bool AddShiftedColumns(const SparseProduct& product, IndexRange columns) {
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* rows = static_cast<const Index*>(product.inner.data);
  const int64_t length = offsets[columns.begin + 1] - offsets[columns.begin];
  if (rows[offsets[columns.begin]] < 0 || !IsBelow(rows[offsets[columns.end] - 1], product.rows) ||
      CountFallsOf(rows + offsets[columns.begin], length - 1, /*or_equal=*/true) > 0) {
    return AddEachColumn<T, Index>(product, columns);
  }
  // Each diagonal passes over all the values of a piece.
  const int64_t piece = length > 2 * kStep ? kMostShifted / 4 : kMostShifted;
  for (int64_t column = columns.begin; column < columns.end; column += piece) {
    AddDiagonals<T, Index>(product, {column, Least(column + piece, columns.end)});
  }
  return true;
}

/// How many entries of a column get their factor without a branch.
constexpr int kSpread = 24;
template <class T>
constexpr int kSpreadLanes = kLanesOf<T> < 8 ? kLanesOf<T> : 8;

/// Writes the element of b that each of some entries meets, and up to kSpread more. `column` is at most the
/// first entry's. Returns the last one's.
template <class T, class Index>
PLAIT_INLINE int64_t SpreadFactors(const SparseProduct& product, int64_t column, IndexRange entries,
                                   T* factors) {
  constexpr int kLanes = kSpreadLanes<T>;
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  for (int64_t entry = entries.begin;; ++column) {
    const Lanes<T, kLanes> factor = static_cast<const T*>(product.b)[column] - Lanes<T, kLanes>{};
    const int64_t end = Least(offsets[column + 1], entries.end);
    do {
      PLAIT_UNROLL
      for (int lane = 0; lane < kSpread; lane += kLanes) {
        Write(factors + (entry - entries.begin) + lane, factor);
      }
      entry += kSpread;
    } while (entry < end);
    if (end == entries.end) {
      return column;
    }
    entry = end;
  }
}

/// For the others, a window of entries at a time. No loop ends with a column, where the processor could
/// not foresee it.
template <class T, class Index>
PLAIT_KERNEL bool AddColumnsInWindows(const SparseProduct product) {
  constexpr int64_t kFewEntries = 1 << 18;
  constexpr int kLanes = kSpreadLanes<T>;
  using V = Lanes<T, kLanes>;
  alignas(kCacheLine) T factors[kSparseWindow + kSpread];
  T* y = static_cast<T*>(product.y);
  // Such a matrix is in a cache already, and short windows leave more of the L1 cache to y. That gains it a
  // seventh on a Zen 5, and would cost one of 10^7 entries half as much time again.
  const bool is_small = product.entries < kFewEntries;
  const int64_t window = is_small ? kSparseWindow / 4 : kSparseWindow;
  for (int64_t first = 0, column = 0; first < product.entries; first += window) {
    const int64_t count = Least(window, product.entries - first);
    const T* values = static_cast<const T*>(product.values) + first;
    const Index* rows = static_cast<const Index*>(product.inner.data) + first;
    if (!AreBelow(rows, count, product.rows)) {
      return false;
    }
    column = SpreadFactors<T, Index>(product, column, {first, first + count}, factors);
    int64_t entry = 0;
#pragma GCC unroll 2
    for (; entry + kLanes <= count; entry += kLanes) {
      if (!is_small) {
        PrefetchStream(values + entry);
        PrefetchStream(rows + entry);
      }
      const V terms = Read<V>(values + entry) * Read<V>(factors + entry);
      PLAIT_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        y[rows[entry + lane]] += terms[lane];
      }
    }
    for (; entry < count; ++entry) {
      y[rows[entry]] += values[entry] * factors[entry];
    }
  }
  return true;
}

/// For a matrix b, whose row stays in registers. y is cleared just ahead of the band, which saves a pass
/// through memory.
template <class T, class Index, class Tile>
PLAIT_KERNEL bool ColumnsInTile(const SparseProduct product, const Tile tile, bool& may_have_nans) {
  constexpr int64_t kClearedAhead = 32;
  const auto* values = static_cast<const T*>(product.values);
  const auto* rows = static_cast<const Index*>(product.inner.data);
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  T* first = static_cast<T*>(product.y) + tile.column;
  typename Tile::V total{};
  constexpr int64_t kCopied = 32;
  Index copy[kCopied];
  int64_t cleared = 0;
  const auto clear_before = [&](int64_t end) {
    for (const typename Tile::V zeros[Tile::kVectors] = {}; cleared < end; ++cleared) {
      tile.Store(first + cleared * product.width, zeros);
    }
  };
  for (int64_t column = 0, entry = 0; column < product.columns; ++column) {
    typename Tile::V met[Tile::kVectors];
    tile.Load(static_cast<const T*>(product.b) + column * product.width + tile.column, met);
    const int64_t end = offsets[column + 1];
    // The indices of a band can keep step with y, and lie a multiple of 4 KiB from its last stores for good.
    // Their loads would then wait for those, and double the time. A copy stays in its place.
    const Index* own = rows + entry;
    if (end - entry > kCopied / 4 && end - entry <= kCopied && entry + kCopied <= product.entries) {
      __builtin_memcpy(copy, own, sizeof(copy));
      own = copy;
    }
    for (; entry < end; ++entry) {
      const int64_t row = *own++;
      if (!IsBelow(row, cleared)) [[unlikely]] {
        if (!IsBelow(row, product.rows)) {
          return false;
        }
        clear_before(Least(row + kClearedAhead, product.rows));
      }
      T* y = first + row * product.width;
      typename Tile::V sums[Tile::kVectors];
      tile.Load(y, sums);
      Tile::Add(sums, values[entry], met);
      tile.Store(y, sums);
      PLAIT_UNROLL
      for (int vector = 1; vector < Tile::kVectors; ++vector) {
        sums[0] += sums[vector];
      }
      total += sums[0];
    }
  }
  clear_before(product.rows);
  may_have_nans = may_have_nans || __builtin_isnan(SumOfLanes<T>(total));
  return true;
}

template <class T, class Index>
bool ColumnsByVector(const SparseProduct& product) {
  __builtin_memset(product.y, 0, product.rows * sizeof(T));
  constexpr int64_t kShortColumn = 4;
  // There the processor can foresee the ends of the loops.
  if (product.entries / kShortColumn <= product.columns || HasEvenLines<Index>(product, product.columns)) {
    return ForEachBatch<Index>(product, {0, product.columns}, AddShiftedColumns<T, Index>,
                               AddEachColumn<T, Index>);
  }
  return AddColumnsInWindows<T, Index>(product);
}

template <class T, class Index>
bool ColumnsWith(const SparseProduct& product) {
  bool may_have_nans = product.width == 1;
  const auto in_tile = [&](auto tile) { return ColumnsInTile<T, Index>(product, tile, may_have_nans); };
  if (!(product.width == 1 ? ColumnsByVector<T, Index>(product)
                           : ForFewestVectors<T>(product.width, in_tile))) {
    return false;
  }
  if (may_have_nans) {
    UnifyNans<T>(product.y, product.rows * product.width);
  }
  return true;
}

}  // namespace

template <class T>
void UnifyNans(void* data, int64_t count) {
  constexpr int kLanes = kLightLanesOf<T>;
  constexpr int64_t kBatch = 512;
  using V = Lanes<T, kLanes>;
  T* numbers = static_cast<T*>(data);
  for (int64_t first = 0; first < count; first += kBatch) {
    // A sum is NaN if any term is, and seldom otherwise.
    V sums[4] = {};
    for (int64_t at = first; at < first + kBatch && first + kBatch <= count; at += 4 * kLanes) {
      PLAIT_UNROLL
      for (int part = 0; part < 4; ++part) {
        sums[part] += Read<V>(numbers + at + part * kLanes);
      }
    }
    if (first + kBatch > count || __builtin_isnan(SumOfLanes<T>(sums[0] + sums[1] + sums[2] + sums[3]))) {
      for (int64_t at = first; at < Least(first + kBatch, count); ++at) {
        numbers[at] = __builtin_isnan(numbers[at]) ? static_cast<T>(__builtin_nan("")) : numbers[at];
      }
    }
  }
}

template <class T>
bool MultiplyColumns(const SparseProduct& product) {
  return product.inner.is_wide ? ColumnsWith<T, int64_t>(product) : ColumnsWith<T, int32_t>(product);
}

template void UnifyNans<float>(void*, int64_t);
template void UnifyNans<double>(void*, int64_t);
template bool MultiplyColumns<float>(const SparseProduct&);
template bool MultiplyColumns<double>(const SparseProduct&);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

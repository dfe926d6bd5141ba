/// Products of a list of entries with a dense operand.
#include "backends/cpu/kernels/sparse_entries.hpp"
#include "backends/cpu/kernels/sparse_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

template <class T, class Index>
class Entries {
 public:
  explicit Entries(const ScatteredEntries& list)
      : values_(static_cast<const T*>(list.values)),
        rows_(static_cast<const Index*>(list.rows.data)),
        columns_(static_cast<const Index*>(list.columns.data)),
        count_(list.count),
        ahead_(Least(list.following, kEntriesAhead)),
        b_(static_cast<const T*>(list.b)),
        y_(static_cast<T*>(list.y)),
        width_(list.width) {}

  /// `far` is the one of b and y that is read out of order, and `next` has the indices to prefetch it by.
  template <bool kIsFar>
  static PLAIT_KERNEL void ToVector(const Entries list, const T* far, const Index* next) {
    constexpr int64_t kStep = 8;
    const auto add = [&](int64_t entry) {
      list.y_[list.rows_[entry]] += list.values_[entry] * list.b_[list.columns_[entry]];
    };
    int64_t entry = 0;
    for (; entry + kStep <= list.count_; entry += kStep) {
      // The next list is likely to follow this one.
      Prefetch(list.values_, entry + list.count_);
      Prefetch(list.rows_, entry + list.count_);
      Prefetch(list.columns_, entry + list.count_);
      PLAIT_UNROLL
      for (int64_t part = 0; part < kStep; ++part) {
        if constexpr (kIsFar) {
          Prefetch(far, next[entry + part]);
        }
        add(entry + part);
      }
    }
    for (; entry < list.count_; ++entry) {
      add(entry);
    }
  }

  /// Where neighbours share a row, each sum would otherwise wait for the store of the one before.
  static PLAIT_KERNEL void ToVectorByRow(const Entries list) {
    for (int64_t entry = 0; entry < list.count_;) {
      Prefetch<2 * kCacheLine>(list.values_, entry + list.count_);
      Prefetch(list.rows_, entry + list.count_);
      Prefetch(list.columns_, entry + list.count_);
      const Index row = list.rows_[entry];
      T sum = list.y_[row];
      do {
        sum += list.values_[entry] * list.b_[list.columns_[entry]];
      } while (++entry < list.count_ && list.rows_[entry] == row);
      list.y_[row] = sum;
    }
  }

  /// The sums stay in registers for as long as the row stays the same.
  template <class Tile>
  static PLAIT_KERNEL void ByRow(const Entries list, const Tile tile) {
    const T* b = list.b_ + tile.column;
    for (int64_t entry = 0; entry < list.count_;) {
      const Index row = list.rows_[entry];
      T* y = list.y_ + tile.column + row * list.width_;
      Prefetch<Tile::kBytes>(list.y_ + tile.column, list.rows_[entry + list.ahead_], list.width_);
      typename Tile::V sums[Tile::kVectors];
      tile.Load(y, sums);
      do {
        Prefetch<Tile::kBytes>(b, list.columns_[entry + list.ahead_], list.width_);
        typename Tile::V met[Tile::kVectors];
        tile.Load(b + list.columns_[entry] * list.width_, met);
        Tile::Add(sums, list.values_[entry], met);
      } while (++entry < list.count_ && list.rows_[entry] == row);
      tile.Store(y, sums);
    }
  }

  /// For rows that seldom repeat, and columns that ascend.
  template <class Tile>
  static PLAIT_KERNEL void ByColumn(const Entries list, const Tile tile) {
    const T* b = list.b_ + tile.column;
    T* first = list.y_ + tile.column;
    for (int64_t entry = 0; entry < list.count_; ++entry) {
      Prefetch<Tile::kBytes>(first, list.rows_[entry + list.ahead_], list.width_);
      T* y = first + list.rows_[entry] * list.width_;
      typename Tile::V sums[Tile::kVectors];
      typename Tile::V met[Tile::kVectors];
      tile.Load(y, sums);
      tile.Load(b + list.columns_[entry] * list.width_, met);
      Tile::Add(sums, list.values_[entry], met);
      tile.Store(y, sums);
    }
  }

 private:
  const T* values_;
  const Index* rows_;
  const Index* columns_;
  int64_t count_;
  int64_t ahead_;
  const T* b_;
  T* y_;
  int64_t width_;
};

template <class T, class Index>
void ScatterWith(const ScatteredEntries& list) {
  using Typed = Entries<T, Index>;
  if (list.width == 1 && list.has_runs) {
    return Typed::ToVectorByRow(Typed(list));
  }
  if (list.width == 1) {
    const auto* far = static_cast<const T*>(list.is_by_column ? list.y : list.b);
    const Index* next = static_cast<const Index*>(list.is_by_column ? list.rows.data : list.columns.data) +
                        Least(list.following, kElementsAhead);
    return IsFar<T>(list.spread) ? Typed::template ToVector<true>(Typed(list), far, next)
                                 : Typed::template ToVector<false>(Typed(list), far, next);
  }
  ForEachTile<T>(list.width, [&](auto tile) {
    list.is_by_column ? Typed::ByColumn(Typed(list), tile) : Typed::ByRow(Typed(list), tile);
    return true;
  });
}

/// For short columns. It has the bits of ToVector(), and saves listing the columns.
template <class T, class Index>
PLAIT_KERNEL bool AddEachColumn(const SparseProduct product) {
  const auto* values = static_cast<const T*>(product.values);
  const auto* rows = static_cast<const Index*>(product.inner.data);
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  T* y = static_cast<T*>(product.y);
  for (int64_t column = 0; column < product.columns; ++column) {
    PrefetchStream<2 * kCacheLine>(values);
    PrefetchStream(rows);
    const T factor = static_cast<const T*>(product.b)[column];
    const int64_t count = offsets[column + 1] - offsets[column];
    values += count;
    rows += count;
    // Counting up to zero saves a comparison.
    for (int64_t entry = -count; entry != 0; ++entry) {
      const int64_t row = rows[entry];
      if (!IsBelow(row, product.rows)) [[unlikely]] {
        return false;
      }
      y[row] += values[entry] * factor;
    }
  }
  return true;
}

/// How many entries of a column get their factor without a branch.
constexpr int kSpread = 24;

/// Writes the element of b that each of some entries meets, and up to kSpread more. `column` is at most the
/// first entry's. Returns the last one's.
template <class T, class Index>
PLAIT_INLINE int64_t SpreadFactors(const SparseProduct& product, int64_t column, IndexRange entries,
                                   T* factors) {
  constexpr int kLanes = kLightLanesOf<T>;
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

/// The same bits again, a window of entries at a time. No loop ends with a column, where the processor could
/// not foresee it.
template <class T, class Index>
PLAIT_KERNEL bool AddColumnsInWindows(const SparseProduct product) {
  constexpr int64_t kWindow = 512;
  constexpr int kLanes = kLightLanesOf<T>;
  using V = Lanes<T, kLanes>;
  alignas(kCacheLine) T factors[kWindow + kSpread];
  T* y = static_cast<T*>(product.y);
  for (int64_t first = 0, column = 0; first < product.entries; first += kWindow) {
    const int64_t count = Least(kWindow, product.entries - first);
    const T* values = static_cast<const T*>(product.values) + first;
    const Index* rows = static_cast<const Index*>(product.inner.data) + first;
    const IndexBounds met = BoundsOf(rows, count);
    if (met.least < 0 || met.greatest >= product.rows) {
      return false;
    }
    column = SpreadFactors<T, Index>(product, column, {first, first + count}, factors);
    int64_t entry = 0;
#pragma GCC unroll 2
    for (; entry + kLanes <= count; entry += kLanes) {
      Prefetch(values, entry + kWindow);
      Prefetch(rows, entry + kWindow);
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

template <class T, class Index>
bool AddColumnsWith(const SparseProduct& product) {
  constexpr int64_t kShortColumn = 4;
  return product.entries / kShortColumn <= product.columns ? AddEachColumn<T, Index>(product)
                                                           : AddColumnsInWindows<T, Index>(product);
}

}  // namespace

template <class T>
bool AddColumns(const SparseProduct& product) {
  return product.inner.is_wide ? AddColumnsWith<T, int64_t>(product) : AddColumnsWith<T, int32_t>(product);
}

template <class T>
void Scatter(const ScatteredEntries& list) {
  list.rows.is_wide ? ScatterWith<T, int64_t>(list) : ScatterWith<T, int32_t>(list);
}

template bool AddColumns<float>(const SparseProduct&);
template bool AddColumns<double>(const SparseProduct&);
template void Scatter<float>(const ScatteredEntries&);
template void Scatter<double>(const ScatteredEntries&);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

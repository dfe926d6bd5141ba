/// Products of a list of entries with a dense operand.
#include "backends/cpu/kernels/sparse_entries.hpp"
#include "backends/cpu/kernels/sparse_steps.hpp"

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
    constexpr int64_t kUnrolled = 8;
    const auto add = [&](int64_t entry) {
      list.y_[list.rows_[entry]] += list.values_[entry] * list.b_[list.columns_[entry]];
    };
    int64_t entry = 0;
    for (; entry + kUnrolled <= list.count_; entry += kUnrolled) {
      // The next list is likely to follow this one.
      Prefetch(list.values_, entry + list.count_);
      Prefetch(list.rows_, entry + list.count_);
      Prefetch(list.columns_, entry + list.count_);
      PLAIT_UNROLL
      for (int64_t part = 0; part < kUnrolled; ++part) {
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

  /// For rows that never fall, and are summed as those of CSR. Entry by entry, each sum would wait for the
  /// store of the one before.
  template <bool kIsFar>
  static PLAIT_KERNEL void ToVectorByRow(const Entries list, const Index* next) {
    const Index* rows = list.rows_;
    const auto fetch_ahead = [&](int64_t entry) {
      PLAIT_UNROLL
      for (int part = 0; kIsFar && part < kStep; ++part) {
        Prefetch(list.b_, next[entry + part]);
      }
    };
    for (int64_t entry = 0; entry < list.count_;) {
      const Index row = rows[entry];
      // The next list is likely to follow this one.
      Prefetch<16 * sizeof(T)>(list.values_, entry + list.count_);
      Prefetch(rows, entry + list.count_);
      Prefetch(list.columns_, entry + list.count_);
      RowSum<T> sum;
      for (; entry + kStep < list.count_ && rows[entry + kStep] == row; entry += kStep) {
        fetch_ahead(entry);
        sum.Add(list.values_ + entry, list.b_, list.columns_ + entry);
      }
      if (entry + kStep <= list.count_) {
        fetch_ahead(entry);
        entry += list.EndRow(entry, sum);
      } else {
        entry += list.EndLastRows(entry, sum);
      }
      list.y_[row] += sum.Total();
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
  /// Adds the step at `entry`, as far as it has that entry's row, and returns how far that is.
  PLAIT_INLINE int64_t EndRow(int64_t entry, RowSum<T>& sum) const {
    int64_t count = 1;
    PLAIT_UNROLL
    for (int next = 1; next < kStep; ++next) {
      count += rows_[entry + next] == rows_[entry] ? 1 : 0;
    }
    sum.AddFirst(count, values_ + entry, b_, columns_ + entry);
    return count;
  }

  /// The same where no whole step is left to read.
  PLAIT_INLINE int64_t EndLastRows(int64_t entry, RowSum<T>& sum) const {
    T values[kStep] = {};
    Index columns[kStep] = {};
    int64_t count = 0;
    for (; entry + count < count_ && rows_[entry + count] == rows_[entry]; ++count) {
      values[count] = values_[entry + count];
      columns[count] = columns_[entry + count];
    }
    sum.AddFirst(count, values, b_, columns);
    return count;
  }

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
  if (list.width == 1) {
    const auto* far = static_cast<const T*>(list.is_by_column ? list.y : list.b);
    const Index* next = static_cast<const Index*>(list.is_by_column ? list.rows.data : list.columns.data) +
                        Least(list.following, kElementsAhead);
    if (list.has_runs) {
      return IsFar<T>(list.spread) ? Typed::template ToVectorByRow<true>(Typed(list), next)
                                   : Typed::template ToVectorByRow<false>(Typed(list), next);
    }
    return IsFar<T>(list.spread) ? Typed::template ToVector<true>(Typed(list), far, next)
                                 : Typed::template ToVector<false>(Typed(list), far, next);
  }
  ForEachTile<T>(list.width, [&](auto tile) {
    list.is_by_column ? Typed::ByColumn(Typed(list), tile) : Typed::ByRow(Typed(list), tile);
    return true;
  });
}

/// For columns that are short, or whose lengths the processor can foresee. It has the bits of ToVector(), and
/// saves listing the columns.
template <class T, class Index>
PLAIT_KERNEL bool AddEachColumn(const SparseProduct product) {
  const auto* values = static_cast<const T*>(product.values);
  const auto* rows = static_cast<const Index*>(product.inner.data);
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  T* y = static_cast<T*>(product.y);
  for (int64_t column = 0; column < product.columns; ++column) {
    if (column % kCheckedLines == 0 &&
        !AreBelow(rows, offsets[Least(column + kCheckedLines, product.columns)] - offsets[column],
                  product.rows)) {
      return false;
    }
    PrefetchStream<16 * sizeof(T)>(values);
    PrefetchStream(rows);
    const T factor = static_cast<const T*>(product.b)[column];
    int64_t count = offsets[column + 1] - offsets[column];
    for (; count >= kStep; count -= kStep, values += kStep, rows += kStep) {
      PLAIT_UNROLL
      for (int entry = 0; entry < kStep; ++entry) {
        y[rows[entry]] += values[entry] * factor;
      }
      // Or GCC works out anew where the loop has left them, and reloads y.
      asm("" : "+r"(count), "+r"(values), "+r"(rows), "+r"(y));
    }
    for (; count > 0; --count) {
      y[*rows++] += *values++ * factor;
    }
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

/// The same bits again, a window of entries at a time. No loop ends with a column, where the processor could
/// not foresee it.
template <class T, class Index>
PLAIT_KERNEL bool AddColumnsInWindows(const SparseProduct product) {
  constexpr int64_t kWindow = 512;
  constexpr int kLanes = kSpreadLanes<T>;
  using V = Lanes<T, kLanes>;
  alignas(kCacheLine) T factors[kWindow + kSpread];
  T* y = static_cast<T*>(product.y);
  for (int64_t first = 0, column = 0; first < product.entries; first += kWindow) {
    const int64_t count = Least(kWindow, product.entries - first);
    const T* values = static_cast<const T*>(product.values) + first;
    const Index* rows = static_cast<const Index*>(product.inner.data) + first;
    if (!AreBelow(rows, count, product.rows)) {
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

/// The same for a matrix b, whose row stays in registers. It has the bits of ByColumn().
template <class T, class Index, class Tile>
PLAIT_KERNEL bool AddEachColumnInTile(const SparseProduct product, const Tile tile) {
  const auto* values = static_cast<const T*>(product.values);
  const auto* rows = static_cast<const Index*>(product.inner.data);
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  T* first = static_cast<T*>(product.y) + tile.column;
  for (int64_t column = 0, entry = 0; column < product.columns; ++column) {
    typename Tile::V met[Tile::kVectors];
    tile.Load(static_cast<const T*>(product.b) + column * product.width + tile.column, met);
    for (const int64_t end = offsets[column + 1]; entry < end; ++entry) {
      if (!IsBelow(rows[entry], product.rows)) [[unlikely]] {
        return false;
      }
      T* y = first + rows[entry] * product.width;
      typename Tile::V sums[Tile::kVectors];
      tile.Load(y, sums);
      Tile::Add(sums, values[entry], met);
      tile.Store(y, sums);
    }
  }
  return true;
}

template <class T, class Index>
bool AddColumnsWith(const SparseProduct& product) {
  if (product.width > 1) {
    bool is_valid = true;
    const auto add = [&](auto tile) {
      is_valid = AddEachColumnInTile<T, Index>(product, tile);
      return true;
    };
    return TryOneVector<T>(product.width, add)
               ? is_valid
               : ForEachTile<T>(product.width, [&](auto tile) { return add(tile) && is_valid; });
  }
  constexpr int64_t kShortColumn = 4;
  return product.entries / kShortColumn <= product.columns || HasEvenLines<Index>(product, product.columns)
             ? AddEachColumn<T, Index>(product)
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

/// Products of a list of entries with a dense operand.
#include "backends/cpu/kernels/sparse_diagonals.hpp"
#include "backends/cpu/kernels/sparse_entries.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// Writes the position of the last of each run of equal rows, and returns their number. `lasts` has room for
/// `count`. It writes whole steps, so that few branches depend on the lengths.
template <class Index>
PLAIT_INLINE int64_t FindRuns(const Index* rows, int64_t count, uint16_t* lasts) {
  constexpr int kAtOnce = 32;
  constexpr int kLanes = kLightLanesOf<Index>;
  using V = Lanes<Index, kLanes>;
  int64_t runs = 0;
  int64_t first = 0;
  for (; first + kAtOnce < count; first += kAtOnce) {
    PrefetchStream<kAtOnce * sizeof(Index)>(rows + first);
    uint64_t changes = 0;
    PLAIT_UNROLL
    for (int lane = 0; lane < kAtOnce; lane += kLanes) {
      changes |= BitOfEachLane<Index>(Read<V>(rows + first + lane) != Read<V>(rows + first + lane + 1))
                 << lane;
    }
    do {
      PLAIT_UNROLL
      for (int part = 0; part < kStep; ++part, changes &= changes - 1) {
        lasts[runs] = static_cast<uint16_t>(first + __builtin_ctzll(changes | uint64_t{1} << kAtOnce));
        runs += changes != 0 ? 1 : 0;
      }
    } while (changes != 0);
  }
  for (; first < count; ++first) {
    lasts[runs] = static_cast<uint16_t>(first);
    runs += first + 1 == count || rows[first] != rows[first + 1] ? 1 : 0;
  }
  return runs;
}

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
        width_(list.width),
        rows_of_b_(list.rows_of_b),
        rows_of_y_(list.rows_of_y) {}

  /// `far` is the one of b and y that is read out of order, and `next` has the indices to prefetch it by.
  template <bool kIsFar>
  static PLAIT_KERNEL bool ToVector(const Entries list, const T* far, const Index* next) {
    constexpr int64_t kUnrolled = 8;
    int64_t entry = 0;
    for (; entry + kUnrolled <= list.count_; entry += kUnrolled) {
      if constexpr (kIsFar) {
        list.FetchNextList(entry);
      }
      PLAIT_UNROLL
      for (int64_t part = 0; part < kUnrolled; ++part) {
        if constexpr (kIsFar) {
          Prefetch(far, next[entry + part]);
        }
        if (!list.AddToVector(entry + part)) {
          return false;
        }
      }
    }
    while (entry < list.count_ && list.AddToVector(entry)) {
      ++entry;
    }
    return entry == list.count_;
  }

  /// The same bits for even runs, many of which may be shifted rows.
  static PLAIT_KERNEL bool ToVectorInRuns(const Entries list) {
    for (int64_t entry = 0, pause = kShortestPause; entry < list.count_;) {
      const ShiftedRows<T, Index> rows = list.ShiftedFrom(entry);
      if (rows.count < kLeastShifted) {
        if (!list.AddRuns(entry, pause)) {
          return false;
        }
        pause = Least(2 * pause, kLongestPause);
        continue;
      }
      const int64_t end = entry + rows.count * rows.length;
      if (list.rows_[entry] < 0 || !IsBelow(list.rows_[end - 1], list.rows_of_y_) ||
          !rows.AreWithin(list.rows_of_b_)) {
        return false;
      }
      rows.template Multiply</*kAdds=*/true>(list.b_, list.y_ + list.rows_[entry]);
      for (; entry < end; entry += kCacheLine / sizeof(Index)) {
        PrefetchStream(list.rows_ + entry);
      }
      entry = end;
      pause = kShortestPause;
    }
    return true;
  }

  /// For long runs, which are summed like the uneven rows of CSR. Entry by entry, each sum would wait for the
  /// store of the one before.
  static PLAIT_KERNEL void ToVectorByRow(const Entries list) {
    alignas(kCacheLine) T products[kSparseWindow + kSummed<T>];
    const int64_t whole = list.count_ / kStepLanes<T> * kStepLanes<T>;
    WriteProducts(list.values_, list.columns_, list.b_, whole, products);
    for (int64_t entry = whole; entry < list.count_; ++entry) {
      products[entry] = list.values_[entry] * list.b_[list.columns_[entry]];
    }
    __builtin_memset(products + list.count_, 0, kSummed<T> * sizeof(T));
    uint16_t lasts[kSparseWindow];
    const int64_t runs = FindRuns(list.rows_, list.count_, lasts);
    for (int run = 0, first = 0; run < runs; first = lasts[run++] + 1) {
      list.y_[list.rows_[first]] += SumOfProducts(products + first, lasts[run] + 1 - first);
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

  /// For rows that seldom repeat. `far` and `next` are as for a vector.
  template <class Tile>
  static PLAIT_KERNEL void ByEntry(const Entries list, const Tile tile, const T* far, const Index* next) {
    const T* b = list.b_ + tile.column;
    T* first = list.y_ + tile.column;
    for (int64_t entry = 0; entry < list.count_; ++entry) {
      Prefetch<Tile::kBytes>(far + tile.column, next[entry + list.ahead_], list.width_);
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
  /// The run that begins at `first`, and the shifted ones after it.
  PLAIT_INLINE ShiftedRows<T, Index> ShiftedFrom(int64_t first) const {
    int64_t length = 1;
    while (first + length < count_ && rows_[first + length] == rows_[first]) {
      ++length;
    }
    int64_t shifted = Least(count_ - first, kMostShifted * length) - length;
    shifted = CountShifted(columns_ + first, shifted, length, 1);
    shifted = CountShifted(rows_ + first, shifted, length, 1);
    return {values_ + first, columns_ + first, length, 1 + shifted / length};
  }

  /// Moves `entry` past up to this many runs, whose sums stay in a register.
  PLAIT_INLINE bool AddRuns(int64_t& entry, int64_t runs) const {
    for (; runs > 0 && entry < count_; --runs) {
      const Index row = rows_[entry];
      if (!IsBelow(row, rows_of_y_)) [[unlikely]] {
        return false;
      }
      T sum = y_[row];
      do {
        if (!IsBelow(columns_[entry], rows_of_b_)) [[unlikely]] {
          return false;
        }
        sum += values_[entry] * b_[columns_[entry]];
      } while (++entry < count_ && rows_[entry] == row);
      y_[row] = sum;
    }
    return true;
  }

  /// It is likely to follow this one.
  PLAIT_INLINE void FetchNextList(int64_t entry) const {
    Prefetch(values_, entry + count_);
    Prefetch(rows_, entry + count_);
    Prefetch(columns_, entry + count_);
  }

  PLAIT_INLINE bool AddToVector(int64_t entry) const {
    if (!IsBelow(rows_[entry], rows_of_y_) || !IsBelow(columns_[entry], rows_of_b_)) [[unlikely]] {
      return false;
    }
    y_[rows_[entry]] += values_[entry] * b_[columns_[entry]];
    return true;
  }

  const T* values_;
  const Index* rows_;
  const Index* columns_;
  int64_t count_;
  int64_t ahead_;
  const T* b_;
  T* y_;
  int64_t width_;
  int64_t rows_of_b_;
  int64_t rows_of_y_;
};

template <class T, class Index>
bool ScatterWith(const ScatteredEntries& list) {
  using Typed = Entries<T, Index>;
  const bool is_by_column = list.order == EntryOrder::kByColumn;
  const auto* far = static_cast<const T*>(is_by_column ? list.y : list.b);
  const auto* next = static_cast<const Index*>(is_by_column ? list.rows.data : list.columns.data);
  if (list.width > 1) {
    return ForFewestVectors<T>(list.width, [&](auto tile) {
      is_by_column || list.order == EntryOrder::kUnevenRuns ? Typed::ByEntry(Typed(list), tile, far, next)
                                                            : Typed::ByRow(Typed(list), tile);
      return true;
    });
  }
  if (list.order == EntryOrder::kLongRuns) {
    Typed::ToVectorByRow(Typed(list));
    return true;
  }
  if (list.order == EntryOrder::kEvenRuns) {
    return Typed::ToVectorInRuns(Typed(list));
  }
  return IsFar<T>(list.spread)
             ? Typed::template ToVector<true>(Typed(list), far, next + Least(list.following, kElementsAhead))
             : Typed::template ToVector<false>(Typed(list), far, next);
}

}  // namespace

template <class T>
bool Scatter(const ScatteredEntries& list) {
  return list.rows.is_wide ? ScatterWith<T, int64_t>(list) : ScatterWith<T, int32_t>(list);
}

template bool Scatter<float>(const ScatteredEntries&);
template bool Scatter<double>(const ScatteredEntries&);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// Products of CSR with a vector. How a row is summed may depend on where its task begins, which does not
/// depend on the number of threads.
#include "backends/cpu/kernels/sparse_diagonals.hpp"
#include "backends/cpu/kernels/sparse_entries.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// Whether the offsets of these rows are valid, as the first is known to be, and so are their indices and a
/// step of those that follow.
template <class Index>
PLAIT_KERNEL bool AreValid(const SparseProduct& product, IndexRange rows) {
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const int64_t first = offsets[rows.begin];
  const int64_t end = offsets[rows.end];
  return CountFallsOf(offsets + rows.begin, rows.end - rows.begin, /*or_equal=*/false) == 0 &&
         end <= product.entries - kStep &&
         AreBelow(static_cast<const Index*>(product.inner.data) + first, end - first + kStep,
                  product.columns);
}

/// For valid rows, which a step's entries follow. Prefetching the vector's elements costs more than it saves,
/// even from the L3 cache.
template <class T, class Index>
PLAIT_KERNEL void RowsInSteps(const SparseProduct& product, IndexRange rows) {
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* x = static_cast<const T*>(product.b);
  const T* values = static_cast<const T*>(product.values) + offsets[rows.begin];
  const auto* all_inner = static_cast<const Index*>(product.inner.data);
  const Index* inner = all_inner + offsets[rows.begin];
  T* y = static_cast<T*>(product.y);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    PrefetchStream<16 * sizeof(T)>(values);
    PrefetchStream(inner);
    RowSum<T> sum;
    const Index* end = all_inner + offsets[row + 1];
    for (; inner + kStep < end; values += kStep, inner += kStep) {
      sum.Add(values, x, inner);
      // Or GCC works out anew where the loop has left them.
      asm("" : "+r"(values), "+r"(inner));
    }
    sum.AddFirst(end - inner, values, x, inner);
    y[row] = sum.Total();
    values += end - inner;
    inner = end;
  }
}

/// The same an entry at a time: for short rows, and for the last ones.
template <class T, class Index, bool kPrefetches = false>
PLAIT_KERNEL bool RowsByEntry(const SparseProduct& given, IndexRange rows) {
  const SparseProduct product = given;
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* inner = static_cast<const Index*>(product.inner.data);
  for (int64_t row = rows.begin, entry = offsets[row]; row < rows.end; ++row) {
    const int64_t end = offsets[row + 1];
    if (!IsSpan(entry, end, product.entries)) {
      return false;
    }
    T sum = 0;
    for (; entry < end; ++entry) {
      if constexpr (kPrefetches) {
        Prefetch(static_cast<const T*>(product.b), inner[Least(entry + kElementsAhead, product.entries - 1)]);
      }
      if (!IsBelow(inner[entry], product.columns)) [[unlikely]] {
        return false;
      }
      sum += static_cast<const T*>(product.values)[entry] * static_cast<const T*>(product.b)[inner[entry]];
    }
    static_cast<T*>(product.y)[row] = sum;
  }
  return true;
}

/// Finds whether any index is not the one that a run of neighbours would have.
template <class Index>
class RunCheck {
 public:
  PLAIT_INLINE void Start(Index first) {
    PLAIT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      expected_[lane] = lane;
    }
    expected_ += static_cast<Unsigned>(first);
  }

  /// The first `count` of the run's next step.
  PLAIT_INLINE void Compare(const Index* indices, int64_t count) {
    PLAIT_UNROLL
    for (int lane = 0; lane < kStep; lane += kLanes, expected_ += kLanes) {
      differences_ |=
          (Read<V>(indices + lane) ^ expected_) & Read<V>(MaskOfFirst<Index>(count) + lane * sizeof(Index));
    }
  }

  PLAIT_INLINE bool Holds() const { return SumOfLanes<Index>(differences_ != 0) == 0; }

 private:
  static constexpr int kLanes = kStepLanes<Index>;
  using Unsigned = decltype(WithoutSign(Index{}));
  using V = Lanes<Unsigned, kLanes>;

  V expected_{};
  V differences_{};
};

/// Multiplies as if the columns of each row were neighbours, as in a band, and tells whether they are. Then
/// it has the bits of RowsInSteps(). Only the first offset is known to be valid.
template <class T, class Index>
PLAIT_KERNEL bool TryRowsAsRuns(const SparseProduct& product, IndexRange rows) {
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* x = static_cast<const T*>(product.b);
  const T* values = static_cast<const T*>(product.values) + offsets[rows.begin];
  const Index* inner = static_cast<const Index*>(product.inner.data) + offsets[rows.begin];
  T* y = static_cast<T*>(product.y);
  // A last step reads on beyond its row.
  const int64_t last_entry = product.entries - kStep;
  const int64_t last_column = product.columns - kStep;
  RunCheck<Index> check;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (!IsSpan(offsets[row], offsets[row + 1], last_entry)) {
      return false;
    }
    int64_t count = offsets[row + 1] - offsets[row];
    int64_t column = *inner;
    if (!IsSpan(0, column, last_column - count) || (count > 0 && inner[count - 1] != column + count - 1)) {
      return false;
    }
    PrefetchStream<16 * sizeof(T)>(values);
    PrefetchStream(inner);
    check.Start(*inner);
    RowSum<T> sum;
    for (; count > kStep; count -= kStep, values += kStep, inner += kStep, column += kStep) {
      check.Compare(inner, kStep);
      sum.Add(values, x, column);
      asm("" : "+r"(count), "+r"(values), "+r"(inner), "+r"(column));
    }
    check.Compare(inner, count);
    sum.AddFirst(count, values, x, column);
    y[row] = sum.Total();
    values += count;
    inner += count;
  }
  return check.Holds();
}

template <class T, class Index>
PLAIT_KERNEL bool RowsOnDiagonals(const SparseProduct& product, IndexRange rows) {
  const Index* offsets = static_cast<const Index*>(product.outer.data) + rows.begin;
  const ShiftedRows<T, Index> shifted{static_cast<const T*>(product.values) + offsets[0],
                                      static_cast<const Index*>(product.inner.data) + offsets[0],
                                      offsets[1] - offsets[0], rows.end - rows.begin};
  if (!shifted.AreWithin(product.columns)) {
    return false;
  }
  shifted.template Multiply</*kAdds=*/false>(static_cast<const T*>(product.b),
                                             static_cast<T*>(product.y) + rows.begin);
  return true;
}

/// For short rows of about one length. A check of each index would keep fewer loads in flight.
template <class T, class Index>
PLAIT_KERNEL bool EvenShortRows(const SparseProduct& product, IndexRange rows) {
  if (!AreValid<Index>(product, rows)) {
    return false;
  }
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* values = static_cast<const T*>(product.values);
  const auto* inner = static_cast<const Index*>(product.inner.data);
  const auto* x = static_cast<const T*>(product.b);
  T* y = static_cast<T*>(product.y);
  for (int64_t row = rows.begin, entry = offsets[row]; row < rows.end; ++row) {
    const int64_t end = offsets[row + 1];
    T sum = 0;
    for (; entry + kStep <= end; entry += kStep) {
      PLAIT_UNROLL
      for (int part = 0; part < kStep; ++part) {
        sum += values[entry + part] * x[inner[entry + part]];
      }
      // Or GCC works out anew where the loop has left it.
      asm("" : "+r"(entry));
    }
    PLAIT_UNROLL
    for (int part = 0; part < kStep - 1; ++part) {
      if (entry + part >= end) {
        break;
      }
      sum += values[entry + part] * x[inner[entry + part]];
    }
    y[row] = sum;
    entry = end;
  }
  return true;
}

template <class T, class Index>
bool RowsInBatch(const SparseProduct& product, IndexRange rows) {
  if (TryRowsAsRuns<T, Index>(product, rows)) {
    return true;
  }
  if (!AreValid<Index>(product, rows)) {
    return false;
  }
  RowsInSteps<T, Index>(product, rows);
  return true;
}

template <class T, class Index>
BatchProduct ForShortRows(const SparseProduct& product) {
  // A last step saves a branch where the lengths differ.
  if (product.entries / (2 * kStep) >= product.rows || !HasEvenLines<Index>(product, product.rows)) {
    return RowsInBatch<T, Index>;
  }
  constexpr int64_t kUncachedElements = kUncachedVectorBytes / sizeof(T);
  return product.columns > kUncachedElements ? RowsByEntry<T, Index, true> : EvenShortRows<T, Index>;
}

/// For rows whose ends the processor can foresee.
template <class T, class Index>
bool RowsInBatches(const SparseProduct& product, IndexRange rows) {
  // Short rows leave much of their steps empty.
  if (product.entries / (3 * kStep) < product.rows) {
    return ForEachBatch<Index>(product, rows, RowsOnDiagonals<T, Index>, ForShortRows<T, Index>(product));
  }
  for (int64_t row = rows.begin; row < rows.end; row += kCheckedLines) {
    if (!RowsInBatch<T, Index>(product, {row, Least(row + kCheckedLines, rows.end)})) {
      return false;
    }
  }
  return true;
}

/// For rows whose ends the processor cannot foresee. All the products of a window of rows come first, so that
/// no wrong guess holds up their loads.
template <class T, class Index>
PLAIT_KERNEL bool RowsInWindows(const SparseProduct product, IndexRange rows) {
  const auto* offsets = static_cast<const Index*>(product.outer.data);
  const auto* x = static_cast<const T*>(product.b);
  alignas(kCacheLine) T products[kSparseWindow + kSummed<T>] = {};
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t first = offsets[row];
    const int64_t most = Least(first + kSparseWindow, product.entries - kStep);
    int64_t end = row;
    while (end < rows.end && IsSpan(offsets[end], offsets[end + 1], most)) {
      ++end;
    }
    if (end == row) {
      if (!RowsInBatch<T, Index>(product, {row, row + 1})) {
        return false;
      }
      ++row;
      continue;
    }
    const int64_t count = offsets[end] - first;
    const T* values = static_cast<const T*>(product.values) + first;
    const Index* inner = static_cast<const Index*>(product.inner.data) + first;
    if (!AreBelow(inner, count + kStep, product.columns)) {
      return false;
    }
    WriteProducts(values, inner, x, count, products);
    for (; row < end; ++row) {
      static_cast<T*>(product.y)[row] =
          SumOfProducts(products + (offsets[row] - first), static_cast<int>(offsets[row + 1] - offsets[row]));
    }
  }
  return true;
}

template <class T, class Index>
bool RowsWith(const SparseProduct& product, IndexRange rows) {
  // With fewer, the processor learns their lengths from one product to the next.
  constexpr int64_t kManyRows = 16384;
  if (!IsSpan(0, IndexAt(product.outer, rows.begin), product.entries)) {
    return false;
  }
  const bool fills_half_a_step = product.entries >= product.rows * (kStep / 2);
  IndexRange in_steps{rows.begin, fills_half_a_step ? rows.end : rows.begin};
  while (in_steps.end > rows.begin && IndexAt(product.outer, in_steps.end) > product.entries - kStep) {
    --in_steps.end;
  }
  const bool is_foreseen = product.rows < kManyRows || HasEvenLines<Index>(product, product.rows);
  return (is_foreseen ? RowsInBatches<T, Index>(product, in_steps)
                      : RowsInWindows<T, Index>(product, in_steps)) &&
         RowsByEntry<T, Index>(product, {in_steps.end, rows.end});
}

}  // namespace

template <class T>
bool MultiplyRowsByVector(const SparseProduct& product, IndexRange rows) {
  return product.inner.is_wide ? RowsWith<T, int64_t>(product, rows) : RowsWith<T, int32_t>(product, rows);
}

template bool MultiplyRowsByVector<float>(const SparseProduct&, IndexRange);
template bool MultiplyRowsByVector<double>(const SparseProduct&, IndexRange);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

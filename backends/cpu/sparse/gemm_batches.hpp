/// The rows of one task of SpGEMM, in batches. A row of the product is *shifted*, and has the columns of the
/// one before it plus one, where that holds for the row of A and for those of B that it meets. Bands and the
/// stencils of grids are mostly such rows, which need not be counted or sorted.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/sparse/gemm_rows.hpp"

namespace plait::cpu {

/// Some rows, and then shifted ones. Either may be none.
struct RowBatch {
  IndexRange plain;
  IndexRange shifted;
};

template <class Index>
class RowBatches {
 public:
  RowBatches(const SparseKernels& kernels, const Factor<Index>& a, const Factor<Index>& b, IndexRange rows)
      : kernels_(kernels), a_(a), b_(b), next_(rows.begin), end_(rows.end), model_(rows.begin) {}

  std::optional<RowBatch> Next() {
    if (next_ == end_) {
      return std::nullopt;
    }
    const int64_t count = CountShifted({model_, std::min(model_ + kMostShifted, end_)});
    const bool has_shifted = count >= kLeastShifted;
    const int64_t end = std::min(model_ + (has_shifted ? count : pause_), end_);
    const int64_t middle = has_shifted ? model_ + 1 : end;
    pause_ = has_shifted ? kShortestPause : std::min(2 * pause_, kLongestPause);
    model_ = count == kMostShifted ? end - 1 : end;
    return RowBatch{{std::exchange(next_, end), middle}, {middle, end}};
  }

 private:
  /// The first of these rows, and the shifted ones after it.
  int64_t CountShifted(IndexRange rows) const {
    const auto count_in = [&](const Factor<Index>& matrix, int64_t first, int64_t most) {
      constexpr bool kIsWide = sizeof(Index) == sizeof(int64_t);
      return kernels_.count_shifted({matrix.offsets, kIsWide}, {matrix.inner, kIsWide}, matrix.entries,
                                    {first, first + most});
    };
    int64_t count = count_in(a_, rows.begin, rows.end - rows.begin);
    for (int64_t left = a_.offsets[rows.begin]; left < a_.offsets[rows.begin + 1] && count >= kLeastShifted;
         ++left) {
      count = count_in(b_, a_.inner[left], count);
    }
    return count;
  }

  const SparseKernels& kernels_;
  Factor<Index> a_;
  Factor<Index> b_;
  int64_t next_;
  int64_t end_;
  int64_t model_;  ///< The row that shifted ones would follow: `next_`, or the one before it.
  int64_t pause_ = kShortestPause;
};

/// See CountRows().
template <class Index>
int64_t CountInBatches(const SparseKernels& kernels, const Factor<Index>& a, const Factor<Index>& b,
                       IndexRange rows, ColumnTable table, Index* lengths) {
  int64_t products = 0;
  RowBatches batches(kernels, a, b, rows);
  while (const std::optional<RowBatch> batch = batches.Next()) {
    products += CountRows(a, b, batch->plain, table, lengths);
    if (const auto [begin, end] = batch->shifted; begin < end) {
      std::fill(lengths + begin, lengths + end, Index{lengths[begin - 1]});
      products += (end - begin) * ProductsOf(a, b, begin);
    }
  }
  return products;
}

/// The offsets are given, and may be wrong.
template <class T, class Index>
struct ProductRows {
  const Index* offsets;
  int64_t entries;
  T* values;
  Index* columns;
};

template <class T, class Index>
class RowWriter {
 public:
  RowWriter(const SparseKernels& kernels, const Factor<Index>& a, const Factor<Index>& b, ColumnTable table,
            const ProductRows<T, Index>& result)
      : kernels_(kernels), a_(a), b_(b), result_(result), multiplier_(kernels, a, b, table) {}

  /// Stops at the first row that the offsets do not fit, and returns that.
  std::optional<int64_t> Write(IndexRange rows) {
    RowBatches batches(kernels_, a_, b_, rows);
    while (const std::optional<RowBatch> batch = batches.Next()) {
      for (int64_t row = batch->plain.begin; row < batch->plain.end; ++row) {
        const int64_t begin = result_.offsets[row];
        const int64_t end = result_.offsets[row + 1];
        if ((row == 0 && begin != 0) || end < begin || end > result_.entries ||
            !multiplier_.Multiply(row, end - begin, result_.values + begin, result_.columns + begin)) {
          return row;
        }
      }
      if (const std::optional<int64_t> wrong = WriteShifted(batch->shifted)) {
        return wrong;
      }
    }
    return std::nullopt;
  }

  int64_t Products() const { return multiplier_.Products() + shifted_products_; }

 private:
  /// The row before them is written.
  __attribute__((noinline)) std::optional<int64_t> WriteShifted(IndexRange rows) {
    const int64_t count = rows.end - rows.begin;
    if (count == 0) {
      return std::nullopt;
    }
    const int64_t begin = result_.offsets[rows.begin];
    const int64_t length = begin - result_.offsets[rows.begin - 1];
    for (int64_t row = rows.begin, end = begin + length; row < rows.end; ++row, end += length) {
      if (result_.offsets[row + 1] != end || end > result_.entries) {
        return row;
      }
    }
    Index* columns = result_.columns + begin;
    for (int64_t row = 0; row < count; ++row) {
#pragma GCC unroll 4
      for (int64_t entry = 0; entry < length; ++entry) {
        columns[row * length + entry] = static_cast<Index>(columns[entry - length] + row + 1);
      }
    }
    std::fill_n(result_.values + begin, count * length, 0);
    AddDiagonals(rows, length, result_.values + begin, columns);
    shifted_products_ += count * ProductsOf(a_, b_, rows.begin);
    return std::nullopt;
  }

  /// Each product of the first row goes down all the rows.
  void AddDiagonals(IndexRange rows, int64_t length, T* values, const Index* columns) const {
    const Index* of_a = a_.offsets + rows.begin;
    const int64_t a_length = of_a[1] - of_a[0];
    for (int64_t left = of_a[0]; left < of_a[1]; ++left) {
      const Index* of_b = b_.offsets + a_.inner[left];
      const int64_t b_length = of_b[1] - of_b[0];
      for (int64_t right = of_b[0]; right < of_b[1]; ++right) {
        T* sums = values + (std::lower_bound(columns, columns + length, b_.inner[right]) - columns);
        const T* a = static_cast<const T*>(a_.values) + left;
        const T* b = static_cast<const T*>(b_.values) + right;
#pragma GCC unroll 4
        for (int64_t row = 0; row < rows.end - rows.begin; ++row) {
          sums[row * length] += a[row * a_length] * b[row * b_length];
        }
      }
    }
  }

  const SparseKernels& kernels_;
  Factor<Index> a_;
  Factor<Index> b_;
  ProductRows<T, Index> result_;
  RowMultiplier<T, Index> multiplier_;
  int64_t shifted_products_ = 0;
};

}  // namespace plait::cpu

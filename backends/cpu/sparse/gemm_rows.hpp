/// The rows of a product of two CSR matrices, on one thread.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include <plait/memory.hpp>

#include "backends/cpu/kernels/sparse_table.hpp"
#include "core/arithmetic.hpp"

namespace plait::cpu {

/// A matrix that has been checked.
template <class Index>
struct Factor {
  const void* values;
  const Index* inner;
  const Index* offsets;
  int64_t entries;
  int64_t columns;
  bool has_stretches = false;  ///< Many rows have no gaps, and all ascend strictly.
};

/// A worker's table with a place for each column of B. Many rows need none, so the first that does fills it.
struct ColumnTable {
  void* data;
  bool* is_filled;

  bool IsFirstUse() const { return !std::exchange(*is_filled, true); }
};

/// Calls `visit(position in A, begin, end)` with the row of B for each entry in a row of A. Meanwhile it
/// fetches those that follow, with values of `kValueBytes`.
template <size_t kValueBytes, class Index, class Visit>
inline __attribute__((always_inline)) void ForEachRowOfB(const Factor<Index>& a, const Factor<Index>& b,
                                                         int64_t row, const Visit& visit) {
  constexpr int64_t kAhead = 8;
  const int64_t end = a.offsets[row + 1];
  const bool fetches = end + 2 * kAhead <= a.entries;
  for (int64_t left = a.offsets[row]; left < end; ++left) {
    if (fetches) {
      __builtin_prefetch(b.offsets + a.inner[left + 2 * kAhead]);
      const int64_t next = b.offsets[a.inner[left + kAhead]];
      __builtin_prefetch(b.inner + next);
      if constexpr (kValueBytes > 0) {
        __builtin_prefetch(static_cast<const std::byte*>(b.values) + next * kValueBytes);
      }
    }
    const int64_t k = a.inner[left];
    visit(left, int64_t{b.offsets[k]}, int64_t{b.offsets[k + 1]});
  }
}

template <class Index>
int64_t ProductsOf(const Factor<Index>& a, const Factor<Index>& b, int64_t row) {
  int64_t products = 0;
  for (int64_t left = a.offsets[row]; left < a.offsets[row + 1]; ++left) {
    products += b.offsets[a.inner[left] + int64_t{1}] - b.offsets[a.inner[left]];
  }
  return products;
}

/// A row of the product that has all the columns from one to another, as in a band.
struct Stretch {
  int64_t first = 0;
  int64_t length = 0;  ///< 0 if the row is not seen to be one.
  int64_t products = 0;
};

/// Sees a stretch, from their ends alone, if the rows of B are stretches that each touch those before them.
template <class Index>
inline __attribute__((always_inline)) Stretch FindStretch(const Factor<Index>& a, const Factor<Index>& b,
                                                          int64_t row) {
  if (!b.has_stretches) {
    return {};
  }
  int64_t first = INT64_MAX;
  int64_t last = -1;
  int64_t products = 0;
  for (int64_t left = a.offsets[row], stop = a.offsets[row + 1]; left < stop; ++left) {
    const int64_t k = a.inner[left];
    const int64_t begin = b.offsets[k];
    const int64_t end = b.offsets[k + 1];
    if (begin == end) {
      continue;
    }
    const int64_t from = b.inner[begin];
    const int64_t to = b.inner[end - 1];
    if (to - from != end - begin - 1 || (products > 0 && (from > last + 1 || to + 1 < first))) {
      return {};
    }
    first = std::min(first, from);
    last = std::max(last, to);
    products += end - begin;
  }
  return products > 0 ? Stretch{first, last - first + 1, products} : Stretch{};
}

/// Writes the number of entries of each row at `lengths[row]`, and returns the number of products. The table
/// has the last row that met each column of B, or -1.
template <class Index>
__attribute__((noinline)) int64_t CountRows(const Factor<Index> a, const Factor<Index> b, IndexRange rows,
                                            ColumnTable table, Index* lengths) {
  // Short rows of B are joined without a branch, so that one loop ends where many would.
  constexpr int64_t kShortRow = 16;
  constexpr int64_t kMostListed = 512;
  std::array<Index, kMostListed + kShortRow> list;
  auto* marks = static_cast<Index*>(table.data);
  int64_t products = 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (const Stretch stretch = FindStretch(a, b, row); stretch.length > 0) {
      lengths[row] = static_cast<Index>(stretch.length);
      products += stretch.products;
      continue;
    }
    if (table.IsFirstUse()) {
      std::fill_n(marks, b.columns, -1);
    }
    const auto mark = static_cast<Index>(row);
    Index length = 0;
    const auto meet = [&](const Index* columns, int64_t count) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < count; ++at) {
        length += std::exchange(marks[columns[at]], mark) != mark ? 1 : 0;
      }
    };
    int64_t listed = 0;
    ForEachRowOfB<0>(a, b, row, [&](int64_t /*left*/, int64_t begin, int64_t end) {
      products += end - begin;
      if (end - begin <= kShortRow && begin + kShortRow <= b.entries && listed < kMostListed) {
        std::memcpy(&list[listed], b.inner + begin, kShortRow * sizeof(Index));
        listed += end - begin;
      } else {
        meet(b.inner + begin, end - begin);
      }
    });
    meet(list.data(), listed);
    lengths[row] = length;
  }
  return products;
}

/// Sorts columns by setting and then finding their bits. A second level has a bit for each word.
class ColumnBitmap {
 public:
  static int64_t Words(int64_t columns) { return FineWords(columns) + FineWords(FineWords(columns)); }

  /// The words are zero, and Drain() leaves them so.
  ColumnBitmap(uint64_t* words, int64_t columns)
      : fine_(words), coarse_(words + FineWords(columns)), tops_(FineWords(FineWords(columns))) {}

  /// If not, draining it would take time by the columns rather than by the entries.
  bool Suits(int64_t entries) const { return tops_ <= kMostTopsPerEntry * entries; }

  void Set(uint64_t column) const {
    const uint64_t word = column / kBits;
    fine_[word] |= uint64_t{1} << column % kBits;
    coarse_[word / kBits] |= uint64_t{1} << word % kBits;
  }

  template <class Visit>
  void Drain(const Visit& visit) const {
    for (int64_t top = 0; top < tops_; ++top) {
      for (uint64_t words = std::exchange(coarse_[top], 0); words != 0; words &= words - 1) {
        const uint64_t word = top * kBits + std::countr_zero(words);
        uint64_t bits = std::exchange(fine_[word], 0);
        do {
          visit(word * kBits + __builtin_ctzll(bits));
          bits &= bits - 1;
        } while (bits != 0);
      }
    }
  }

 private:
  static constexpr uint64_t kBits = 64;
  static constexpr int64_t kMostTopsPerEntry = 16;
  static int64_t FineWords(int64_t columns) { return DivideUp<int64_t>(columns, kBits); }

  uint64_t* fine_;
  uint64_t* coarse_;
  int64_t tops_;
};

/// Computes rows whose lengths are given, and may be wrong.
template <class T, class Index>
class RowMultiplier {
 public:
  static size_t ScratchBytes(int64_t columns) {
    return CheckedAdd(CheckedMultiply<size_t>(columns, sizeof(Cell)),
                      ColumnBitmap::Words(columns) * sizeof(uint64_t));
  }

  RowMultiplier(const SparseKernels& kernels, const Factor<Index>& a, const Factor<Index>& b,
                ColumnTable table)
      : kernels_(kernels),
        a_(a),
        b_(b),
        table_(table),
        bitmap_(static_cast<uint64_t*>(table.data), b.columns),
        cells_(reinterpret_cast<Cell*>(static_cast<uint64_t*>(table.data) + ColumnBitmap::Words(b.columns))),
        number_bits_(
            std::min(kMostKeyBits, kKeyBits - static_cast<int>(std::bit_width<uint64_t>(b.columns)))),
        most_keys_(number_bits_ >= 0 ? int64_t{1} << number_bits_ : -1) {}

  /// False, with nothing written beyond `length`, if the row has another.
  bool Multiply(int64_t row, int64_t length, T* values, Index* columns) {
    if (const Stretch stretch = FindStretch(a_, b_, row); stretch.length > 0) {
      products_ += stretch.products;
      if (stretch.length == length) {
        AddStretches(row, stretch, values, columns);
      }
      return stretch.length == length;
    }
    const int64_t products = ProductsOf(a_, b_, row);
    products_ += products;
    const bool few_meet = products <= kMostProductsPerEntry * length;
    if (few_meet && products <= most_keys_) {
      return SortProducts(row, length, values, columns);
    }
    if (table_.IsFirstUse()) {
      std::fill_n(static_cast<uint64_t*>(table_.data), ColumnBitmap::Words(b_.columns), 0);
      std::fill_n(cells_, b_.columns, Cell{0, -1});
    }
    if (few_meet && bitmap_.Suits(length)) {
      return AccumulateInBitmap(row, length, values, columns);
    }
    if (!Accumulate(row, length, columns)) {
      return false;
    }
    if (!std::is_sorted(columns, columns + length)) {
      SortColumns(columns, length);
    }
    for (int64_t entry = 0; entry < length; ++entry) {
      values[entry] = std::exchange(cells_[columns[entry]].sum, 0);
    }
    return true;
  }

  int64_t Products() const { return products_; }

 private:
  /// Where more products meet, it is faster to add them up before sorting.
  static constexpr int64_t kMostProductsPerEntry = 2;
  static constexpr int kMostKeyBits = 10;
  static constexpr int64_t kMostKeys = int64_t{1} << kMostKeyBits;
  static constexpr int kKeyBits = 32;

  struct Cell {
    T sum;      ///< Zero between rows.
    Index row;  ///< The last that met this column.
  };

  void AddStretches(int64_t row, const Stretch& stretch, T* values, Index* columns) const {
    const Factor<Index> b = b_;
    for (int64_t entry = 0; entry < stretch.length; ++entry) {
      values[entry] = 0;
      columns[entry] = static_cast<Index>(stretch.first + entry);
    }
    for (int64_t left = a_.offsets[row]; left < a_.offsets[row + 1]; ++left) {
      const T factor = static_cast<const T*>(a_.values)[left];
      const int64_t k = a_.inner[left];
      const T* from = static_cast<const T*>(b.values) + b.offsets[k];
      const int64_t count = b.offsets[k + 1] - b.offsets[k];
      T* sums = values + (count > 0 ? b.inner[b.offsets[k]] - stretch.first : 0);
#pragma GCC unroll 4
      for (int64_t entry = 0; entry < count; ++entry) {
        sums[entry] += factor * from[entry];
      }
    }
  }

  /// Lists some products from `number` on, each with a key of its column above its number. The compiler makes
  /// vectors of these loops.
  template <int64_t kCount>
  void List(T factor, const T* values, const Index* columns, int64_t number, int shift) {
    std::array<uint32_t, kCount> keys;
    std::array<T, kCount> terms;
    for (uint32_t i = 0; i < kCount; ++i) {
      keys[i] = (static_cast<uint32_t>(columns[i]) << shift) + static_cast<uint32_t>(number) + i;
    }
    for (int64_t i = 0; i < kCount; ++i) {
      terms[i] = factor * values[i];
    }
    std::memcpy(&keys_[number], keys.data(), sizeof(keys));
    std::memcpy(&terms_[number], terms.data(), sizeof(terms));
  }

  /// Returns how many there are.
  int64_t ListProducts(int64_t row) {
    constexpr int64_t kStep = 4;
    const Factor<Index> b = b_;
    const auto* values = static_cast<const T*>(b.values);
    const int shift = number_bits_;
    int64_t count = 0;
    ForEachRowOfB<sizeof(T)>(a_, b, row, [&](int64_t left, int64_t begin, int64_t end) {
      const T factor = static_cast<const T*>(a_.values)[left];
      if (end + 2 * kStep <= b.entries) {
        // The next row overwrites what is too much.
        for (int64_t right = begin, number = count; right < end; right += 2 * kStep, number += 2 * kStep) {
          List<kStep>(factor, values + right, b.inner + right, number, shift);
          List<kStep>(factor, values + right + kStep, b.inner + right + kStep, number + kStep, shift);
        }
      } else {
        for (int64_t right = begin; right < end; ++right) {
          List<1>(factor, values + right, b.inner + right, count + right - begin, shift);
        }
      }
      count += end - begin;
    });
    return count;
  }

  /// Needs no cells, which for many columns would miss the cache.
  __attribute__((noinline, flatten)) bool SortProducts(int64_t row, int64_t length, T* values,
                                                       Index* columns) {
    const int64_t count = ListProducts(row);
    kernels_.sort(keys_.data(), count);
    // This is above every column's keys.
    keys_[count] = UINT32_MAX;
    const int shift = number_bits_;
    const auto numbers = static_cast<uint32_t>(most_keys_ - 1);
    const uint32_t* next = keys_.data();
    const uint32_t* end = next + count;
    int64_t entry = 0;
    for (uint32_t key = *next; entry < length && next < end; ++entry) {
      const uint32_t last = key | numbers;
      // From zero, so that -0 becomes 0 as by the other methods.
      T sum = T{0} + terms_[key & numbers];
      for (key = *++next; __builtin_expect(key <= last, 0); key = *++next) {
        sum += terms_[key & numbers];
      }
      columns[entry] = static_cast<Index>(last >> shift);
      values[entry] = sum;
    }
    return entry == length && next == end;
  }

  /// Sums the row in the cells, and lists its columns as they first appear.
  __attribute__((noinline)) bool Accumulate(int64_t row, int64_t length, Index* columns) const {
    const Factor<Index> b = b_;
    Cell* cells = cells_;
    const auto mark = static_cast<Index>(row);
    int64_t count = 0;
    ForEachRowOfB<sizeof(T)>(a_, b, row, [&](int64_t left, int64_t begin, int64_t end) {
      const T factor = static_cast<const T*>(a_.values)[left];
#pragma GCC unroll 4
      for (int64_t right = begin; right < end; ++right) {
        const Index column = b.inner[right];
        Cell& cell = cells[column];
        cell.sum += factor * static_cast<const T*>(b.values)[right];
        if (__builtin_expect(cell.row != mark, 0)) {
          cell.row = mark;
          if (count < length) {
            columns[count] = column;
          }
          ++count;
        }
      }
    });
    return count == length;
  }

  /// Where most products open a column, testing for that would only cost branches.
  __attribute__((noinline)) bool AccumulateInBitmap(int64_t row, int64_t length, T* values,
                                                    Index* columns) const {
    const Factor<Index> b = b_;
    const ColumnBitmap bitmap = bitmap_;
    Cell* cells = cells_;
    ForEachRowOfB<sizeof(T)>(a_, b, row, [&](int64_t left, int64_t begin, int64_t end) {
      const T factor = static_cast<const T*>(a_.values)[left];
      for (int64_t right = begin; right < end; ++right) {
        const Index column = b.inner[right];
        cells[column].sum += factor * static_cast<const T*>(b.values)[right];
        bitmap.Set(column);
      }
    });
    int64_t count = 0;
    bitmap.Drain([&](uint64_t column) {
      const T sum = std::exchange(cells[column].sum, 0);
      if (count < length) {
        values[count] = sum;
        columns[count] = static_cast<Index>(column);
      }
      ++count;
    });
    return count == length;
  }

  void SortColumns(Index* columns, int64_t length) {
    if (length <= kMostKeys && number_bits_ >= 0) {
      std::transform(columns, columns + length, keys_.begin(),
                     [](Index column) { return static_cast<uint32_t>(column); });
      kernels_.sort(keys_.data(), length);
      std::transform(keys_.begin(), keys_.begin() + length, columns,
                     [](uint32_t key) { return static_cast<Index>(key); });
    } else if (bitmap_.Suits(length)) {
      std::for_each_n(columns, length, [&](Index column) { bitmap_.Set(column); });
      bitmap_.Drain([&](uint64_t column) { *columns++ = static_cast<Index>(column); });
    } else {
      std::sort(columns, columns + length);
    }
  }

  const SparseKernels& kernels_;
  Factor<Index> a_;
  Factor<Index> b_;
  ColumnTable table_;
  ColumnBitmap bitmap_;
  Cell* cells_;
  int number_bits_;  ///< What a key has left below a column. Negative if even that does not fit.
  int64_t most_keys_;
  int64_t products_ = 0;
  alignas(kMemoryAlignment) std::array<uint32_t, kMostKeys + kSparseSlack> keys_{};
  std::array<T, kMostKeys + kSparseSlack> terms_{};
};

}  // namespace plait::cpu

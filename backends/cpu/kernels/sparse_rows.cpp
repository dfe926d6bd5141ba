/// Products of CSR with a dense matrix.
#include "backends/cpu/kernels/sparse_diagonals.hpp"
#include "backends/cpu/kernels/sparse_entries.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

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
  // Diagonals meet b in its own order, which the processor follows by itself.
  const bool fetches =
      CountShiftedLines(offsets, inner, product.entries,
                        {rows.begin, Least(rows.begin + kLeastShifted, rows.end)}) < kLeastShifted;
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
      if (fetches) {
        Prefetch<Tile::kBytes>(b, ahead[entry], product.width);
      }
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
  return ForEachTile<T>(product.width, [&](auto tile) { return RowsInTile<T, Index>(product, rows, tile); });
}

}  // namespace

template <class T>
bool MultiplyRows(const SparseProduct& product, IndexRange rows) {
  if (product.width == 1) {
    return MultiplyRowsByVector<T>(product, rows);
  }
  return product.inner.is_wide ? RowsWith<T, int64_t>(product, rows) : RowsWith<T, int32_t>(product, rows);
}

template bool MultiplyRows<float>(const SparseProduct&, IndexRange);
template bool MultiplyRows<double>(const SparseProduct&, IndexRange);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

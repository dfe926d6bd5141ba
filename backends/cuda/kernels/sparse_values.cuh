#pragma once

#include "backends/cuda/kernels/entries.cuh"
#include "backends/cuda/kernels/sparse_values.hpp"

namespace plait::cuda::kernel {

template <class T>
__device__ Wide<T> Read(const void* elements, Index place) {
  return Widen(static_cast<const T*>(elements)[place]);
}

template <class T, class From>
__device__ void Write(void* elements, Index place, From value) {
  static_cast<T*>(elements)[place] = Convert<T>(value);
}

/// An entry and its duplicates, in their stored order. With no `values` it is 0.
template <class T>
__device__ Wide<T> SumFrom(const SparseValuesParams& params, Index rank) {
  Wide<T> sum = 0;
  if (params.values != nullptr) {
    do {
      sum += Read<T>(params.values, PositionAt(params.entries, rank));
    } while (++rank < params.entries.count && IsDuplicate(params.entries, rank));
  }
  return sum;
}

/// A faulty matrix is all spare.
template <class T, class Staged>
__device__ void Compact(const SparseValuesParams& params, Index rank) {
  const Entries& entries = params.entries;
  const auto put = [&](Index slot, Index row, Index column, Wide<T> value) {
    Set(params.rows, slot, row);
    Set(params.columns, slot, column);
    Write<Staged>(params.y, slot, value);
  };
  const bool is_sound = !IsFaulty(entries);
  if (is_sound && !IsDuplicate(entries, rank)) {
    const Index position = PositionAt(entries, rank);
    const Wide<T> sum = SumFrom<T>(params, rank);
    put(DistinctBefore(entries, rank), At(entries.major, position), At(entries.minor, position), sum);
    if (!(fabs(sum) < Infinity()) && rank + 1 < entries.count && IsDuplicate(entries, rank + 1)) {
      entries.findings->needs_care = 1;
    }
  }
  if (const Index left = rank - (is_sound ? DistinctBefore(entries, entries.count) : 0); left >= 0) {
    const Spare& spare = params.spare;
    put(rank, spare.first_row + left / spare.side, spare.first_column + left % spare.side, 0);
  }
}

template <class T>
__device__ Wide<T> RowTimesColumn(const SparseValuesParams& params, Index row, Index column) {
  const Entries& entries = params.entries;
  const auto row_at = [&](Index rank) { return At(entries.major, PositionAt(entries, rank)); };
  Wide<T> sum = 0;
  for (Index rank = PartitionPoint(0, entries.count, [&](Index other) { return row_at(other) < row; });
       rank < entries.count && row_at(rank) == row; ++rank) {
    const Index position = PositionAt(entries, rank);
    sum += Read<T>(params.values, position) *
           Read<T>(params.x, At(entries.minor, position) * params.span + column);
  }
  return sum;
}

template <class T, class Staged>
__device__ void ValuesItem(const SparseValuesParams& params, Index item) {
  const Entries& entries = params.entries;
  switch (params.step) {
    case SparseValuesParams::kStage:
      return Write<Staged>(params.y, item, item < params.span ? Read<T>(params.x, item) : 0);
    case SparseValuesParams::kInspect:
      if (!(fabs(Read<T>(params.x, item)) < Infinity()) && !IsFaulty(entries)) {
        entries.findings->needs_care = 1;
      }
      return;
    case SparseValuesParams::kCompact:
      return Compact<T, Staged>(params, item);
    case SparseValuesParams::kScatter:
      if (!IsFaulty(entries) && !IsDuplicate(entries, item)) {
        const Index position = PositionAt(entries, item);
        Write<T>(params.y, At(entries.major, position) * params.span + At(entries.minor, position),
                 SumFrom<T>(params, item));
      }
      return;
    case SparseValuesParams::kFinish:
      return Write<T>(params.y, item,
                      entries.findings->needs_care != 0
                          ? RowTimesColumn<T>(params, item / params.span, item % params.span)
                          : Read<Staged>(params.staged, item));
    default:
      if (IsFaulty(entries)) {
        return Write<T>(params.y, item, 0.0F);
      }
      const Index position = PositionAt(entries, item);
      return Write<T>(params.y, position,
                      Read<T>(params.values, position) *
                          Read<Staged>(params.staged, DistinctBefore(entries, item + 1) - 1));
  }
}

template <class T, class Staged>
__device__ void SparseValues(const SparseValuesParams& params) {
  if (params.only_if == nullptr || *params.only_if != 0) {
    ForEachItem(params.count, [&](Index item) { ValuesItem<T, Staged>(params, item); });
  }
}

}  // namespace plait::cuda::kernel

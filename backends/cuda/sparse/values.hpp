/// Brings matrices into the form that a library takes, and its results back.
#pragma once

#include "backends/cuda/kernels/sparse_values.hpp"
#include "backends/cuda/sparse/index.hpp"

namespace plait::cuda {

/// What cuSPARSE is given for this type: f32 or f64.
DataType WideTypeOf(DataType type);

/// cuSPARSE must be told the number of entries, and the host does not know how many are duplicates. So those
/// become zeros in a square of further rows, whose results are dropped. This is the square's side.
int64_t SpareSideFor(const OrderedMatrix& matrix);

/// Fills in the addresses.
CompactMatrix TakeCompact(CompactMatrix sizes, bool has_offsets, ScratchParts& scratch);

class SparseStager {
 public:
  /// For a node's values, and a library that computes in `staged`.
  SparseStager(const Offer& offer, DataType staged);

  /// Returns the elements of `x`, followed by zeros up to the size of `room`. That is used unless `x` will
  /// do.
  void* Stage(const PlannedTensor& x, const PlannedTensor& room, Stream& stream) const;
  void Clear(const PlannedTensor& staged, Stream& stream) const;

  // The rest are for a matrix that has been put in order by row and column.

  /// The spare square begins in `spare_column`, below the matrix. `pattern_only` gives values of 0.
  void Compact(const OrderedMatrix& matrix, const CompactMatrix& compact, int64_t spare_column,
               bool pattern_only, const SparseIndexer& indexer, Stream& stream) const;
  /// The staged type must be the node's own.
  void ToDense(const OrderedMatrix& matrix, const PlannedTensor& y, Stream& stream) const;
  /// Notes whether the other factor is not finite, if the matrix may have duplicates or `always`.
  void Inspect(const OrderedMatrix& matrix, const PlannedTensor& other, bool always, Stream& stream) const;
  /// y = matrix x, from the first rows of `staged` unless Inspect() has spoken against that.
  void Finish(const OrderedMatrix& matrix, const PlannedTensor& x, const void* staged, const PlannedTensor& y,
              Stream& stream) const;
  /// y = each value times that of its place in `compact`.
  void Scale(const OrderedMatrix& matrix, const CompactMatrix& compact, void* y, Stream& stream) const;

 private:
  KernelOf<kernel::SparseValuesParams> kernel_;
};

}  // namespace plait::cuda

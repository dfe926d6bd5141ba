#include "backends/cuda/sparse/values.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace plait::cuda {
namespace {

using Params = kernel::SparseValuesParams;

}  // namespace

DataType WideTypeOf(DataType type) {
  return type == DataType::kFloat64 ? type : DataType::kFloat32;
}

int64_t SpareSideFor(const OrderedMatrix& matrix) {
  // Never a single row or column, for which cuSPARSE has had wrong results.
  return static_cast<int64_t>(std::sqrt(static_cast<double>(matrix.entries.count))) + 2;
}

CompactMatrix TakeCompact(CompactMatrix sizes, bool has_offsets, ScratchParts& scratch) {
  sizes.values = scratch.Take(sizes.type, {sizes.entries}).data;
  sizes.column_indices = scratch.Take(sizes.index, {sizes.entries}).data;
  sizes.row_indices = scratch.Take(sizes.index, {sizes.entries}).data;
  sizes.offsets = has_offsets ? scratch.Take(sizes.index, {sizes.rows + 1}).data : nullptr;
  return sizes;
}

SparseStager::SparseStager(const Offer& offer, DataType staged)
    : kernel_(offer.Build<Params>(
          {"sparse_values", Format("SparseValues<{}, {}>", NameOf(offer.InputType(0)), NameOf(staged))})) {}

void* SparseStager::Stage(const PlannedTensor& x, const PlannedTensor& room, Stream& stream) const {
  if (x.type == room.type && x.shape.Elements() == room.shape.Elements() && IsAlignedTo(x.data, kAlignment)) {
    return x.data;
  }
  LaunchStep(kernel_,
             {.y = room.data,
              .x = x.data,
              .step = Params::kStage,
              .count = room.shape.Elements(),
              .span = x.shape.Elements()},
             stream);
  return room.data;
}

void SparseStager::Clear(const PlannedTensor& staged, Stream& stream) const {
  LaunchStep(kernel_, {.y = staged.data, .step = Params::kStage, .count = staged.shape.Elements()}, stream);
}

void SparseStager::Compact(const OrderedMatrix& matrix, const CompactMatrix& compact, int64_t spare_column,
                           bool pattern_only, const SparseIndexer& indexer, Stream& stream) const {
  const PlannedTensor rows = PlannedTensor::Dense(compact.index, {compact.entries}, compact.row_indices);
  LaunchStep(kernel_,
             {.y = compact.values,
              .values = pattern_only ? nullptr : matrix.values,
              .step = Params::kCompact,
              .count = compact.entries,
              .entries = matrix.entries,
              .rows = IndicesOf(rows),
              .columns = {compact.column_indices, ElementBytes(compact.index)},
              .spare = {matrix.stored.rows, spare_column, SpareSideFor(matrix)}},
             stream);
  if (compact.offsets != nullptr) {
    indexer.FindOffsets(rows, PlannedTensor::Dense(compact.index, {compact.rows + 1}, compact.offsets),
                        stream);
  }
}

void SparseStager::ToDense(const OrderedMatrix& matrix, const PlannedTensor& y, Stream& stream) const {
  Clear(y, stream);
  LaunchStep(kernel_,
             {.y = y.data,
              .values = matrix.values,
              .step = Params::kScatter,
              .count = matrix.entries.count,
              .span = matrix.stored.columns,
              .entries = matrix.entries},
             stream);
}

void SparseStager::Inspect(const OrderedMatrix& matrix, const PlannedTensor& other, bool always,
                           Stream& stream) const {
  LaunchStep(kernel_,
             {.y = matrix.entries.findings,
              .x = other.data,
              .step = Params::kInspect,
              .count = other.shape.Elements(),
              .only_if = always ? nullptr : FindingOf(matrix.entries, &kernel::Findings::may_repeat),
              .entries = matrix.entries},
             stream);
}

void SparseStager::Finish(const OrderedMatrix& matrix, const PlannedTensor& x, const void* staged,
                          const PlannedTensor& y, Stream& stream) const {
  LaunchStep(kernel_,
             {.y = y.data,
              .x = IndicesOf(x).data,
              .staged = staged,
              .values = matrix.values,
              .step = Params::kFinish,
              .count = y.shape.Elements(),
              .span = y.shape.Elements() / matrix.stored.rows,
              .entries = matrix.entries},
             stream);
}

void SparseStager::Scale(const OrderedMatrix& matrix, const CompactMatrix& compact, void* y,
                         Stream& stream) const {
  LaunchStep(kernel_,
             {.y = y,
              .staged = compact.values,
              .values = matrix.values,
              .step = Params::kScale,
              .count = matrix.entries.count,
              .entries = matrix.entries},
             stream);
}

}  // namespace plait::cuda

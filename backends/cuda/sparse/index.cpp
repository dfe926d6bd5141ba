#include "backends/cuda/sparse/index.hpp"

#include <algorithm>
#include <utility>

namespace plait::cuda {
namespace {

using Params = kernel::SparseIndexParams;
using kernel::StoredMatrix;

static_assert(StoredMatrix::kCoo == static_cast<int>(SparseFormat::kCoo) &&
              StoredMatrix::kCsc == static_cast<int>(SparseFormat::kCsc) &&
              StoredMatrix::kTwoOfFour == static_cast<int>(SparseFormat::kTwoOfFour));

StoredMatrix StoredOf(const SparseParts& parts) {
  const bool has_blocks = parts.format == SparseFormat::kBsr;
  return {.format = static_cast<StoredMatrix::Format>(parts.format),
          .rows = parts.rows,
          .columns = parts.columns,
          .height = has_blocks ? parts.values.shape[1] : 1,
          .width = has_blocks ? parts.values.shape[2] : 1,
          .inner = IndicesOf(parts.inner),
          .outer = IndicesOf(parts.outer),
          .lines = parts.outer.shape[0] - 1};
}

/// A sound 2:4 matrix is in order by rows, and has no duplicates.
bool MayBeOutOfOrder(const OrderedMatrix& matrix) {
  return matrix.order != EntryOrder::kStored &&
         (matrix.stored.format != StoredMatrix::kTwoOfFour || matrix.order == EntryOrder::kByColumn);
}

}  // namespace

DataType IndexTypeFor(int64_t most) {
  return most < INT32_MAX ? DataType::kInt32 : DataType::kInt64;
}

kernel::Indices IndicesOf(const PlannedTensor& tensor) {
  return {tensor.shape.Elements() > 0 ? tensor.data : nullptr, ElementBytes(tensor.type)};
}

bool IsSparseFloat(DataType type) {
  return IsSingleOrHalf(type) || type == DataType::kFloat64;
}

kernel::PrefixSums TakePrefixSums(DataType type, int64_t count, ScratchParts& scratch) {
  // The last level has a total too.
  int64_t numbers = count + 1;
  for (int64_t level = count; level > kernel::kSumRun;) {
    level = DivideUp<int64_t>(level, kernel::kSumRun);
    numbers += level;
  }
  return {IndicesOf(scratch.Take(type, {numbers})), count};
}

const kernel::Index* FindingOf(const kernel::Entries& entries, kernel::Index kernel::Findings::*finding) {
  return &(entries.findings->*finding);
}

OrderedMatrix::OrderedMatrix(const SparseParts& parts, EntryOrder its_order, ScratchParts& scratch)
    : order(its_order),
      stored(StoredOf(parts)),
      type(parts.values.type),
      values(IndicesOf(parts.values).data) {
  const int64_t count = parts.values.shape.Elements();
  const DataType index = IndexTypeFor(std::max({parts.rows, parts.columns, count}));
  const auto take = [&] { return IndicesOf(scratch.Take(index, {count})); };
  entries.findings = scratch.Take(DataType::kUInt8, {sizeof(kernel::Findings)}).As<kernel::Findings>();
  entries.count = count;
  entries.major = take();
  entries.minor = take();
  entries.listed = take();
  if (MayBeOutOfOrder(*this)) {
    entries.sorted = take();
    between_rounds = take();
    if (order == EntryOrder::kByRowAndColumn) {
      entries.distinct = TakePrefixSums(index, count + 1, scratch);
    }
  }
}

SparseIndexer::SparseIndexer(const Offer& offer)
    : kernel_(offer.Build<Params>({"sparse_index", "SparseIndex"})) {}

void SparseIndexer::Order(const OrderedMatrix& matrix, Stream& stream) const {
  const kernel::Entries& entries = matrix.entries;
  Params params{.y = {entries.findings},
                .matrix = matrix.stored,
                .entries = entries,
                .is_by_column = matrix.order == EntryOrder::kByColumn,
                .keeps_stored_order = !MayBeOutOfOrder(matrix),
                .orders_minor = matrix.order == EntryOrder::kByRowAndColumn,
                .faults = stream.Faults()};
  const auto launch = [&](Params::Step step, int64_t count) {
    params.step = step;
    params.count = count;
    LaunchStep(kernel_, params, stream);
  };
  launch(Params::kReset, 1);
  if (matrix.stored.format != StoredMatrix::kCoo && matrix.stored.format != StoredMatrix::kTwoOfFour) {
    launch(Params::kCheckOffsets, matrix.stored.lines + 2);
  }
  launch(Params::kList, entries.count);
  launch(Params::kSurvey, MayBeOutOfOrder(matrix) ? std::max<int64_t>(entries.count, 1) : 1);
  if (MayBeOutOfOrder(matrix)) {
    Sort(matrix, params, stream);
  }
  if (entries.distinct.count > 0) {
    params.y = entries.distinct.levels;
    params.only_if = FindingOf(entries, &kernel::Findings::may_repeat);
    launch(Params::kMarkDistinct, entries.distinct.count);
    Sum(entries.distinct, stream, params.only_if);
  }
}

void SparseIndexer::Sort(const OrderedMatrix& matrix, Params params, Stream& stream) const {
  const kernel::Entries& entries = matrix.entries;
  params.step = Params::kMerge;
  params.count = entries.count;
  params.only_if = FindingOf(entries, &kernel::Findings::needs_sort);
  params.y = entries.listed;
  int rounds = 0;
  for (int64_t span = 1; span < entries.count; span *= kernel::kMergeWays) {
    ++rounds;
  }
  for (params.span = 1; rounds-- > 0; params.span *= kernel::kMergeWays) {
    params.x = std::exchange(params.y, rounds % 2 == 0 ? entries.sorted : matrix.between_rounds);
    LaunchStep(kernel_, params, stream);
  }
}

void SparseIndexer::Permute(const OrderedMatrix& matrix, const PlannedTensor& values,
                            const PlannedTensor& major, const PlannedTensor& minor, Stream& stream) const {
  LaunchStep(kernel_,
             {.y = IndicesOf(values),
              .x = {const_cast<void*>(matrix.values)},
              .major_by_rank = IndicesOf(major),
              .minor_by_rank = IndicesOf(minor),
              .step = Params::kPermute,
              .count = matrix.entries.count,
              .entries = matrix.entries},
             stream);
}

void SparseIndexer::FindOffsets(const PlannedTensor& lines, const PlannedTensor& offsets,
                                Stream& stream) const {
  LaunchStep(kernel_,
             {.y = IndicesOf(offsets),
              .x = IndicesOf(lines),
              .step = Params::kOffsets,
              .count = offsets.shape[0],
              .span = lines.shape[0]},
             stream);
}

void SparseIndexer::Sum(const kernel::PrefixSums& sums, Stream& stream, const kernel::Index* only_if) const {
  Params params{.y = sums.levels, .step = Params::kSum, .count = sums.count, .only_if = only_if};
  LaunchStep(kernel_, params, stream);
  while (params.count > kernel::kSumRun) {
    params.span += params.count;
    params.count = DivideUp(params.count, kernel::kSumRun);
    LaunchStep(kernel_, params, stream);
  }
}

}  // namespace plait::cuda

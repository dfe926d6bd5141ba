/// The first step of every sparse operator: checking a matrix and putting its entries in order, on the
/// device.
#pragma once

#include "backends/cuda/kernels/sparse_index.hpp"
#include "backends/cuda/scratch_parts.hpp"
#include "core/sparse_parts.hpp"

namespace plait::cuda {

/// Those that keep entries of one row or column together are stable.
enum class EntryOrder { kStored, kByRow, kByColumn, kByRowAndColumn };

/// The narrower of i32 and i64 that counts this far.
DataType IndexTypeFor(int64_t most);
kernel::Indices IndicesOf(const PlannedTensor& tensor);
/// f32, f64, f16 or bf16.
bool IsSparseFloat(DataType type);

/// For a kernel whose parameters have a `count` of items. Many steps return at once, so their grids are
/// small.
template <class Params>
void LaunchStep(const KernelOf<Params>& kernel, const Params& params, Stream& stream) {
  constexpr int64_t kMostThreads = 1 << 19;
  if (params.count > 0) {
    stream.LaunchOver(kernel, std::min<int64_t>(params.count, kMostThreads), params);
  }
}

/// A matrix, with room for its entries in one order.
struct OrderedMatrix {
  OrderedMatrix(const SparseParts& parts, EntryOrder its_order, ScratchParts& scratch);

  EntryOrder order;
  kernel::StoredMatrix stored;
  DataType type;
  const void* values;
  kernel::Entries entries{};
  kernel::Indices between_rounds{};
};

/// Room for the sums of `count` numbers, which go into the first level.
kernel::PrefixSums TakePrefixSums(DataType type, int64_t count, ScratchParts& scratch);

/// The address on the device of one of the findings.
const kernel::Index* FindingOf(const kernel::Entries& entries, kernel::Index kernel::Findings::*finding);

class SparseIndexer {
 public:
  explicit SparseIndexer(const Offer& offer);

  /// Fills `matrix.entries`, or reports the first fault. Entries that are in order already are not sorted.
  void Order(const OrderedMatrix& matrix, Stream& stream) const;
  /// Writes the entries in that order.
  void Permute(const OrderedMatrix& matrix, const PlannedTensor& values, const PlannedTensor& major,
               const PlannedTensor& minor, Stream& stream) const;
  /// From the ascending line of each entry.
  void FindOffsets(const PlannedTensor& lines, const PlannedTensor& offsets, Stream& stream) const;
  void Sum(const kernel::PrefixSums& sums, Stream& stream, const kernel::Index* only_if = nullptr) const;

 private:
  void Sort(const OrderedMatrix& matrix, kernel::SparseIndexParams params, Stream& stream) const;

  KernelOf<kernel::SparseIndexParams> kernel_;
};

}  // namespace plait::cuda

/// What the workloads on sparse matrices share: checks, and tasks with about as many entries each.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

#include "backends/cpu/kernels/sparse_table.hpp"
#include "backends/cpu/workload.hpp"
#include "graph/ops/sparse.hpp"

namespace plait::cpu {

// Each is offered only its own operators, with values of f32 or f64.
std::unique_ptr<IWorkload> CreateSparseProduct(const Offer& offer);
std::unique_ptr<IWorkload> CreateSddmm(const Offer& offer);
std::unique_ptr<IWorkload> CreateSparseConvert(const Offer& offer);
std::unique_ptr<IWorkload> CreateSparseToDense(const Offer& offer);
std::unique_ptr<IWorkload> CreateSpGemm(const Offer& offer);

class SparseWorkload : public Workload {
 public:
  SparseWorkload(const Offer& offer, std::string_view family, SparseFormat format);

 protected:
  const SparseKernels& Sparse() const { return *Table().sparse; }
  const TypedSparseKernels& Typed() const { return typed_; }
  SparseParts MatrixOf(const WorkingMemDescriptor& tensors, size_t first = 0) const {
    return SparseParts::Of(format_, tensors, first);
  }

  /// Whether they rise from 0 to `entries`.
  bool AreOffsets(const PlannedTensor& offsets, int64_t entries, const RunContext& context) const;
  /// CheckEntries(), at the speed of memory.
  void Check(const SparseParts& matrix, const RunContext& context) const;

 private:
  bool AreBelow(const PlannedTensor& indices, int64_t limit, const RunContext& context) const;

  SparseFormat format_;
  const TypedSparseKernels& typed_;
};

/// For a matrix in which a kernel has seen a fault.
[[noreturn]] void FailEntries(const SparseParts& matrix);

inline bool AreWithin(IndexBounds bounds, IndexRange range) {
  return bounds.least >= range.begin && bounds.greatest < range.end;
}

inline Indices IndicesOf(const PlannedTensor& tensor) {
  return {tensor.data, tensor.type == DataType::kInt64};
}

inline int64_t IndexAt(const PlannedTensor& indices, int64_t position) {
  return indices.type == DataType::kInt64 ? indices.As<const int64_t>()[position]
                                          : indices.As<const int32_t>()[position];
}

/// The first line whose offset, with `line_weight` added for each line before it, is at least `target`. Even
/// among broken offsets, a larger target never finds an earlier line.
int64_t FindLine(const PlannedTensor& offsets, int64_t target, int64_t line_weight = 0);

/// ForEachShare() with a `body(range, worker)` that may fail. Returns whether none did.
template <class Body>
bool AllShares(const RunContext& context, int64_t items, int64_t item_cost, const Body& body) {
  std::atomic<bool> is_valid = true;
  ForEachShare(context, items, item_cost, [&](int64_t begin, int64_t end, size_t worker) {
    if (!body(IndexRange{begin, end}, worker)) {
      is_valid.store(false, std::memory_order_relaxed);
    }
  });
  return is_valid;
}

/// The same for whole lines, of which each share has about as many entries, with a line counted as one.
template <class Body>
bool AllLines(const RunContext& context, const PlannedTensor& offsets, int64_t entries, int64_t entry_cost,
              const Body& body) {
  const int64_t lines = offsets.shape[0] - 1;
  const int64_t total = entries + lines;
  // In a large matrix each search misses the caches, so there the shares are larger.
  const int64_t grain = std::clamp<int64_t>(total >> 20, 1, 8);
  const auto line_at = [&](int64_t item) {
    return item == 0 ? 0 : item * grain >= total ? lines : FindLine(offsets, item * grain, 1);
  };
  return AllShares(context, DivideUp(total, grain), entry_cost, [&](IndexRange share, size_t worker) {
    const IndexRange own{line_at(share.begin), line_at(share.end)};
    return own.begin == own.end || body(own, worker);
  });
}

}  // namespace plait::cpu

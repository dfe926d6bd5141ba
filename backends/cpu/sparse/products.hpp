/// What the products of a sparse matrix and a dense operand share.
#pragma once

#include "backends/cpu/sparse/sparse.hpp"

namespace plait::cpu {

inline int64_t WidthOf(const WorkingMemDescriptor& tensors) {
  const Shape& shape = tensors.Output().shape;
  return shape.Rank() > 1 ? shape[1] : 1;
}

inline SparseProduct ProductOf(const SparseParts& a, const WorkingMemDescriptor& tensors) {
  const bool has_blocks = a.format == SparseFormat::kBsr;
  return {.values = a.values.data,
          .inner = IndicesOf(a.inner),
          .outer = IndicesOf(a.outer),
          .entries = a.values.shape[0],
          .rows = a.rows,
          .columns = a.columns,
          .block_height = has_blocks ? a.values.shape[1] : 1,
          .block_width = has_blocks ? a.values.shape[2] : 1,
          .b = tensors.Input(kDenseOperand).data,
          .y = tensors.Output().data,
          .width = WidthOf(tensors)};
}

/// About how many products take as long as one element does in other workloads.
inline constexpr int64_t kProductsPerCost = 16;

/// For COO and CSC.
std::unique_ptr<IWorkload> CreateScatteredProduct(const Offer& offer);

}  // namespace plait::cpu

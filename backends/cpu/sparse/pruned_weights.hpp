/// Packs the weights that are not zero, as kernels/pruned_table.hpp lays them out.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/pruned_table.hpp"
#include "backends/cpu/workload.hpp"
#include "graph/ops/pruned.hpp"

namespace plait::cpu {

/// Those for the weights' type.
const PrunedKernels& PrunedKernelsOf(const Kernels& kernels, const WeightMatrix& weights);

/// What packing gives, without the weights themselves.
struct PrunedSize {
  int64_t block_depth = 0;
  int64_t groups = 0;
  int64_t steps = 0;
  size_t bytes = 0;
};

/// Packed weights, which the network owns.
class PrunedWeights {
 public:
  PrunedWeights(const Offer& offer, const WeightMatrix& weights);

  const PrunedSize& Size() const { return size_; }
  int64_t Strips() const { return DivideUp(columns_, kStripColumns); }
  /// Sets the weights, the columns and their sums.
  PrunedStrip Strip(int64_t index) const;

 private:
  int64_t columns_;
  PrunedSize size_;
  /// The offset of each strip as int64_t; for bytes, the sum of each column as int32_t; the strips.
  const std::byte* packed_;
};

}  // namespace plait::cpu

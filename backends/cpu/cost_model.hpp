/// How long a product with constant weights takes, dense or pruned: counts of what its kernel does, each with
/// a price that bench/fit_prices.cpp has fitted to measurements.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "backends/cpu/workload.hpp"

namespace plait::cpu {

struct ProductWork {
  bool has_bytes;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  std::optional<double> density;  ///< For a pruned product.
  size_t weight_bytes;            ///< Of the whole network, dense.
};

using CostTerms = std::array<double, 14>;

CostTerms CountWork(const Kernels& kernels, const ProductWork& work);

/// In about the time of sixteen multiply-adds of a dense product.
double CostOf(const Kernels& kernels, const ProductWork& work);

/// Nothing for any other node than such a product.
std::optional<double> EstimateCost(const Kernels& kernels, const NodeInfo& node, size_t weight_bytes);

}  // namespace plait::cpu

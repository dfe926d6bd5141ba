/// Packs the weights of WeightOnlyMatMul and WeightOnlyConv, which keep their 4 or 8 bits.
#pragma once

#include <optional>

#include "backends/cpu/kernels/weight_only_table.hpp"
#include "backends/cpu/workload.hpp"

namespace plait::cpu {

/// Nothing if the weights, their scale or their zero point are not constant, or if the weights are empty.
std::optional<QuantizedPanels> PackQuantized(const Offer& offer);

/// Whether PackQuantized() takes in this input.
bool IsQuantizedInput(size_t input);

}  // namespace plait::cpu

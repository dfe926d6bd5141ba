#pragma once

#include "backends/cpu/workload.hpp"

namespace plait::cpu {

/// For a node with `or_plain`: `pruned` or the plain product, whichever is expected to be faster for each
/// shape.
std::unique_ptr<IWorkload> WithPlainProduct(const Offer& offer, std::unique_ptr<IWorkload> pruned);

}  // namespace plait::cpu

#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"
#include "passes/passes.hpp"

namespace plait {

/// The outputs of an inferred node as constants. Nothing if they are not known at load, if they would be much
/// larger than its inputs, or if computing them fails, which is left for a run to report.
std::optional<std::vector<GraphValue>> ComputeConstants(const Graph& graph, const GraphNode& node,
                                                        const PassContext& context);

}  // namespace plait

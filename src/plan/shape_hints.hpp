/// What the types at load tell of a node's plans, whatever the shapes will be.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace plait {

/// Whether a value that follows from shapes may be a shape itself, rather than a mask or a table.
bool MayBeSmall(const ValueType& type);
bool IsSurelySmall(const ValueType& type);

/// Whether a view may be dense for the largest shapes, and not for smaller ones.
bool MayLeaveGaps(const Graph& graph, const GraphNode& node);
/// For each input, whether it may have the output's shape for the largest shapes, and be broadcast for
/// smaller ones.
std::vector<bool> InputsThatMayStretch(const Graph& graph, const GraphNode& node);

}  // namespace plait

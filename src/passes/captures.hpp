#pragma once

#include <algorithm>

#include "graph/graph.hpp"

namespace plait {

/// Removes from an If or a Loop each capture for which `should_remove(outer value, position among the nested
/// graphs' inputs)` holds.
template <class ShouldRemove>
void RemoveCaptures(GraphNode& node, const ShouldRemove& should_remove) {
  for (size_t position = node.IsLoop() ? node.outputs.size() : 0; position + 1 < node.inputs.size();
       ++position) {
    if (should_remove(node.inputs[position + 1], position)) {
      node.inputs[position + 1] = kNoValue;
      std::ranges::for_each(node.bodies, [&](Graph& body) { body.inputs[position] = kNoValue; });
    }
  }
  std::erase(node.inputs, kNoValue);
  std::ranges::for_each(node.bodies, [](Graph& body) { std::erase(body.inputs, kNoValue); });
}

}  // namespace plait

#include <algorithm>
#include <utility>

#include "passes/captures.hpp"
#include "passes/passes.hpp"

namespace plait {
namespace {

using Marks = std::vector<bool>;

void Mark(Marks& used, const std::vector<ValueId>& ids) {
  for (const ValueId id : ids) {
    if (id != kNoValue) {
      used[id] = true;
    }
  }
}

Marks RemoveDeadNodes(Graph& graph);

void TrimControlFlow(GraphNode& node, const Marks& used) {
  if (!node.IsLoop()) {
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      if (!used[node.outputs[output]]) {
        node.outputs[output] = kNoValue;
        std::ranges::for_each(node.bodies, [&](Graph& body) { body.outputs[output] = kNoValue; });
      }
    }
    std::erase(node.outputs, kNoValue);
    std::ranges::for_each(node.bodies, [](Graph& body) { std::erase(body.outputs, kNoValue); });
  }
  Marks input_used(node.inputs.size() - 1);
  for (Graph& body : node.bodies) {
    const Marks inner = RemoveDeadNodes(body);
    for (size_t position = 0; position < input_used.size(); ++position) {
      input_used[position] = input_used[position] || inner[body.inputs[position]];
    }
  }
  RemoveCaptures(node, [&](ValueId /*outer*/, size_t position) { return !input_used[position]; });
}

/// Returns which values are used.
Marks RemoveDeadNodes(Graph& graph) {
  Marks used(graph.values.size());
  Mark(used, graph.outputs);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return used[id]; })) {
      node->op = nullptr;
      continue;
    }
    if (node->op->Is(kControlFlow)) {
      TrimControlFlow(*node, used);
    }
    Mark(used, node->inputs);
  }
  std::erase_if(graph.nodes, [](const GraphNode& node) { return node.op == nullptr; });
  return used;
}

/// Numbers the values in order of first mention, which drops the rest and frees their weights.
void Renumber(Graph& graph) {
  std::vector<GraphValue> old_values = std::exchange(graph.values, {});
  std::vector<ValueId> new_ids(old_values.size(), kNoValue);
  const auto renumber = [&](ValueId& id) {
    if (id != kNoValue) {
      new_ids[id] = new_ids[id] != kNoValue ? new_ids[id] : graph.AddValue(std::move(old_values[id]));
      id = new_ids[id];
    }
  };
  std::ranges::for_each(graph.inputs, renumber);
  for (GraphNode& node : graph.nodes) {
    std::ranges::for_each(node.inputs, renumber);
    std::ranges::for_each(node.outputs, renumber);
    std::ranges::for_each(node.bodies, Renumber);
  }
  std::ranges::for_each(graph.outputs, renumber);
}

}  // namespace

void RemoveDeadCode(Graph& graph, const PassContext& /*context*/) {
  RemoveDeadNodes(graph);
  Renumber(graph);
}

}  // namespace plait

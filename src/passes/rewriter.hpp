#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "passes/passes.hpp"

namespace plait {

/// Builds a graph's list of nodes anew, in order, so that a pass sees each node after all that it made of the
/// earlier ones, and takes linear time. What is replaced stays behind, unused, for RemoveDeadCode.
class Rewriter {
 public:
  using Pass = std::function<void(Graph& graph, const PassContext& context)>;

  /// `pass` is what to run on nested graphs.
  Rewriter(Graph& graph, const PassContext& context, Pass pass);

  /// Keeps each node, and then shows a copy of it to `visit` unless it is ill-formed.
  template <class Visit>
  void ForEachNode(const Visit& visit) {
    for (GraphNode& node : TakeNodes()) {
      const GraphNode& kept = Keep(std::move(node));
      if (!kept.is_ill_formed && kept.bodies.empty()) {
        visit(GraphNode(kept));
      }
    }
    Finish();
  }

  // The parts of ForEachNode(), for a pass that needs more.
  std::vector<GraphNode> TakeNodes() { return std::exchange(graph_.nodes, {}); }
  /// Appends the node with its inputs' replacements, runs the pass on its nested graphs and infers its types.
  const GraphNode& Keep(GraphNode node);
  void Finish();

  /// Appends a node with one output. If its inputs are constants, the result is a constant.
  ValueId Emit(std::string_view op, std::vector<ValueId> inputs, const Attributes& attributes = {},
               std::string name = {});
  /// Appends a copy of a node with new outputs, and returns them.
  std::vector<ValueId> EmitAgain(GraphNode node);
  ValueId Ints(const std::vector<int64_t>& elements) { return graph_.AddInts(elements); }
  /// Later users of `old` get `replacement`.
  void Replace(ValueId old, ValueId replacement);
  ValueId Current(ValueId id) const;
  /// Adds one use of each value, for nodes that come from another graph.
  void Retain(const std::vector<ValueId>& ids) { CountUses(ids); }
  /// Takes back one use of each value, for the inputs of nodes that a replacement has left dead.
  void Release(const std::vector<ValueId>& ids) { CountUses(ids, -1); }

  /// The node's outputs as new constants, or nothing if they are not known or are too large to be worth it.
  std::optional<std::vector<ValueId>> Fold(const GraphNode& node);

  /// A view of quantised constants as a Dequantize of that view of the integers, if their parameters allow
  /// it.
  std::optional<ValueId> FoldQuantizedView(GraphNode view);

  // References are valid until the next change.
  const GraphValue& ValueOf(ValueId id) const { return graph_.values[id]; }
  const ValueType& TypeOf(ValueId id) const { return graph_.values[id].type; }
  /// Null for an input, a constant, or the output of an ill-formed node.
  const GraphNode* Producer(ValueId id) const;
  /// How many node inputs and graph outputs name the value. It may count too many, never too few.
  int64_t Uses(ValueId id) const { return id < std::ssize(facts_) ? facts_[id].uses : 0; }

 private:
  struct Facts {
    ValueId replacement = kNoValue;
    int64_t producer = -1;
    int64_t uses = 0;
  };

  Facts& FactsOf(ValueId id);
  void CountUses(const std::vector<ValueId>& ids, int64_t change = 1);

  Graph& graph_;
  const PassContext& context_;
  Pass pass_;
  std::vector<Facts> facts_;
};

}  // namespace plait

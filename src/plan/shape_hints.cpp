#include "plan/shape_hints.hpp"

#include <algorithm>

#include "graph/infer_context.hpp"

namespace plait {
namespace {

/// Whether a slice cuts an inner axis to a length that is not known yet.
bool CutsInnerAxis(const Dims& input, const Dims& output) {
  bool is_inner = false;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (is_inner && !output[axis].IsKnown() && output[axis] != input[axis]) {
      return true;
    }
    is_inner = is_inner || output[axis] != 1;
  }
  return false;
}

bool MayStretch(const ValueType& input, const ValueType& output) {
  const auto stays = [](Dim from, Dim to) { return from.IsKnown() || from == to; };
  return !input.dims || !output.dims ||
         !std::equal(input.dims->rbegin(), input.dims->rend(), output.dims->rbegin(), stays);
}

}  // namespace

bool IsSurelySmall(const ValueType& type) {
  const std::optional<Shape> shape = type.StaticShape();
  return shape && shape->Elements() <= kMaxTrackedElements;
}

bool MayBeSmall(const ValueType& type) {
  return type.StaticShape() ? IsSurelySmall(type) : !type.dims || type.dims->size() <= 1;
}

bool MayLeaveGaps(const Graph& graph, const GraphNode& node) {
  const ValueType& input = graph.values[node.inputs[0]].type;
  const ValueType& output = graph.values[node.outputs[0]].type;
  if (node.op->Is(kTakesPart)) {
    return !input.dims || !output.dims || CutsInnerAxis(*input.dims, *output.dims);
  }
  return node.Is("Expand") && MayStretch(input, output);
}

std::vector<bool> InputsThatMayStretch(const Graph& graph, const GraphNode& node) {
  std::vector<bool> may_stretch(node.inputs.size());
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    may_stretch[input] =
        node.HasInput(input) && node.op->broadcast_inputs.Contains(input) &&
        MayStretch(graph.values[node.inputs[input]].type, graph.values[node.outputs[0]].type);
  }
  return may_stretch;
}

}  // namespace plait

#include <algorithm>

#include "core/element.hpp"
#include "core/strides.hpp"
#include "graph/infer.hpp"
#include "passes/rule.hpp"

namespace plait {
namespace {

enum : Tag { kInput, kTarget };

ValueId TheInput(const Match& match, Rewriter& /*graph*/) {
  return match[kInput];
}

bool KeepsElements(const Match& match) {
  return match.RootType().element == match.Type(kInput).element;
}

bool KeepsShape(const Match& match) {
  return match.RootType().dims && match.RootType() == match.Type(kInput);
}

bool IsWholeSlice(const Match& match) {
  constexpr size_t kSteps = 4;
  const GraphNode slice = match.Root();
  const std::optional<Dims> steps =
      slice.HasInput(kSteps) ? ContentsOf(match.ValueOf(slice.inputs[kSteps])) : Dims();
  return KeepsShape(match) && steps && std::ranges::all_of(*steps, [](Dim step) { return step == 1; });
}

/// Exporters read the batch size and length from a tensor only to give them back to it. Reshape's 0 says the
/// same, and frees the tensor of a user that would keep it from being fused.
std::optional<std::vector<int64_t>> ConstantTarget(const Match& match) {
  const GraphValue& target = match.ValueOf(match[kTarget]);
  const std::optional<Dims>& input = match.Type(kInput).dims;
  if (target.IsConstant() || !target.contents || !input) {
    return std::nullopt;
  }
  const bool allows_zero = match.Root().attributes.Int("allow_zero") != 0;
  std::vector<int64_t> sizes;
  for (const Dim size : *target.contents) {
    const bool is_copy = sizes.size() < input->size() && size == (*input)[sizes.size()];
    if (size.IsKnown() ? size == 0 && allows_zero : !is_copy) {
      return std::nullopt;
    }
    sizes.push_back(size.IsKnown() ? size.Size() : 0);
  }
  return sizes;
}

ValueId ReshapeByConstant(const Match& match, Rewriter& graph) {
  const std::string name = match.Root().name;
  return graph.Emit("Reshape", {match[kInput], graph.Ints(ConstantTarget(match).value())}, {}, name);
}

bool HasOneInput(const Match& match) {
  return match.Root().inputs.size() == 1;
}

/// The place along the axis that a Gather takes, if it is one, and surely there. Shapes are left to the plan.
std::optional<int64_t> OnePlace(const Match& match) {
  const PlannedTensor indices = match.ValueOf(match[kTarget]).AsTensor();
  const ValueType& type = match.Type(kInput);
  if (indices.shape.Rank() != 0 || !type.dims || !IsFloat(type.element)) {
    return std::nullopt;
  }
  const Dim size = (*type.dims)[FromFront(match.Root().attributes.Int("axis"), type.dims->size())];
  const int64_t index = IntAt(indices, 0);
  if (!size.IsKnown() || index < -size.Size() || index >= size.Size()) {
    return std::nullopt;
  }
  return index < 0 ? index + size.Size() : index;
}

ValueId ViewOfPlace(const Match& match, Rewriter& graph) {
  const GraphNode gather = match.Root();
  const int64_t place = OnePlace(match).value();
  const ValueId axis = graph.Ints({gather.attributes.Int("axis")});
  const ValueId slice = graph.Emit(
      "Slice", {match[kInput], graph.Ints({place}), graph.Ints({place + 1}), axis}, {}, gather.name);
  return graph.Emit("Squeeze", {slice, axis}, {}, gather.name);
}

}  // namespace

void Simplify(Graph& graph, const PassContext& context) {
  const Pattern input = AnyValue(kInput);
  const Rule rules[] = {
      {NodeOf("Identity", {input}), nullptr, TheInput},
      {NodeOf("EnsureShape", {input}), KeepsShape, TheInput},
      {NodeOf("Require", {input, AnyConstant(kTarget)}), nullptr, TheInput},
      {NodeOf("Cast", {input}), KeepsElements, TheInput},
      {NodeOf("Slice", {input}), IsWholeSlice, TheInput},
      {NodeOf("Concat", {input}), HasOneInput, TheInput},
      {NodeOf("Gather", {input, AnyConstant(kTarget)}),
       [](const Match& match) { return OnePlace(match).has_value(); }, ViewOfPlace},
      {NodeOf("Reshape", {input}), KeepsShape, TheInput},
      {NodeOf("Reshape", {input, AnyValue(kTarget)}),
       [](const Match& match) { return ConstantTarget(match).has_value(); }, ReshapeByConstant},
  };
  ApplyRules(graph, context, rules);
}

}  // namespace plait

// The losses of classifiers.
#include <array>

#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

/// The loss of the node's targets and weights, in the type of its first input.
Value Loss(Node& node, Value log_probabilities) {
  const Value zero = node.Like(0, log_probabilities);
  const Value targets = node.Cast(node.Input(1), DataType::kInt64);
  const Value is_ignored =
      node.Has("ignore_index")
          ? node.Op("Equal", {targets, node.AsScalar(node.List({node.Int("ignore_index")}))})
          : node.Op("Less", {targets, targets});
  // An ignored target need not be a class.
  const Value classes = NeverFromEnd(node, node.Op("Where", {is_ignored, node.Like(0, targets), targets}));
  const Value indices = AlikeExceptAlong(node, node.Unsqueeze(classes, 1), log_probabilities, 1);
  const Value picked = node.Op("GatherElements", {log_probabilities, indices}, {{"axis", 1}});
  const Value table = node.OptionalInput(2);
  const Value weights = table ? node.Op("Gather", {node.Widen(table), classes}) : node.Like(1, zero);
  const auto unless_ignored = [&](Value x) { return node.Op("Where", {is_ignored, zero, x}); };
  const auto sum = [&](Value x) { return node.AsScalar(node.Op("ReduceSum", {x})); };

  const std::string reduction = node.Choice("reduction", {"mean", "sum", "none"});
  Value loss = unless_ignored(node.Op("Mul", {node.Op("Neg", {node.Squeeze(picked, 1)}), weights}));
  loss = reduction != "none" ? sum(loss) : loss;
  loss = reduction == "mean" ? node.Op("Div", {loss, sum(unless_ignored(weights))}) : loss;
  return node.Cast(loss, node.ElementOf(node.Input(0)));
}

Values NegativeLogLikelihoodLoss(Node& node) {
  return {Loss(node, node.Widen(node.Input(0)))};
}

Values SoftmaxCrossEntropyLoss(Node& node) {
  const Value scores = node.Widen(node.Input(0));
  const Value classes = node.List({1});
  // With the peak taken out first, large scores cost the result no digits.
  const Value shifted = node.Op("Sub", {scores, node.Op("ReduceMax", {scores, classes})});
  const Value total = node.Op("ReduceSum", {node.Op("Exp", {shifted}), classes});
  const Value log_probabilities = node.Op("Sub", {shifted, node.Op("Log", {total})});
  return {Loss(node, log_probabilities), node.Cast(log_probabilities, node.ElementOf(node.Input(0)))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", NegativeLogLikelihoodLoss},
    {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropyLoss},
});

}  // namespace

Operators LossOperators() {
  return kOperators;
}

}  // namespace plait::onnx

// LSTM in each direction and layout, from the primitive, which runs forwards.
#include <array>
#include <limits>

#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

enum LstmInput : size_t { kX, kW, kR, kBias, kSequenceLengths, kInitialH, kInitialC, kPeepholes };

void CheckLstm(Node& node) {
  constexpr std::array kActivations = {"Sigmoid", "Tanh", "Tanh"};
  const Names activations = node.Strings("activations");
  for (size_t index = 0; index < activations.size(); ++index) {
    if (activations[index] != kActivations[index % kActivations.size()]) {
      Fail(ErrorCode::kUnsupported, "activations {} are not supported", Join(activations, Quote));
    }
  }
  // Sigmoid and Tanh have no parameters.
  node.Ignore("activation_alpha");
  node.Ignore("activation_beta");
  node.Only("input_forget", 0);
  if (node.OptionalInput(kSequenceLengths)) {
    Fail(ErrorCode::kUnsupported, "the input sequence_lens is not supported");
  }
  if (node.OptionalInput(kPeepholes)) {
    Fail(ErrorCode::kUnsupported, "the input P, of peephole weights, is not supported");
  }
  const std::optional<int64_t> hidden = node.SizeOf(node.Input(kR), 2);
  if (const int64_t declared = node.Int("hidden_size", hidden.value_or(0)); hidden && declared != *hidden) {
    Fail(ErrorCode::kMalformedModel, "hidden_size is {}, and the weights have {}", declared, *hidden);
  }
}

Value ReverseSteps(Node& node, Value x) {
  const Value back = node.List({-1});
  return node.Op("Slice", {x, back, node.List({std::numeric_limits<int64_t>::min()}), node.List({0}), back});
}

/// With `layout`, ONNX has the batch first in the sequence and the states. The same swap undoes it.
Value SwapBatch(Node& node, Value x) {
  return x && node.Flag("layout") ? node.Transpose(x, {1, 0, 2}) : x;
}

/// The three outputs of one direction, each with an axis of size 1 for the directions.
Values LstmDirection(Node& node, int64_t index, int64_t directions, bool is_reverse) {
  // The last direction takes all that is left, so that the Squeeze fails if there are too many.
  const auto pick = [&](Value all) {
    if (!all) {
      return all;
    }
    return node.Squeeze(directions == 1 ? all : node.Slice(all, 0, index, index == 0 ? 1 : kToEnd), 0);
  };
  Value bias = pick(node.OptionalInput(kBias));
  if (bias) {
    // ONNX has one bias for W and one for R, which are only ever added.
    bias = node.Squeeze(node.Op("ReduceSum", {node.Reshape(bias, node.List({2, -1})), node.List({0})}), 0);
  }
  const Value x = SwapBatch(node, node.Input(kX));
  const Values results =
      node.MultiOp("Lstm", {is_reverse ? ReverseSteps(node, x) : x, pick(node.Input(kW)),
                            pick(node.Input(kR)), bias, pick(SwapBatch(node, node.OptionalInput(kInitialH))),
                            pick(SwapBatch(node, node.OptionalInput(kInitialC)))});
  return {node.Unsqueeze(is_reverse ? ReverseSteps(node, results[0]) : results[0], 1),
          node.Unsqueeze(results[1], 0), node.Unsqueeze(results[2], 0)};
}

Values Lstm(Node& node) {
  CheckLstm(node);
  const std::string direction = node.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  Values outputs = LstmDirection(node, 0, directions, direction == "reverse");
  if (directions == 2) {
    const Values backwards = LstmDirection(node, 1, directions, true);
    for (size_t index = 0; index < outputs.size(); ++index) {
      outputs[index] = node.Concat({outputs[index], backwards[index]}, index == 0 ? 1 : 0);
    }
  }
  return {node.Flag("layout") ? node.Transpose(outputs[0], {2, 0, 1, 3}) : outputs[0],
          SwapBatch(node, outputs[1]), SwapBatch(node, outputs[2])};
}

constexpr auto kOperators = std::to_array<Operator>({{"LSTM", Lstm}});

}  // namespace

Operators RecurrentOperators() {
  return kOperators;
}

}  // namespace plait::onnx

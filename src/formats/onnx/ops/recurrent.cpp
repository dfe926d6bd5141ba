// RNN, GRU and LSTM in each direction and layout, from the primitives, which run one way.
#include "graph/ops/recurrent.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

// The primitives have their inputs in ONNX's order.
using enum recurrent::Input;

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// An activation, with the defaults of the parameters that it has.
struct FunctionDef {
  std::string_view name;
  std::optional<double> alpha;
  std::optional<double> beta;
};

constexpr FunctionDef kFunctions[] = {{"Sigmoid"},
                                      {"Tanh"},
                                      {"Relu"},
                                      {"LeakyRelu", 0.01F},
                                      {"HardSigmoid", 0.2F, 0.5},
                                      {"Affine", 1, 0},
                                      {"ThresholdedRelu", 1},
                                      {"ScaledTanh", 1, 1},
                                      {"Elu", 1},
                                      {"Softsign"},
                                      {"Softplus"}};

/// Exporters differ in the case of these names.
const FunctionDef& FindFunction(std::string_view name) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  for (const FunctionDef& function : kFunctions) {
    if (std::ranges::equal(function.name, name, {}, lower, lower)) {
      return function;
    }
  }
  Fail(ErrorCode::kUnsupported, "the activation {} is not supported", Quote(name));
}

/// Hands out a node's activations in order. Only those that have a parameter use one up.
class Activations {
 public:
  explicit Activations(Node& node)
      : names_(node.Strings("activations")),
        alphas_{node.Floats("activation_alpha")},
        betas_{node.Floats("activation_beta")} {}

  void SetNext(const std::string& role, Attributes& attributes) {
    if (names_.empty()) {
      return;
    }
    if (next_ == names_.size()) {
      Fail(kMalformed, "it needs more than {} activations", names_.size());
    }
    const FunctionDef& function = FindFunction(names_[next_++]);
    attributes.Set(role, std::string(function.name));
    attributes.Set(role + "_alpha", alphas_.Take(function.alpha));
    attributes.Set(role + "_beta", betas_.Take(function.beta));
  }

 private:
  struct Parameters {
    std::vector<float> values;
    size_t next = 0;

    double Take(std::optional<double> fallback) {
      return fallback && next < values.size() ? values[next++] : fallback.value_or(0);
    }
  };

  Names names_;
  size_t next_ = 0;
  Parameters alphas_;
  Parameters betas_;
};

/// With `layout`, ONNX has the batch first in the sequence and the states. The same swap undoes it.
Value SwapBatch(Node& node, Value x) {
  return x && node.Flag("layout") ? node.Transpose(x, {1, 0, 2}) : x;
}

/// One direction's share of the inputs.
struct Direction {
  Node& node;
  int64_t index;
  int64_t count;

  /// The last direction takes all that is left, so that the Squeeze fails if there are too many.
  Value Of(Value all) const {
    if (!all) {
      return all;
    }
    return node.Squeeze(count == 1 ? all : node.Slice(all, 0, index, index == 0 ? 1 : kToEnd), 0);
  }
  Value Weights(size_t input) const { return Of(node.OptionalInput(input)); }
  Value State(size_t input) const { return Of(SwapBatch(node, node.OptionalInput(input))); }
};

/// ONNX has one bias for W and then one for R, which are mostly just added.
Value AddHalves(Node& node, Value bias) {
  if (!bias) {
    return bias;
  }
  return node.Squeeze(node.Op("ReduceSum", {node.Reshape(bias, node.List({2, -1})), node.List({0})}), 0);
}

Values SharedInputs(const Direction& direction, Value bias) {
  Node& node = direction.node;
  return {SwapBatch(node, node.Input(kX)), direction.Of(node.Input(kW)), direction.Of(node.Input(kR)),
          AddHalves(node, bias),           node.OptionalInput(kLengths), direction.State(kFirstH)};
}

Values RnnInputs(const Direction& direction) {
  return SharedInputs(direction, direction.Weights(kBias));
}

/// The last sixth of the bias, R's for the new gate, may be reset, so it stays apart.
Values GruInputs(const Direction& direction) {
  Node& node = direction.node;
  const Value bias = direction.Weights(kBias);
  if (!bias) {
    return SharedInputs(direction, bias);
  }
  constexpr int64_t kParts = 2 * recurrent::kGruGates;
  const Value parts = node.Reshape(bias, node.List({kParts, -1}));
  const Value last = node.Slice(parts, 0, kParts - 1, kParts);
  const Value zeros = node.Op("Expand", {node.Like(0, bias), node.Op("Shape", {last})});
  Values inputs = SharedInputs(direction, node.Concat({node.Slice(parts, 0, 0, kParts - 1), zeros}));
  inputs.push_back(node.Squeeze(last, 0));
  return inputs;
}

Values LstmInputs(const Direction& direction) {
  Values inputs = RnnInputs(direction);
  inputs.push_back(direction.State(kFirstC));
  inputs.push_back(direction.Weights(kPeepholes));
  return inputs;
}

struct Cell {
  std::string_view op;
  Values (*inputs)(const Direction& direction);
  std::vector<std::string> roles;  ///< Of the activations, in ONNX's order.
  Attributes attributes;
};

void CheckHiddenSize(Node& node) {
  const std::optional<int64_t> hidden = node.SizeOf(node.Input(kR), 2);
  if (const int64_t declared = node.Int("hidden_size", hidden.value_or(0)); hidden && declared != *hidden) {
    Fail(kMalformed, "hidden_size is {}, and the weights have {}", declared, *hidden);
  }
}

Values Recur(Node& node, Cell cell) {
  CheckHiddenSize(node);
  if (node.Has("clip")) {
    cell.attributes.Set("clip", node.Float("clip"));
  }
  const std::string way = node.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  Activations activations(node);
  Values outputs;
  for (int64_t index = 0; index < directions; ++index) {
    for (const std::string& role : cell.roles) {
      activations.SetNext(role, cell.attributes);
    }
    cell.attributes.Set("reverse", int64_t{index == 1 || way == "reverse"});
    const Values results = node.MultiOp(cell.op, cell.inputs({node, index, directions}), cell.attributes);
    outputs.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t axis = i == recurrent::kEveryH ? 1 : 0;
      const Value result = node.Unsqueeze(results[i], axis);
      outputs[i] = index == 0 ? result : node.Concat({outputs[i], result}, axis);
    }
  }
  outputs[0] = node.Flag("layout") ? node.Transpose(outputs[0], {2, 0, 1, 3}) : outputs[0];
  for (size_t i = 1; i < outputs.size(); ++i) {
    outputs[i] = SwapBatch(node, outputs[i]);
  }
  return outputs;
}

Values Rnn(Node& node) {
  return Recur(node, {"Rnn", RnnInputs, {"candidate"}});
}

Values Gru(Node& node) {
  const Attributes attributes = {{"linear_before_reset", node.Int("linear_before_reset", 0)}};
  return Recur(node, {"Gru", GruInputs, {"gate", "candidate"}, attributes});
}

Values Lstm(Node& node) {
  const Attributes attributes = {{"input_forget", node.Int("input_forget", 0)}};
  return Recur(node, {"Lstm", LstmInputs, {"gate", "candidate", "output"}, attributes});
}

constexpr auto kOperators = std::to_array<Operator>({{"GRU", Gru}, {"LSTM", Lstm}, {"RNN", Rnn}});

}  // namespace

Operators RecurrentOperators() {
  return kOperators;
}

}  // namespace plait::onnx

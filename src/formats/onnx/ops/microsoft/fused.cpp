// Groups of operators that ONNX Runtime has fused. They are spelled out, and the passes fuse them anew.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/fail.hpp"
#include "formats/onnx/ops/attention.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/microsoft/families.hpp"
#include "formats/onnx/ops/quantization.hpp"

namespace plait::onnx {
namespace microsoft {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;
constexpr double kEpsilon = 1e-12F;

Values Gelu(Node& node) {
  return {node.Op("Gelu", {node.Input(0)})};
}

Values BiasGelu(Node& node) {
  return {node.Op("Gelu", {node.Op("Add", {node.Input(0), node.Input(1)})})};
}

Values FastGelu(Node& node) {
  return {node.Op("GeluTanh", {Plus(node, node.Input(0), node.OptionalInput(1))})};
}

Values QuickGelu(Node& node) {
  const Value x = node.Input(0);
  const double alpha = node.Float("alpha", 1.702F);
  if (alpha == 1) {
    return {node.Op("Swish", {x})};
  }
  return {node.Op("Mul", {x, node.Op("Sigmoid", {node.Op("Mul", {x, node.Like(alpha, x)})})})};
}

/// `parameters` are the activation's alpha and beta, as far as it has them.
Value Activate(Node& node, Value x, const std::string& activation, const std::vector<float>& parameters) {
  const size_t count = activation == "Clip" || activation == "HardSigmoid" ? 2
                       : activation == "LeakyRelu"                         ? 1
                                                                           : 0;
  if (parameters.size() < count) {
    Fail(kMalformed, "activation {} needs {} parameters", activation, count);
  }
  Attributes attributes;
  for (size_t index = 0; index < count; ++index) {
    attributes.Set(index == 0 ? "alpha" : "beta", double{parameters[index]});
  }
  return activation.empty() ? x : node.Op(activation, {x}, attributes);
}

Values FusedConv(Node& node) {
  const std::string activation = node.Choice(
      "activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish"});
  const Value sum = Plus(node, AsStandard(node, "Conv").front(), node.OptionalInput(3));
  return {Activate(node, sum, activation, node.Floats("activation_params"))};
}

/// The activations that have no primitive. Each is given `x`, and reads its own parameters.
Value ComposedActivation(Node& node, Value x, std::string_view activation) {
  const auto parameter = [&](std::string_view name) { return node.Like(node.Float(name), x); };
  const Value zero = node.Like(0, x);
  const Value one = node.Like(1, x);
  if (activation == "Softsign") {
    return node.Op("Div", {x, node.Op("Add", {node.Op("Abs", {x}), one})});
  }
  if (activation == "Softplus") {
    const Value tail = node.Op("Exp", {node.Op("Neg", {node.Op("Abs", {x})})});
    return node.Op("Add", {node.Op("Relu", {x}), node.Op("Log", {node.Op("Add", {tail, one})})});
  }
  if (activation == "ThresholdedRelu") {
    return node.Op("Where", {node.Op("Less", {parameter("activation_alpha"), x}), x, zero});
  }
  const Value below = node.Op("Sub", {node.Op("Exp", {node.Op("Min", {x, zero})}), one});
  const Value elu =
      node.Op("Add", {node.Op("Relu", {x}), node.Op("Mul", {below, parameter("activation_alpha")})});
  return activation == "Selu" ? node.Op("Mul", {elu, parameter("activation_gamma")}) : elu;
}

Values FusedGemm(Node& node) {
  const std::string activation =
      node.Choice("activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Selu",
                                 "Softplus", "Softsign", "ThresholdedRelu"});
  const Value y = AsStandard(node, "Gemm").front();
  constexpr std::array kComposed = {"Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"};
  if (std::find(kComposed.begin(), kComposed.end(), activation) != kComposed.end()) {
    return {Narrow(node, ComposedActivation(node, node.Widen(y), activation), node.ElementOf(y))};
  }
  std::vector<float> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (node.Has(name)) {
      parameters.push_back(static_cast<float>(node.Float(name)));
    }
  }
  return {Activate(node, y, activation, parameters)};
}

/// With `batch`, the rows come before the axes of the batch.
Value MatMulOperand(Node& node, size_t input, std::string_view transposed, std::string_view batch) {
  const Value x = node.Input(input);
  const bool is_transposed = node.Int(transposed, 0) != 0;
  const bool has_rows_first = node.Flag(batch);
  if ((!is_transposed && !has_rows_first) || KnownRank(node, x) < 2) {
    return x;
  }
  IntList perm(KnownRank(node, x));
  std::iota(perm.begin(), perm.end(), 0);
  if (has_rows_first) {
    std::rotate(perm.begin(), perm.begin() + 1, perm.end() - 1);
  }
  if (is_transposed) {
    std::swap(perm.back(), perm.end()[-2]);
  }
  return node.Transpose(x, perm);
}

Values FusedMatMul(Node& node) {
  const Value a = MatMulOperand(node, 0, "transA", "transBatchA");
  const Value b = MatMulOperand(node, 1, "transB", "transBatchB");
  const double alpha = node.Float("alpha", 1);
  if (alpha == 1) {
    return {node.Op("MatMul", {a, b})};
  }
  return {
      Narrow(node, Times(node, node.Op("MatMul", {node.Widen(a), node.Widen(b)}), alpha), node.ElementOf(a))};
}

/// In f32 at least, whatever the types of the operands.
Value LayerNorm(Node& node, Value wide, Value gamma, Value beta) {
  const auto parameter = [&](Value value) { return value ? node.Cast(value, node.ElementOf(wide)) : value; };
  return node.Op("LayerNorm", {wide, parameter(gamma), parameter(beta)},
                 {{"epsilon", node.Float("epsilon", kEpsilon)}});
}

/// 1 / √(the mean square + epsilon).
Value InverseRoot(Node& node, Value x, Value axes, double epsilon) {
  const Value square = node.Op("ReduceMean", {node.Op("Mul", {x, x}), axes});
  const Value root =
      node.Op("Sqrt", {node.Op("Add", {square, node.Like(node.Float("epsilon", epsilon), x)})});
  return node.Op("Div", {node.Like(1, x), root});
}

/// The bias comes first, so that it and then the skip can join the product that made the input.
Value SumWithSkip(Node& node, size_t bias_input) {
  const Value bias = node.OptionalInput(bias_input);
  const Value biased = Plus(node, node.Widen(node.Input(0)), bias ? node.Widen(bias) : bias);
  return node.Op("Add", {biased, node.Widen(node.Input(1))});
}

Values SkipLayerNormalization(Node& node) {
  const DataType type = node.ElementOf(node.Input(0));
  const Value sum = SumWithSkip(node, 4);
  const Value axes = node.List({-1});
  const Value mean = node.Op("ReduceMean", {sum, axes});
  const Value inverse = InverseRoot(node, node.Op("Sub", {sum, mean}), axes, kEpsilon);
  return {node.Cast(LayerNorm(node, sum, node.Input(2), node.OptionalInput(3)), type),
          node.Cast(mean, DataType::kFloat32), node.Cast(inverse, DataType::kFloat32), node.Cast(sum, type)};
}

Values SkipSimplifiedLayerNormalization(Node& node) {
  const DataType type = node.ElementOf(node.Input(0));
  const Value sum = SumWithSkip(node, 3);
  const Value inverse = InverseRoot(node, sum, node.List({-1}), kEpsilon);
  const Value y = node.Op("Mul", {node.Op("Mul", {sum, inverse}), node.Widen(node.Input(2))});
  // This normalisation takes the mean to be 0.
  const Value mean = node.Op("Expand", {node.Scalar(0, DataType::kFloat32), node.Op("Shape", {inverse})});
  return {node.Cast(y, type), mean, node.Cast(inverse, DataType::kFloat32), node.Cast(sum, type)};
}

enum EmbedInput : size_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask };

/// `reals(input, values)` converts values that were taken from one of the tables or parameters.
template <class Reals>
Values Embed(Node& node, Value positions, const Reals& reals) {
  const Value ids = node.Input(kIds);
  const auto look_up = [&](size_t table, Value indices) {
    return reals(table, node.Op("Gather", {node.Input(table), NeverFromEnd(node, indices)}));
  };
  Value sum = node.Op("Add", {look_up(kWords, ids),
                              look_up(kPositions, positions ? positions : node.Iota(node.Extent(ids, 1)))});
  if (node.OptionalInput(kSegmentIds) || node.OptionalInput(kSegments)) {
    sum = node.Op("Add", {sum, look_up(kSegments, node.Input(kSegmentIds))});
  }
  Value lengths = node.Op("Expand", {node.Scalar(0, DataType::kInt32), node.Extent(ids, 0)});
  if (const Value mask = node.OptionalInput(kMask)) {
    const Value ones = node.Cast(node.Op("Equal", {mask, node.Like(1, mask)}), DataType::kFloat32);
    lengths = node.Cast(node.Squeeze(node.Op("ReduceSum", {ones, node.List({1})}), 1), DataType::kInt32);
  }
  return {LayerNorm(node, sum, reals(kGamma, node.Input(kGamma)), reals(kBeta, node.Input(kBeta))), lengths,
          sum};
}

Values EmbedLayerNormalization(Node& node) {
  node.Ignore("mask_index_type");  // It tells shape inference whether the second output is there.
  const Values wide =
      Embed(node, node.OptionalInput(kMask + 1), [&](size_t /*input*/, Value x) { return node.Widen(x); });
  const DataType type = node.ElementOf(node.Input(kWords));
  return {node.Cast(wide[0], type), wide[1], node.Cast(wide[2], type)};
}

/// After the mask come the scales of the five tables and parameters, and then their zero points.
Values QEmbedLayerNormalization(Node& node) {
  return Embed(node, {}, [&](size_t input, Value x) {
    constexpr size_t kTables = kMask - kWords;
    const size_t scale = input + kTables + 1;
    Quantized table = ReadQuantized(node, input, scale, scale + kTables);
    table.values = x;
    return Dequantize(node, table);
  });
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BiasGelu", BiasGelu},
    {"EmbedLayerNormalization", EmbedLayerNormalization},
    {"FastGelu", FastGelu},
    {"FusedConv", FusedConv},
    {"FusedGemm", FusedGemm},
    {"FusedMatMul", FusedMatMul},
    {"Gelu", Gelu},
    {"QEmbedLayerNormalization", QEmbedLayerNormalization},
    {"QuickGelu", QuickGelu},
    {"SkipLayerNormalization", SkipLayerNormalization},
    {"SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization},
});

}  // namespace

Operators FusedOperators() {
  return kOperators;
}

}  // namespace microsoft

Values SimplifiedLayerNormalization(Node& node) {
  constexpr double kEpsilon = 1e-5F;
  const Value x = node.Cast(node.Input(0), DataType::kFloat32);
  return {microsoft::AsStandard(node, "RMSNormalization").front(),
          microsoft::InverseRoot(node, x, node.AxesFrom(x, node.Int("axis", -1)), kEpsilon)};
}

}  // namespace plait::onnx

// Arithmetic, comparisons, activations and casts.
#include <array>
#include <limits>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/tensor.hpp"

namespace plait::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value Fold(Node& node, std::string_view op) {
  Value result = node.Input(0);
  for (const Value next : node.Inputs(1)) {
    result = node.Op(op, {result, next});
  }
  return result;
}

Value IsNegative(Node& node, Value x) {
  return node.Op("Less", {x, node.Like(0, x)});
}

Value Exceeds(Node& node, Value x, double bound) {
  return node.Op("Less", {node.Like(bound, x), x});
}

Value Equals(Node& node, Value x, double number) {
  return node.Op("Equal", {x, node.Like(number, x)});
}

Value Times(Node& node, Value x, double factor) {
  return factor == 1 ? x : node.Op("Mul", {x, node.Like(factor, x)});
}

Values Mean(Node& node) {
  const Value sum = Fold(node, "Add");
  return {node.Op("Div", {sum, node.Like(static_cast<double>(node.Inputs().size()), sum)})};
}

Values Mod(Node& node) {
  const Value a = node.Input(0);
  const Value b = node.Input(1);
  if (IsFloat(node.ElementOf(a))) {
    Fail(ErrorCode::kUnsupported, "the remainder of {} is not supported", ToString(node.ElementOf(a)));
  }
  const Value remainder = node.Op("Sub", {a, node.Op("Mul", {node.Op("Div", {a, b}), b})});
  if (node.Flag("fmod")) {
    return {remainder};
  }
  // Div truncates, which gives the sign of the dividend. This form has the sign of the divisor.
  const Value signs_differ = node.Op("Xor", {IsNegative(node, remainder), IsNegative(node, b)});
  const Value wraps = node.Op("And", {signs_differ, node.Op("Not", {Equals(node, remainder, 0)})});
  return {node.Op("Where", {wraps, node.Op("Add", {remainder, b}), remainder})};
}

Values Round(Node& node) {
  const Value x = node.Input(0);
  const Value below = node.Op("Floor", {x});
  const Value fraction = node.Op("Sub", {x, below});
  const Value half = Times(node, below, 0.5);
  const Value is_odd = node.Op("Less", {node.Op("Floor", {half}), half});
  const Value goes_up =
      node.Op("Or", {Exceeds(node, fraction, 0.5), node.Op("And", {Equals(node, fraction, 0.5), is_odd})});
  return {node.Op("Where", {goes_up, node.Op("Ceil", {x}), below})};
}

Values Sign(Node& node) {
  const Value x = node.Input(0);
  const Value unless_positive = node.Op("Where", {IsNegative(node, x), node.Like(-1, x), x});
  return {node.Op("Where", {Exceeds(node, x, 0), node.Like(1, x), unless_positive})};
}

Values IsInf(Node& node) {
  // Nothing equals NaN, so that stands for an infinity that is not looked for.
  constexpr double kNeither = std::numeric_limits<double>::quiet_NaN();
  const Value x = node.Input(0);
  return {node.Op("Or", {Equals(node, x, node.Flag("detect_negative", true) ? -kInfinity : kNeither),
                         Equals(node, x, node.Flag("detect_positive", true) ? kInfinity : kNeither)})};
}

Values Clip(Node& node) {
  Value x = node.Input(0);
  if (node.Opset() < 11) {
    return {node.Op("Clip", {x},
                    {{"alpha", node.Float("min", -kInfinity)}, {"beta", node.Float("max", kInfinity)}})};
  }
  const Value low = node.OptionalInput(1);
  const Value high = node.OptionalInput(2);
  const std::optional<double> alpha = low ? node.NumberOf(low) : -kInfinity;
  const std::optional<double> beta = high ? node.NumberOf(high) : kInfinity;
  if (alpha && beta && IsFloat(node.ElementOf(x))) {
    return {node.Op("Clip", {x}, {{"alpha", *alpha}, {"beta", *beta}})};
  }
  x = low ? node.Op("Max", {x, node.AsScalar(low)}) : x;
  return {high ? node.Op("Min", {x, node.AsScalar(high)}) : x};
}

Values PRelu(Node& node) {
  const Value x = node.Input(0);
  const Value slope = node.Input(1);
  if (const std::optional<double> alpha = node.NumberOf(slope); alpha && IsFloat(node.ElementOf(x))) {
    return {node.Op("LeakyRelu", {x}, {{"alpha", *alpha}})};
  }
  return {node.Op("Where", {IsNegative(node, x), node.Op("Mul", {x, slope}), x})};
}

/// x < 0 ? alpha (exp(rate x) - 1) : x
Value ExponentialLinear(Node& node, double alpha, double rate) {
  const Value x = node.Input(0);
  const Value curve = node.Op("Sub", {node.Op("Exp", {Times(node, x, rate)}), node.Like(1, x)});
  return node.Op("Where", {IsNegative(node, x), Times(node, curve, alpha), x});
}

Values Celu(Node& node) {
  const double alpha = node.Float("alpha", 1);
  return {ExponentialLinear(node, alpha, 1 / alpha)};
}

Values Selu(Node& node) {
  constexpr double kAlpha = 1.67326319217681884765625;
  constexpr double kGamma = 1.05070102214813232421875;
  return {Times(node, ExponentialLinear(node, node.Float("alpha", kAlpha), 1), node.Float("gamma", kGamma))};
}

/// log(1 + x). The quotient makes up for what the sum rounds away, which for a small x is all of it.
Value LogOnePlus(Node& node, Value x) {
  const Value one = node.Like(1, x);
  const Value sum = node.Op("Add", {x, one});
  const Value correction = node.Op("Div", {x, node.Op("Sub", {sum, one})});
  return node.Op("Where",
                 {node.Op("Equal", {sum, one}), x, node.Op("Mul", {node.Op("Log", {sum}), correction})});
}

/// log(1 + exp(x)), in a form that neither overflows nor loses its tail.
Value Softplus(Node& node, Value x) {
  const Value decay = node.Op("Exp", {node.Op("Neg", {node.Op("Abs", {x})})});
  return node.Op("Add", {node.Op("Relu", {x}), LogOnePlus(node, decay)});
}

Values Mish(Node& node) {
  const Value x = node.Input(0);
  return {node.Op("Mul", {x, node.Op("Tanh", {Softplus(node, x)})})};
}

Values Softsign(Node& node) {
  const Value x = node.Input(0);
  return {node.Op("Div", {x, node.Op("Add", {node.Op("Abs", {x}), node.Like(1, x)})})};
}

Values Swish(Node& node) {
  const Value x = node.Input(0);
  const double alpha = node.Float("alpha", 1);
  return {alpha == 1 ? node.Op("Swish", {x})
                     : node.Op("Mul", {x, node.Op("Sigmoid", {Times(node, x, alpha)})})};
}

Values ThresholdedRelu(Node& node) {
  const Value x = node.Input(0);
  return {node.Op("Where", {Exceeds(node, x, node.Float("alpha", 1)), x, node.Like(0, x)})};
}

Values Gelu(Node& node) {
  const bool is_exact = node.Choice("approximate", {"none", "tanh"}) == "none";
  return {node.Op(is_exact ? "Gelu" : "GeluTanh", {node.Input(0)})};
}

Values HardSigmoid(Node& node) {
  return {node.Op("HardSigmoid", {node.Input(0)},
                  {{"alpha", node.Float("alpha", 0.2F)}, {"beta", node.Float("beta", 0.5)}})};
}

Values LeakyRelu(Node& node) {
  return {node.Op("LeakyRelu", {node.Input(0)}, {{"alpha", node.Float("alpha", 0.01F)}})};
}

Values CastTo(Node& node, DataType type) {
  // Both apply to 8-bit floats alone, which are refused as types.
  node.Ignore("saturate");
  node.Ignore("round_mode");
  const Value x = node.Input(0);
  // The primitive saturates a float that is out of range. For 4-bit integers, ONNX's own tests expect it to
  // wrap.
  const bool wraps = BitsOf(type) == 4 && IsFloat(node.ElementOf(x));
  return {node.Cast(wraps ? node.Cast(x, DataType::kInt32) : x, type)};
}

Values Dropout(Node& node) {
  // The ratio and the seed matter only in training.
  node.Ignore("ratio");
  node.Ignore("seed");
  node.OptionalInput(1);
  if (const Value training = node.OptionalInput(2); training && node.NumberOf(training) != 0) {
    Fail(ErrorCode::kUnsupported, "a training_mode that is not the constant false is not supported");
  }
  const Value x = node.Input(0);
  if (!node.Needs(1)) {
    return {x};
  }
  const Value kept = node.Scalar(1, node.Opset() < 10 ? node.ElementOf(x) : DataType::kBool);
  return {x, node.Op("Expand", {kept, node.Op("Shape", {x})})};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", Same<1>},
    {"Add", Same<2>},
    {"And", Same<2>},
    {"Cast", [](Node& node) { return CastTo(node, ElementTypeOf(node.Int("to"))); }},
    {"CastLike", [](Node& node) { return CastTo(node, node.ElementOf(node.Input(1))); }},
    {"Ceil", Same<1>},
    {"Celu", Celu},
    {"Clip", Clip},
    {"Div", Same<2>},
    {"Dropout", Dropout},
    {"Elu", [](Node& node) { return Values{ExponentialLinear(node, node.Float("alpha", 1), 1)}; }},
    {"Equal", Same<2>},
    {"Erf", Same<1>},
    {"Exp", Same<1>},
    {"Floor", Same<1>},
    {"Gelu", Gelu},
    {"Greater",
     [](Node& node) {
       return Values{node.Op("Less", {node.Input(1), node.Input(0)})};
     }},
    {"GreaterOrEqual",
     [](Node& node) {
       return Values{node.Op("LessOrEqual", {node.Input(1), node.Input(0)})};
     }},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", Same<1>},
    {"Identity", [](Node& node) { return Values{node.Input(0)}; }},
    {"IsInf", IsInf},
    {"IsNaN", [](Node& node) { return Values{IsNaN(node, node.Input(0))}; }},
    {"LeakyRelu", LeakyRelu},
    {"Less", Same<2>},
    {"LessOrEqual", Same<2>},
    {"Log", Same<1>},
    {"Max", [](Node& node) { return Values{Fold(node, "Max")}; }},
    {"Mean", Mean},
    {"Min", [](Node& node) { return Values{Fold(node, "Min")}; }},
    {"Mish", Mish},
    {"Mod", Mod},
    {"Mul", Same<2>},
    {"Neg", Same<1>},
    {"Not", Same<1>},
    {"Or", Same<2>},
    {"Pow", Same<2>},
    {"PRelu", PRelu},
    {"Reciprocal",
     [](Node& node) {
       return Values{node.Op("Div", {node.Like(1, node.Input(0)), node.Input(0)})};
     }},
    {"Relu", Same<1>},
    {"Round", Round},
    {"Selu", Selu},
    {"Sigmoid", Same<1>},
    {"Sign", Sign},
    {"Softplus", [](Node& node) { return Values{Softplus(node, node.Input(0))}; }},
    {"Softsign", Softsign},
    {"Sqrt", Same<1>},
    {"Sub", Same<2>},
    {"Sum", [](Node& node) { return Values{Fold(node, "Add")}; }},
    {"Swish", Swish},
    {"Tanh", Same<1>},
    {"ThresholdedRelu", ThresholdedRelu},
    {"Where", Same<3>},
    {"Xor", Same<2>},
});

}  // namespace

Value IsNaN(Node& node, Value x) {
  return node.Op("Not", {node.Op("Equal", {x, x})});
}

Operators ElementwiseOperators() {
  return kOperators;
}

}  // namespace plait::onnx

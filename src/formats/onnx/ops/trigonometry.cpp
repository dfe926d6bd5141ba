#include "formats/onnx/ops/trigonometry.hpp"

#include <numbers>

#include "formats/onnx/ops/formulas.hpp"

namespace plait::onnx {
namespace {

Value OneMinus(Node& node, Value x) {
  return node.Op("Sub", {node.Like(1, x), x});
}

/// Extends an odd function from the magnitude of `x` to `x`.
Value WithSignOf(Node& node, Value y, Value x) {
  return node.Op("Where", {IsNegative(node, x), node.Op("Neg", {y}), y});
}

/// From 2^28 on, asinh and acosh are log(2x) to the last bit of an f64, and x^2 may overflow.
Value UnlessLarge(Node& node, Value x, Value otherwise) {
  return node.Op("Where",
                 {Exceeds(node, x, 0x1p28), Plus(node, node.Op("Log", {x}), std::numbers::ln2), otherwise});
}

}  // namespace

Value Tan(Node& node, Value x) {
  return node.Op("Div", {node.Op("Sin", {x}), node.Op("Cos", {x})});
}

Value Asin(Node& node, Value x) {
  const Value cosine = node.Op("Sqrt", {node.Op("Mul", {OneMinus(node, x), Plus(node, x, 1)})});
  return node.Op("Atan", {node.Op("Div", {x, cosine})});
}

Value Acos(Node& node, Value x) {
  const Value tangent_of_half = node.Op("Sqrt", {node.Op("Div", {OneMinus(node, x), Plus(node, x, 1)})});
  return Times(node, node.Op("Atan", {tangent_of_half}), 2);
}

Value Sinh(Node& node, Value x) {
  return node.Op("Mul", {node.Op("Tanh", {x}), Cosh(node, x)});
}

// e^x overflows before half of it does, so that is made from its root.
Value Cosh(Node& node, Value x) {
  const Value root = node.Op("Exp", {Times(node, node.Op("Abs", {x}), 0.5)});
  const Value half = node.Op("Mul", {Times(node, root, 0.5), root});
  return node.Op("Add", {half, node.Op("Div", {node.Like(0.25, x), half})});
}

// log(1 + t + t^2 / (1 + sqrt(1 + t^2))), for t = |x|
Value Asinh(Node& node, Value x) {
  const Value t = node.Op("Abs", {x});
  const Value square = node.Op("Mul", {t, t});
  const Value excess = node.Op("Div", {square, Plus(node, node.Op("Sqrt", {Plus(node, square, 1)}), 1)});
  return WithSignOf(node, UnlessLarge(node, t, LogOnePlus(node, node.Op("Add", {t, excess}))), x);
}

// The two roots stay apart, so that everything below 1 gives NaN.
Value Acosh(Node& node, Value x) {
  const Value t = Plus(node, x, -1);
  const Value root = node.Op("Mul", {node.Op("Sqrt", {t}), node.Op("Sqrt", {Plus(node, x, 1)})});
  return UnlessLarge(node, x, LogOnePlus(node, node.Op("Add", {t, root})));
}

// log(1 + 2t / (1 - t)) / 2, for t = |x|. At t = 1 the ratio is the result: infinity.
Value Atanh(Node& node, Value x) {
  const Value t = node.Op("Abs", {x});
  const Value ratio = node.Op("Div", {Times(node, t, 2), OneMinus(node, t)});
  const Value y = node.Op("Where", {Equals(node, t, 1), ratio, Times(node, LogOnePlus(node, ratio), 0.5)});
  return WithSignOf(node, y, x);
}

}  // namespace plait::onnx

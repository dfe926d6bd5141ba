/// The circular and hyperbolic functions that are no primitives. Each keeps its relative accuracy near its
/// zeros, and overflows only where its result does.
#pragma once

#include "formats/onnx/node.hpp"

namespace plait::onnx {

Value Tan(Node& node, Value x);
Value Asin(Node& node, Value x);
Value Acos(Node& node, Value x);
Value Sinh(Node& node, Value x);
Value Cosh(Node& node, Value x);
Value Asinh(Node& node, Value x);
Value Acosh(Node& node, Value x);
Value Atanh(Node& node, Value x);

}  // namespace plait::onnx

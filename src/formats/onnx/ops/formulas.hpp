/// Small expressions that the translations of several families share.
#pragma once

#include "formats/onnx/node.hpp"

namespace plait::onnx {

Value IsNegative(Node& node, Value x);
Value Exceeds(Node& node, Value x, double bound);
Value Equals(Node& node, Value x, double number);
Value Plus(Node& node, Value x, double term);
Value Times(Node& node, Value x, double factor);
/// log(1 + x), accurate near 0.
Value LogOnePlus(Node& node, Value x);
/// The remainder that has the sign of the divisor.
Value Modulo(Node& node, Value a, Value b);

/// i64[rank, count]: where a bool tensor is true. Its size depends on data.
Value TruePositions(Node& node, Value mask);
/// `x`, or an error unless it has the sizes of `model` on all other axes than this.
Value AlikeExceptAlong(Node& node, Value x, Value model, int64_t axis);
/// The values and their positions.
Values TopK(Node& node, Value x, Value count, int64_t axis, bool largest);

/// The type that an attribute names, if it is there.
DataType TypeAttribute(Node& node, std::string_view name, DataType fallback);

/// f32 from 0 to before 1. Each `stream` of a node has numbers of its own.
Value Uniform(Node& node, Value shape, int stream = 0);

}  // namespace plait::onnx

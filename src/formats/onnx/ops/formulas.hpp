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

/// Undoes Node::Widen(). Unlike Node::Cast(), it lets a backend that computes `type` in f32 keep the digits,
/// and fuse across it.
Value Narrow(Node& node, Value wide, DataType type);

/// For indices that do not count from the end. A negative one becomes the largest i64, which a gather or a
/// scatter refuses. Require would make the plan depend on data.
Value NeverFromEnd(Node& node, Value indices);
/// `indices`, or an error in a run where one is not from 0 to before `count`.
Value InRange(Node& node, Value indices, Value count);
/// `x`, or an error if `axis` is its rank, which Flatten and Node::AxesFrom() allow.
Value HavingAxis(Node& node, Value x, int64_t axis);

/// i64[rank, count]: where a bool tensor is true. Its size depends on data.
Value TruePositions(Node& node, Value mask);
/// `x`, or an error unless it has the sizes of `model` on all other axes than this.
Value AlikeExceptAlong(Node& node, Value x, Value model, int64_t axis);
/// The values and their positions.
Values TopK(Node& node, Value x, Value count, int64_t axis, bool largest);

/// The node's `axes`: an attribute until the opset `moved`, and its second input since. `Value{}` if absent.
Value ListedAxes(Node& node, int64_t moved);
/// The type that an attribute names, if it is there.
DataType TypeAttribute(Node& node, std::string_view name, DataType fallback);

/// f32 from 0 to before 1. Each `stream` of a node has numbers of its own.
Value Uniform(Node& node, Value shape, int stream = 0);

}  // namespace plait::onnx

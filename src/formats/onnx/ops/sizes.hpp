/// Arithmetic on sizes, each an i64[1]. What is known at load is worked out at once, so that the shapes that
/// follow are known too.
#pragma once

#include "formats/onnx/node.hpp"

namespace plait::onnx {

/// `compute` is what the primitive `op` computes.
template <class Compute>
Value OnSizes(Node& node, std::string_view op, Value a, Value b, const Compute& compute) {
  const std::optional<IntList> left = node.IntsOf(a);
  const std::optional<IntList> right = node.IntsOf(b);
  return left && right ? node.List({compute(left->at(0), right->at(0))}) : node.Op(op, {a, b});
}

Value AddSizes(Node& node, Value a, Value b);

/// `x`, in a run where `condition` holds. Otherwise the run fails with `message`, or the load if that is sure.
Value Require(Node& node, Value x, Value condition, const std::string& message);

/// Zero, where the first part of an axis starts, if `sizes` make up its length. Slice would clamp them in silence
/// if they did not.
Value CheckedStart(Node& node, Value sizes, Value length);

/// `x` cut into `count` parts, whose sizes are listed in one tensor.
Values SplitInto(Node& node, Value x, int64_t axis, Value sizes, int64_t count);

}  // namespace plait::onnx

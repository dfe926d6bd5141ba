/// Arithmetic on sizes, each an i64[1]. What is known at load is worked out at once, so that the shapes that
/// follow are known too.
#pragma once

#include <type_traits>

#include "formats/onnx/node.hpp"

namespace plait::onnx {

/// `compute` is what the primitive `op` computes.
template <class Compute>
Value OnSizes(Node& node, std::string_view op, Value a, Value b, const Compute& compute) {
  const std::optional<IntList> left = node.IntsOf(a);
  const std::optional<IntList> right = node.IntsOf(b);
  if (!left || !right) {
    return node.Op(op, {a, b});
  }
  const auto result = compute(left->at(0), right->at(0));
  return std::is_same_v<decltype(result), const bool> ? node.Scalar(result, DataType::kBool)
                                                      : node.List({result});
}

Value AddSizes(Node& node, Value a, Value b);

/// `x`, in a run where `condition` holds. Otherwise the run fails with `message`, or the load if that is
/// sure.
Value Require(Node& node, Value x, Value condition, const std::string& message);

/// Zero, where the first part of an axis starts, if the parts make up its length and the least is not
/// negative. Slice would clamp them in silence.
Value CheckedStart(Node& node, Value total, Value least, Value length);

/// The elements of a list that must have `count`.
Values ListedSizes(Node& node, Value list, int64_t count);

/// `x` cut into one or more parts.
Values SplitInto(Node& node, Value x, int64_t axis, const Values& sizes);

}  // namespace plait::onnx

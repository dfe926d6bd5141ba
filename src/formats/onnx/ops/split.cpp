// Split, as a Slice for each part.
#include <algorithm>
#include <functional>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// A primitive on two values of i64[1], or its result if both are known, so that the sizes that follow are
/// too.
template <class Compute>
Value OnSizes(Node& node, std::string_view op, Value a, Value b, const Compute& compute) {
  const std::optional<IntList> left = node.IntsOf(a);
  const std::optional<IntList> right = node.IntsOf(b);
  return left && right ? node.List({compute(left->at(0), right->at(0))}) : node.Op(op, {a, b});
}

Value AddSizes(Node& node, Value a, Value b) {
  return OnSizes(node, "Add", a, b, CheckedAdd<int64_t>);
}

Values EvenSizes(Node& node, int64_t count, Value length) {
  const Value rounded_up = AddSizes(node, length, node.List({count - 1}));
  Values parts(count, OnSizes(node, "Div", rounded_up, node.List({count}), std::divides()));
  // Since opset 18 the last part may be smaller.
  if (node.Opset() >= 18) {
    const Value others = OnSizes(node, "Mul", parts.front(), node.List({count - 1}), std::multiplies());
    parts.back() = OnSizes(node, "Max", OnSizes(node, "Sub", length, others, std::minus()), node.List({0}),
                           std::ranges::max);
  }
  return parts;
}

Values GivenSizes(Node& node, int64_t count, Value sizes) {
  if (node.SizeOf(sizes, 0).value_or(count) != count) {
    Fail(kMalformed, "it has {} outputs, and its sizes are {}", count, ToString(node.TypeOf(sizes)));
  }
  Values parts;
  for (int64_t part = 0; part < count; ++part) {
    parts.push_back(node.Op("Gather", {sizes, node.List({part})}));
    if (node.IntsOf(parts.back()).value_or(IntList{0}) < IntList{0}) {
      Fail(kMalformed, "part {} has a negative size", part);
    }
  }
  return parts;
}

/// Zero, where the first part starts, if the sizes add up. Slice would clamp them in silence if they did not.
Value CheckedStart(Node& node, Value total, Value length) {
  const Value zero = node.List({0});
  const std::optional<IntList> known_total = node.IntsOf(total);
  const std::optional<IntList> known_length = node.IntsOf(length);
  // Any difference is an index out of range, which fails the run.
  if (!known_total || !known_length) {
    return node.Op("Gather", {zero, node.Op("Abs", {node.Op("Sub", {total, length})})});
  }
  if (known_total == known_length) {
    return zero;
  }
  // The builder refuses this at once, except in a nested graph, which may never run.
  try {
    return node.Op("Gather", {zero, node.List({1})});
  } catch (const Error& /*error*/) {
    Fail(kMalformed, "its parts add up to {}, and the axis has size {}", known_total->at(0),
         known_length->at(0));
  }
}

}  // namespace

Values Split(Node& node) {
  const auto count = static_cast<int64_t>(node.OutputCount());
  if (const int64_t declared = node.Int("num_outputs", count); declared != count || count == 0) {
    Fail(kMalformed, "it has {} outputs, and num_outputs is {}", count, declared);
  }
  const Value x = node.Input(0);
  const int64_t axis = node.Int("axis", 0);
  const Value length = node.Extent(x, axis);
  const Value given = node.ListOrInput("split", 13, 1);
  const Values sizes = given ? GivenSizes(node, count, given) : EvenSizes(node, count, length);
  const auto add = [&](Value a, Value b) { return AddSizes(node, a, b); };
  Value start =
      CheckedStart(node, std::accumulate(sizes.begin() + 1, sizes.end(), sizes.front(), add), length);
  Values parts;
  for (const Value size : sizes) {
    const Value end = add(start, size);
    parts.push_back(node.Op("Slice", {x, start, end, node.List({axis})}));
    start = end;
  }
  return parts;
}

}  // namespace plait::onnx

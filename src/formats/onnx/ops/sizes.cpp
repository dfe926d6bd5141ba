#include "formats/onnx/ops/sizes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"

namespace plait::onnx {

Value AddSizes(Node& node, Value a, Value b) {
  return OnSizes(node, "Add", a, b, CheckedAdd<int64_t>);
}

Value Require(Node& node, Value x, Value condition, const std::string& message) {
  return node.IntsOf(condition) == IntList{1} ? x : node.Op("Require", {x, condition}, {{"message", message}});
}

Value CheckedStart(Node& node, Value sizes, Value length) {
  const Value zero = node.List({0});
  const std::optional<IntList> known_sizes = node.IntsOf(sizes);
  const std::optional<IntList> known_length = node.IntsOf(length);
  if (!known_sizes || !known_length) {
    const auto add_up = [&](Value parts) { return node.Op("Equal", {node.Op("ReduceSum", {parts}), length}); };
    return Require(node, zero, node.Op("And", {add_up(sizes), add_up(node.Op("Abs", {sizes}))}),
                   "the parts must add up to the size of the axis, and none may be negative");
  }
  // This may lie in a branch that never runs with these shapes, so it is left to the builder to refuse.
const bool is_negative = std::ranges::any_of(*known_sizes, [](int64_t size) { return size < 0; });
  const int64_t total = std::accumulate(known_sizes->begin(), known_sizes->end(), int64_t{0}, CheckedAdd<int64_t>);
  const Value holds = node.Scalar(!is_negative && total == known_length->at(0) ? 1 : 0, DataType::kBool);
return Require(node, zero, holds, is_negative ? "a part has a negative size" : Format("its parts add up to {}, and the axis has size {}", total, known_length->at(0)));
}

Values SplitInto(Node& node, Value x, int64_t axis, Value sizes, int64_t count) {
  const Value listed = node.Op("EnsureShape", {sizes}, {{"sizes", IntList{count}}});
  Value start = CheckedStart(node, listed, node.Extent(x, axis));
  // The contents of long lists are not tracked.
  const std::optional<TensorView> constant = node.GetImporter().Builder().ConstantOf(sizes);
  Values parts;
  for (int64_t part = 0; part < count; ++part) {
    const Value size = constant ? node.List({LoadInt(constant->type, constant->data, part)}) : node.Op("Gather", {listed, node.List({part})});
    const Value end = AddSizes(node, start, size);
    parts.push_back(node.Op("Slice", {x, std::exchange(start, end), end, node.List({axis})}));
  }
  return parts;
}

}  // namespace plait::onnx

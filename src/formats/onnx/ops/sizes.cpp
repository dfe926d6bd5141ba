#include "formats/onnx/ops/sizes.hpp"

#include <algorithm>
#include <functional>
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
  return node.IntsOf(condition) == IntList{1} ? x
                                              : node.Op("Require", {x, condition}, {{"message", message}});
}

Value CheckedStart(Node& node, Value total, Value least, Value length) {
  const Value zero = node.List({0});
  const std::optional<IntList> known_total = node.IntsOf(total);
  const std::optional<IntList> known_length = node.IntsOf(length);
  const std::string message = known_total && known_length
                                  ? Format("its parts add up to {}, and the axis has size {}",
                                           known_total->at(0), known_length->at(0))
                                  : "its parts must add up to the size of the axis";
  const Value start = Require(node, zero, OnSizes(node, "LessOrEqual", zero, least, std::less_equal()),
                              "a part has a negative size");
  return Require(node, start, OnSizes(node, "Equal", total, length, std::equal_to()), message);
}

Values ListedSizes(Node& node, Value list, int64_t count) {
  const Value checked =
      node.Op("EnsureShape", {node.Cast(list, DataType::kInt64)}, {{"sizes", IntList{count}}});
  // The contents of long lists are not tracked.
  const std::optional<TensorView> constant = node.GetImporter().Builder().ConstantOf(list);
  const bool is_known = constant && constant->shape == Shape{count};
  Values sizes;
  for (int64_t part = 0; part < count; ++part) {
    sizes.push_back(is_known ? node.List({LoadInt(constant->type, constant->data, part)})
                             : node.Op("Gather", {checked, node.List({part})}));
  }
  return sizes;
}

Values SplitInto(Node& node, Value x, int64_t axis, const Values& sizes) {
  Value total = sizes.front();
  Value least = sizes.front();
  for (const Value size : std::span(sizes).subspan(1)) {
    total = AddSizes(node, total, size);
    least = OnSizes(node, "Min", least, size, std::ranges::min);
  }
  Value start = CheckedStart(node, total, least, node.Extent(x, axis));
  Values parts;
  for (const Value size : sizes) {
    const Value end = AddSizes(node, start, size);
    parts.push_back(node.Op("Slice", {x, std::exchange(start, end), end, node.List({axis})}));
  }
  return parts;
}

}  // namespace plait::onnx

#include "formats/onnx/operand.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"

namespace plait::onnx {
namespace {

constexpr auto kAxes = static_cast<int64_t>(kMaxRank);
constexpr const char* kShapesSuffix = ".shapes";
constexpr const char* kPresenceSuffix = ".present";

/// A symbol holds in its own graph only, and for one item only.
ValueType WithoutSymbols(ValueType type) {
  if (type.dims) {
    std::ranges::replace_if(
        *type.dims, [](Dim dim) { return !dim.IsKnown(); }, Dim::Dynamic());
  }
  return type;
}

ValueType EitherTensor(ValueType a, const ValueType& b) {
  if (a.element != b.element) {
    Fail(ErrorCode::kMalformedModel, "{} and {} must have the same element type", ToString(a), ToString(b));
  }
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) {
    return {a.element};
  }
  std::ranges::transform(*a.dims, *b.dims, a.dims->begin(),
                         [](Dim x, Dim y) { return x == y ? x : Dim::Dynamic(); });
  return a;
}

Value Empty(GraphBuilder& builder, DataType element, const Shape& shape) {
  return builder.Constant(TensorView{.type = element, .shape = shape});
}

/// i64[1, kMaxRank].
Value ShapeRow(GraphBuilder& builder, Value item, const std::string& name) {
  const Value unused = builder.Ints(std::vector<int64_t>(kMaxRank, -1));
  const Value padded = builder.Op("Concat", {builder.Op("Shape", {item}, {}, name), unused}, {}, name);
  const Value zero = builder.Ints({0});
  return builder.Op("Unsqueeze",
                    {builder.Op("Slice", {padded, zero, builder.Ints({kAxes}), zero}, {}, name), zero}, {},
                    name);
}

/// Stands for a tensor that is absent, and keeps all that `type` knows true.
Value Placeholder(GraphBuilder& builder, const ValueType& type, const std::string& name) {
  std::vector<int64_t> sizes;
  for (const Dim dim : type.dims.value_or(Dims())) {
    sizes.push_back(dim.IsKnown() ? dim.Size() : 0);
  }
  return builder.Op("Expand", {builder.Scalar(0, type.element), builder.Ints(sizes)}, {}, name);
}

}  // namespace

OperandType TypeOf(const GraphBuilder& builder, const Operand& operand) {
  return {.tensor = operand.item_type ? *operand.item_type : WithoutSymbols(builder.TypeOf(operand.tensor)),
          .is_sequence = operand.item_type.has_value(),
          .is_optional = static_cast<bool>(operand.presence),
          .is_void = operand.is_void};
}

std::string ToString(const OperandType& type) {
  const char* sequence = type.is_optional ? "an optional sequence of " : "a sequence of ";
  const char* tensor = type.is_optional ? "an optional " : "";
  return (type.is_sequence ? sequence : tensor) + ToString(type.tensor);
}

OperandType Either(const OperandType& a, const OperandType& b) {
  if (a.is_sequence != b.is_sequence) {
    Fail(ErrorCode::kMalformedModel, "one value cannot be both {} and {}", ToString(a), ToString(b));
  }
  return {.tensor = b.is_void   ? a.tensor
                    : a.is_void ? b.tensor
                                : EitherTensor(a.tensor, b.tensor),
          .is_sequence = a.is_sequence,
          .is_optional = a.is_optional || b.is_optional,
          .is_void = a.is_void && b.is_void};
}

Operand ListOf(const GraphBuilder& builder, Values items, DataType element) {
  ValueType type = items.empty() ? ValueType{element} : WithoutSymbols(builder.TypeOf(items.front()));
  for (const Value item : items) {
    type = EitherTensor(std::move(type), builder.TypeOf(item));
  }
  const bool is_void = items.empty();
  return {.items = std::move(items), .item_type = std::move(type), .is_void = is_void};
}

Operand Pack(GraphBuilder& builder, Operand operand, const std::string& name) {
  if (!operand.IsList()) {
    return operand;
  }
  Values elements = {Empty(builder, operand.item_type->element, {0})};
  Values shapes = {Empty(builder, DataType::kInt64, {0, kAxes})};
  for (const Value item : operand.items) {
    elements.push_back(builder.Op("Reshape", {item, builder.Ints({-1})}, {}, name));
    shapes.push_back(ShapeRow(builder, item, name));
  }
  operand.items.clear();
  operand.tensor = builder.Op("Concat", elements, {}, name);
  operand.item_shapes = builder.Op("Concat", shapes, {}, name);
  return operand;
}

Values Flatten(GraphBuilder& builder, const Operand& operand, const OperandType& type,
               const std::string& name) {
  Values tensors;
  if (type.is_sequence) {
    const Operand packed =
        Pack(builder, operand.is_void ? ListOf(builder, {}, type.tensor.element) : operand, name);
    tensors = {packed.tensor, packed.item_shapes};
  } else {
    tensors = {operand.is_void ? Placeholder(builder, type.tensor, name) : operand.tensor};
  }
  if (type.is_optional) {
    tensors.push_back(operand.presence ? operand.presence : builder.Scalar(1, DataType::kBool));
  }
  return tensors;
}

Operand Unflatten(const OperandType& type, std::span<const Value>& tensors) {
  const auto take = [&] { return std::exchange(tensors, tensors.subspan(1)).front(); };
  Operand operand{.tensor = take(), .is_void = type.is_void};
  if (type.is_sequence) {
    operand.item_shapes = take();
    operand.item_type = type.tensor;
  }
  if (type.is_optional) {
    operand.presence = take();
  }
  return operand;
}

Operand AddInput(GraphBuilder& builder, const std::string& name, const OperandType& type) {
  const ValueType end_to_end{type.tensor.element, Dims{Dim::Dynamic()}};
  Values tensors = {builder.Input(name, type.is_sequence ? end_to_end : type.tensor)};
  if (type.is_sequence) {
    tensors.push_back(builder.Input(name + kShapesSuffix, {DataType::kInt64, Dims{Dim::Dynamic(), kAxes}},
                                    PortRole::kItemShapes));
  }
  if (type.is_optional) {
    tensors.push_back(builder.Input(name + kPresenceSuffix, {DataType::kBool, Dims()}, PortRole::kPresence));
  }
  std::span<const Value> all = tensors;
  return Unflatten(type, all);
}

void AddOutput(GraphBuilder& builder, const std::string& name, const Operand& operand) {
  const Operand packed = Pack(builder, operand, name);
  builder.Output(name, packed.tensor);
  if (packed.item_shapes) {
    builder.Output(name + kShapesSuffix, packed.item_shapes, PortRole::kItemShapes);
  }
  if (packed.presence) {
    builder.Output(name + kPresenceSuffix, packed.presence, PortRole::kPresence);
  }
}

}  // namespace plait::onnx

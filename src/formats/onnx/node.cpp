#include "formats/onnx/node.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// Writers that follow proto3 leave out a zero or an empty string.
template <class T>
T Single(const std::vector<T>& values) {
  return values.empty() ? T{} : values.back();
}

}  // namespace

Node::Node(Importer& importer, const NodeProto& proto)
    : importer_(importer),
      builder_(importer.Builder()),
      proto_(proto),
      inputs_read_(proto.inputs.size()),
      attributes_read_(proto.attributes.size()) {}

int64_t Node::Opset() const {
  return importer_.Opset();
}

void Node::CheckAllRead() const {
  for (size_t index = 0; index < proto_.inputs.size(); ++index) {
    if (!inputs_read_[index] && !proto_.inputs[index].empty()) {
      Fail(ErrorCode::kUnsupported, "input {} ({}) is not supported", index, Quote(proto_.inputs[index]));
    }
  }
  for (size_t index = 0; index < proto_.attributes.size(); ++index) {
    if (!attributes_read_[index]) {
      Fail(ErrorCode::kUnsupported, "attribute {} is not supported", Quote(proto_.attributes[index].name));
    }
  }
}

Value Node::Input(size_t index) {
  const Value value = OptionalInput(index);
  if (!value) {
    Fail(kMalformed, "input {} is missing", index);
  }
  return value;
}

Value Node::OptionalInput(size_t index) {
  const std::optional<Operand> operand = OptionalOperand(index);
  if (operand && !operand->IsTensor()) {
    Fail(kMalformed, "input {} must be a tensor, and is {}", index,
         ToString(onnx::TypeOf(builder_, *operand)));
  }
  return operand ? operand->tensor : Value{};
}

Operand Node::AnyOperand(size_t index) {
  std::optional<Operand> operand = OptionalOperand(index);
  if (!operand) {
    Fail(kMalformed, "input {} is missing", index);
  }
  return std::move(*operand);
}

Operands Node::AnyOperands(size_t first) {
  Operands operands;
  for (size_t index = first; index < proto_.inputs.size(); ++index) {
    operands.push_back(AnyOperand(index));
  }
  return operands;
}

Values Node::Give(Operands results) {
  results_ = std::move(results);
  return {};
}

std::optional<Operand> Node::OptionalOperand(size_t index) {
  if (index >= proto_.inputs.size() || proto_.inputs[index].empty()) {
    return std::nullopt;
  }
  inputs_read_[index] = true;
  return importer_.Find(proto_.inputs[index]);
}

Values Node::Inputs(size_t first) {
  Values values;
  for (size_t index = first; index < proto_.inputs.size(); ++index) {
    values.push_back(Input(index));
  }
  return values;
}

Value Node::ListOrInput(std::string_view attribute, int64_t moved, size_t index) {
  if (Opset() >= moved) {
    return OptionalInput(index);
  }
  return Has(attribute) ? List(Ints(attribute)) : Value{};
}

const AttributeProto* Node::Read(std::string_view name, AttributeKind kind, bool is_required) {
  constexpr std::array kKinds = {
      "",        "a float",          "an integer",         "a string",          "a tensor",
      "a graph", "a list of floats", "a list of integers", "a list of strings", "a type"};
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) {
    if (is_required) {
      Fail(kMalformed, "attribute {} is missing", Quote(name));
    }
    return nullptr;
  }
  if (found->kind != kind || (kind == AttributeKind::kTensor && found->tensors.size() != 1) ||
      (kind == AttributeKind::kType && found->types.size() != 1) ||
      (kind == AttributeKind::kGraph && found->graphs.size() != 1)) {
    Fail(kMalformed, "attribute {} must be {}", Quote(name),
         kKinds.at(std::min(static_cast<size_t>(kind), kKinds.size() - 1)));
  }
  Ignore(name);
  return &*found;
}

void Node::Ignore(std::string_view name) {
  if (std::ranges::count(proto_.attributes, name, &AttributeProto::name) > 1) {
    Fail(kMalformed, "attribute {} is given twice", Quote(name));
  }
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found != proto_.attributes.end()) {
    attributes_read_[found - proto_.attributes.begin()] = true;
  }
}

bool Node::Has(std::string_view name) const {
  return std::ranges::count(proto_.attributes, name, &AttributeProto::name) != 0;
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> fallback) {
  const AttributeProto* attribute = Read(name, AttributeKind::kInt, !fallback);
  return attribute != nullptr ? Single(attribute->ints) : *fallback;
}

bool Node::Flag(std::string_view name, bool fallback) {
  const int64_t value = Int(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) {
    Fail(ErrorCode::kUnsupported, "{} {} is not supported", name, value);
  }
  return value == 1;
}

double Node::Float(std::string_view name, std::optional<double> fallback) {
  const AttributeProto* attribute = Read(name, AttributeKind::kFloat, !fallback);
  return attribute != nullptr ? Single(attribute->floats) : *fallback;
}

std::string Node::String(std::string_view name) {
  return std::string(Single(Read(name, AttributeKind::kString, true)->strings));
}

std::string Node::Choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const AttributeProto* attribute = Read(name, AttributeKind::kString, false);
  const std::string_view value = attribute != nullptr ? Single(attribute->strings) : *choices.begin();
  if (std::ranges::find(choices, value) == choices.end()) {
    Fail(ErrorCode::kUnsupported, "{} {} is not supported", name, Quote(value));
  }
  return std::string(value);
}

IntList Node::Ints(std::string_view name) {
  const AttributeProto* attribute = Read(name, AttributeKind::kInts, false);
  return attribute != nullptr ? attribute->ints : IntList();
}

std::vector<float> Node::Floats(std::string_view name) {
  const AttributeProto* attribute = Read(name, AttributeKind::kFloats, false);
  return attribute != nullptr ? attribute->floats : std::vector<float>();
}

Names Node::Strings(std::string_view name) {
  const AttributeProto* attribute = Read(name, AttributeKind::kStrings, false);
  return attribute != nullptr ? attribute->strings : Names();
}

Value Node::Tensor(std::string_view name) {
  return importer_.Constant(Read(name, AttributeKind::kTensor, true)->tensors.front());
}

const GraphProto& Node::Graph(std::string_view name) {
  return Read(name, AttributeKind::kGraph, true)->graphs.front();
}

OperandType Node::Type(std::string_view name) {
  return DeclaredType(Read(name, AttributeKind::kType, true)->types.front());
}

void Node::Only(std::string_view name, int64_t value) {
  if (const int64_t given = Int(name, value); given != value) {
    Fail(ErrorCode::kUnsupported, "{} {} is not supported", name, given);
  }
}

ValueType Node::TypeOf(Value value) const {
  return builder_.TypeOf(value);
}

std::optional<int64_t> Node::RankOf(Value value) const {
  const ValueType type = TypeOf(value);
  return type.dims ? std::optional<int64_t>(type.dims->size()) : std::nullopt;
}

std::optional<int64_t> Node::SizeOf(Value value, int64_t axis) const {
  const Dims dims = TypeOf(value).dims.value_or(Dims());
  const int64_t index = axis < 0 ? axis + std::ssize(dims) : axis;
  if (index < 0 || index >= std::ssize(dims) || !dims[index].IsKnown()) {
    return std::nullopt;
  }
  return dims[index].Size();
}

std::optional<IntList> Node::IntsOf(Value value) const {
  return builder_.IntsOf(value);
}

std::optional<double> Node::NumberOf(Value value) const {
  const std::optional<TensorView> constant = builder_.ConstantOf(value);
  if (!constant || constant->shape.Elements() != 1) {
    return std::nullopt;
  }
  return LoadFloat(constant->type, constant->data, 0);
}

Value Node::Op(std::string_view op, const Values& inputs, const Attributes& attributes) {
  return builder_.Op(op, inputs, attributes, Name());
}

Values Node::MultiOp(std::string_view op, const Values& inputs, const Attributes& attributes) {
  return builder_.Node(op, inputs, attributes, Name());
}

Value Node::List(const IntList& values) {
  return builder_.Ints(values);
}

Value Node::FloatList(const std::vector<float>& values) {
  return importer_.Copy(TensorView::Of("", {std::ssize(values)}, values));
}

Value Node::Scalar(double number, DataType type) {
  return builder_.Scalar(number, type);
}

Value Node::Cast(Value x, DataType type) {
  return ElementOf(x) == type ? x : Op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

Value Node::Widen(Value x) {
  const DataType type = ElementOf(x);
  if (type != DataType::kFloat16 && type != DataType::kBFloat16) {
    return x;
  }
  return Op("Cast", {x}, {{"to", static_cast<int64_t>(DataType::kFloat32)}, {"elidable", 1}});
}

Value Node::Concat(const Values& parts, int64_t axis) {
  return Op("Concat", parts, {{"axis", axis}});
}

Value Node::Slice(Value x, int64_t axis, int64_t start, int64_t end) {
  return Op("Slice", {x, List({start}), List({end}), List({axis})});
}

Value Node::Transpose(Value x, const IntList& perm) {
  return Op("Transpose", {x}, {{"perm", perm}});
}

Value Node::Reshape(Value x, Value shape) {
  return Op("Reshape", {x, shape}, {{"allow_zero", 1}});
}

Value Node::AsScalar(Value x) {
  return RankOf(x) == 0 ? x : Reshape(x, List({}));
}

Value Node::Extent(Value x, int64_t axis) {
  const std::optional<int64_t> size = SizeOf(x, axis);
  return size ? List({*size}) : Op("Gather", {Op("Shape", {x}), List({axis})});
}

Value Node::Rank(Value x) {
  const std::optional<int64_t> rank = RankOf(x);
  return rank ? Scalar(static_cast<double>(*rank), DataType::kInt64) : Op("Size", {Op("Shape", {x})});
}

Value Node::Iota(Value count) {
  return Op("Range", {Like(0, count), AsScalar(count), Like(1, count)});
}

Value Node::AxesFrom(Value x, int64_t first) {
  const std::optional<int64_t> rank = RankOf(x);
  const int64_t most = rank.value_or(kMaxRank);
  if (first < -most || first > most) {
    Fail(kMalformed, "{} has no axis {}", ToString(TypeOf(x)), first);
  }
  if (first >= 0 && !rank) {
    return Slice(Iota(Rank(x)), 0, first, kToEnd);
  }
  IntList axes(first < 0 ? -first : *rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return List(axes);
}

Value Node::AlongAxis(Value vector, Value x, int64_t axis) {
  const Value axes = AxesFrom(x, axis);
  if (const std::optional<int64_t> rank = SizeOf(axes, 0)) {
    IntList shape = {-1};
    shape.resize(std::max<int64_t>(*rank, 1), 1);
    return Reshape(vector, List(shape));
  }
  const Value ones = Op("Expand", {List({1}), Op("Shape", {Slice(axes, 0, 1, kToEnd)})});
  return Reshape(vector, Concat({List({-1}), ones}));
}

}  // namespace plait::onnx

#include "graph/op.hpp"

#include <algorithm>
#include <array>

#include <plait/custom_operator.hpp>

#include "core/attribute_value.hpp"
#include "core/fail.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

using Family = std::span<const OpDef> (*)();
constexpr Family kFamilies[] = {
    ElementwiseOps, ViewOps,     ShapeOps,   MovementOps,  ResizeOps,     ReductionOps,    ProductOps,
    WindowOps,      IndexingOps, SignalOps,  SamplingOps,  RecurrentOps,  QuantizationOps, IntegerOps,
    FixedPointOps,  ControlOps,  FormulaOps, AttentionOps, WeightOnlyOps, SparseOps,       PrunedOps};

AttributeValue DefaultOf(const OpDef& op, const AttributeDef& def) {
  if (op.custom != nullptr) {
    return CopyOf(*op.custom->attributes.Find(def.name));
  }
  switch (def.type) {
    case AttributeType::kInt:
      return static_cast<int64_t>(def.default_number);
    case AttributeType::kFloat:
      return def.default_number;
    case AttributeType::kString:
      return std::string(def.choices.substr(0, def.choices.find('|')));
    case AttributeType::kInts:
      break;
  }
  return std::vector<int64_t>();
}

AttributeValue Checked(const AttributeDef& def, const AttributeValue& value) {
  constexpr std::array kTypeNames = {"an integer", "a float", "a string", "a list of integers"};
  if (def.type == AttributeType::kFloat && std::holds_alternative<int64_t>(value)) {
    return static_cast<double>(std::get<int64_t>(value));
  }
  if (value.index() != static_cast<size_t>(def.type)) {
    Fail(ErrorCode::kMalformedModel, "attribute {} must be {}, not {}", Quote(def.name),
         kTypeNames.at(static_cast<size_t>(def.type)), kTypeNames.at(value.index()));
  }
  if (def.type == AttributeType::kString && !def.choices.empty() &&
      !FindChoice(def.choices, std::get<std::string>(value))) {
    Fail(ErrorCode::kUnsupported, "{} {} is not supported; the choices are {}", def.name,
         Quote(std::get<std::string>(value)), def.choices);
  }
  return CopyOf(value);
}

}  // namespace

const OpDef* FindOp(std::string_view name) {
  for (const auto family : kFamilies) {
    for (const OpDef& op : family()) {
      if (op.name == name) {
        return &op;
      }
    }
  }
  return nullptr;
}

const OpDef& GetOp(std::string_view name) {
  const OpDef* op = FindOp(name);
  if (op == nullptr) {
    Fail(ErrorCode::kUnsupported, "there is no operator {}", Quote(name));
  }
  return *op;
}

std::vector<const OpDef*> AllOps() {
  std::vector<const OpDef*> ops;
  for (const auto family : kFamilies) {
    for (const OpDef& op : family()) {
      ops.push_back(&op);
    }
  }
  return ops;
}

Attributes CompleteAttributes(const OpDef& op, const Attributes& given) {
  for (const Attribute& attribute : given.All()) {
    if (std::ranges::count(op.attributes, attribute.name, &AttributeDef::name) == 0) {
      Fail(ErrorCode::kUnsupported, "{} has no attribute {}", op.name, Quote(attribute.name));
    }
  }
  Attributes complete;
  for (const AttributeDef& def : op.attributes) {
    const AttributeValue* value = given.Find(def.name);
    complete.Set(def.name, value != nullptr ? Checked(def, *value) : DefaultOf(op, def));
  }
  return complete;
}

std::optional<size_t> FindChoice(std::string_view choices, std::string_view value) {
  for (size_t position = 0;; ++position) {
    const size_t bar = choices.find('|');
    if (choices.substr(0, bar) == value) {
      return position;
    }
    if (bar == std::string_view::npos) {
      return std::nullopt;
    }
    choices.remove_prefix(bar + 1);
  }
}

}  // namespace plait

#include "graph/custom.hpp"

#include <algorithm>
#include <map>

#include <plait/custom_operator.hpp>

#include "core/element.hpp"
#include "core/foreign_code.hpp"
#include "graph/infer_context.hpp"

namespace plait {
namespace {

/// What an InputSet tells apart.
constexpr size_t kMostInputs = 32;

void Infer(InferContext& context) {
  const OpDef& op = context.Op();
  std::vector<Operand> inputs;
  bool knows_all = true;
  for (const InferInput& input : context.Inputs()) {
    const bool is_shape = input.type != nullptr && op.shape_inputs.Contains(inputs.size());
    const std::optional<Shape> shape = input.type != nullptr ? input.type->StaticShape() : Shape();
    Require(!is_shape || !shape || shape->Elements() <= kMaxTrackedElements,
            "input {} decides a shape, and so may have at most {} elements", inputs.size(),
            kMaxTrackedElements);
    // An empty one is known, though it may have no address.
    static constexpr int64_t kNothing = 0;
    const void* elements = shape && shape->Elements() == 0 ? &kNothing : input.data;
    knows_all = knows_all && shape && (!is_shape || elements != nullptr);
    inputs.push_back({input.type, is_shape ? elements : nullptr});
  }
  std::vector<ValueType> outputs = CallForeign([&] { return op.custom->infer(context.Attrs(), inputs); });
  if (outputs.size() != op.outputs) {
    Fail(ErrorCode::kInternal, "its shape function gave {} types for {} outputs", outputs.size(), op.outputs);
  }
  for (const ValueType& output : outputs) {
    if (output.element > kLastDataType || (knows_all && !output.StaticShape())) {
      Fail(ErrorCode::kInternal, "its shape function gave {} for inputs that are all known",
           ToString(output));
    }
  }
  context.Result().outputs = std::move(outputs);
}

/// An OpDef, with all that it points to.
struct Declaration : OpDef {
  std::shared_ptr<const CustomOperator> owner;
  std::string whole_name;
  std::vector<AttributeDef> attribute_defs;
};

void Check(const CustomOperator* custom) {
  Require(custom != nullptr && !custom->name.empty(), "a custom operator is null, or has no name");
  const std::string name = Quote(custom->name);
  Require(custom->infer != nullptr, "custom operator {} has no shape function", name);
  Require(custom->inputs > 0 && custom->inputs <= kMostInputs &&
              custom->optional_inputs <= kMostInputs - custom->inputs && custom->outputs > 0 &&
              custom->outputs != kVariadic,
          "custom operator {} must have from 1 to {} inputs, and an output", name, kMostInputs);
  for (const size_t input : custom->shape_inputs) {
    Require(input < custom->inputs + custom->optional_inputs, "custom operator {} has no input {}", name,
            input);
  }
}

}  // namespace

void CheckCustomOperators(const CustomOperators& operators) {
  for (auto custom = operators.begin(); custom != operators.end(); ++custom) {
    Check(custom->get());
    Require(std::none_of(operators.begin(), custom,
                         [&](const auto& earlier) { return earlier->name == (*custom)->name; }),
            "two custom operators are named {}", Quote((*custom)->name));
  }
}

std::shared_ptr<const CustomOperator> FindCustomOperator(const CustomOperators& operators,
                                                         std::string_view name) {
  const auto found = std::ranges::find(operators, name, &CustomOperator::name);
  return found != operators.end() ? *found : nullptr;
}

std::shared_ptr<const CustomOperator> CustomOperatorOf(const OpDef& op) {
  return op.custom != nullptr ? static_cast<const Declaration&>(op).owner : nullptr;
}

void CheckAgainstLoad(std::span<const ValueType> planned, std::span<const ValueType> at_load,
                      size_t outputs) {
  std::map<int32_t, Dim> sizes;
  const auto fits = [&](Dim size, Dim then) {
    return size == (then.IsKnown() ? then : sizes.try_emplace(then.Symbol(), size).first->second);
  };
  for (size_t index = 0; index < planned.size(); ++index) {
    const ValueType& then = at_load[index];
    const bool holds = planned[index].element == then.element &&
                       (!then.dims || std::ranges::equal(planned[index].dims.value(), *then.dims, fits));
    if (!holds && index + outputs >= planned.size()) {
      Fail(ErrorCode::kInternal,
           "its shape function gives {} for output {}, against what it gave at load: {}, with the sizes that "
           "it "
           "took from its inputs",
           ToString(planned[index]), index + outputs - planned.size(), ToString(then));
    }
  }
}

const OpDef& Declare(const std::shared_ptr<const CustomOperator>& custom, CustomOpDefs& declared) {
  Check(custom.get());
  for (const std::shared_ptr<const OpDef>& known : declared) {
    if (known->custom->name == custom->name) {
      Require(known->custom == custom.get(), "two custom operators are named {}", Quote(custom->name));
      return *known;
    }
  }
  const auto op = std::make_shared<Declaration>();
  op->name = op->whole_name = std::string(kCustomPrefix) + custom->name;
  op->version = custom->version;
  op->required_inputs = custom->inputs;
  op->max_inputs = custom->inputs + custom->optional_inputs;
  op->outputs = custom->outputs;
  for (const Attribute& attribute : custom->attributes.All()) {
    op->attribute_defs.push_back({attribute.name, static_cast<AttributeType>(attribute.value.index())});
  }
  op->attributes = op->attribute_defs;
  op->infer = Infer;
  for (const size_t input : custom->shape_inputs) {
    op->shape_inputs.Add(input);
  }
  op->custom = custom.get();
  op->owner = custom;
  return *declared.emplace_back(op);
}

}  // namespace plait

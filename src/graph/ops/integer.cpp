#include "graph/ops/integer.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "graph/infer_context.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

constexpr auto kFloat32 = DataType::kFloat32;

void RequirePresent(const InferContext& context, size_t input) {
  Require(context.Has(input), "input {} is missing", input);
}

void RequireActivation(const InferContext& context, size_t input) {
  RequirePresent(context, input);
  Require(IsQuantizedActivation(context.Element(input)), "input {} must be i8, u8 or i16, not {}", input,
          ToString(context.Element(input)));
}

void RequireBytes(const InferContext& context, size_t input) {
  Require(IsByte(context.Element(input)), "input {} must be i8 or u8, not {}", input,
          ToString(context.Element(input)));
}

void RequireScalar(const InferContext& context, size_t input, DataType type) {
  RequirePresent(context, input);
  context.RequireElement(input, type);
  context.DimsOfRank(input, 0);
}

void SetQuantizedOutput(InferContext& context, size_t zero_point) {
  RequireActivation(context, zero_point);
  context.DimsOfRank(zero_point, 0);
  context.Output().element = context.Element(zero_point);
}

/// Gives the output the shape that `of_floats` would for the first `count` inputs, if the first `integers` of
/// them were f32.
void InferAsFloats(InferContext& context, const OpDef& of_floats, const Attributes& attributes,
                   size_t integers, size_t count) {
  std::array<ValueType, 2> types;
  std::vector<InferInput> inputs(context.Inputs().begin(),
                                 context.Inputs().begin() + static_cast<ptrdiff_t>(count));
  for (size_t input = 0; input < integers; ++input) {
    types[input].dims = inputs[input].type->dims;
    inputs[input] = {&types[input]};
  }
  InferContext floats(of_floats, attributes, inputs, context.Symbols());
  floats.Run();
  context.Output().dims = floats.Output().dims;
}

/// `back` counts axes from the end, starting with 1.
void RequireSameAlong(const InferContext& context, size_t input, int64_t back) {
  const Dims* dims = context.DimsOf(input);
  if (dims != nullptr && back <= std::ssize(*dims)) {
    const Dim size = dims->end()[-back];
    Require(!size.IsKnown() || size == 1, "input {} must have size 1 along axis {}, not {}", input, -back,
            size.Size());
  }
}

/// A zero point or a scale of a product's operand 0 or 1. It may not vary among the terms of one sum.
void CheckParameter(InferContext& context, bool is_conv, size_t operand, size_t input) {
  RequireBroadcastsToOutput(context, input);
  const Dims* dims = context.DimsOf(input);
  if (!is_conv) {
    RequireSameAlong(context, input, static_cast<int64_t>(operand) + 1);
  } else if (operand == 0) {
    context.DimsOfRank(input, 0);
  } else {
    Require(dims == nullptr || dims->size() <= 1,
            "input {}, a zero point or a scale of the weights, must be a scalar or a vector", input);
  }
}

void RequireMatrices(const InferContext& context) {
  for (const size_t input : {0, 1}) {
    Require(context.DimsOf(input) == nullptr || context.DimsOf(input)->size() >= 2,
            "input {} must have at least two axes", input);
  }
}

void InferExactProduct(InferContext& context, std::string_view of_floats) {
  constexpr size_t kFirstZeroPoint = 2;
  context.Output().element = DataType::kInt32;
  for (const size_t operand : {0, 1}) {
    RequireBytes(context, operand);
    context.RequireSameElements({operand, kFirstZeroPoint + operand});
  }
  const OpDef& op = GetOp(of_floats);
  InferAsFloats(context, op, CompleteAttributes(op, context.Attrs()), 2, 2);
  RequireMatrices(context);
  for (const size_t operand : {0, 1}) {
    CheckParameter(context, op.Is(kChannelsLast), operand, kFirstZeroPoint + operand);
  }
}

void InferPair(InferContext& context) {
  SetQuantizedOutput(context, PairInput::kZeroOfY);
  RequireActivation(context, PairInput::kA);
  context.RequireSameElements({PairInput::kA, PairInput::kB, PairInput::kZeroOfY});
  for (const size_t operand : {0, 1}) {
    RequireScalar(context, PairInput::kZeroOfA + operand, context.Element(operand));
    RequireScalar(context, PairInput::kScaleOfA + operand, kFloat32);
  }
  InferAsFloats(context, GetOp("Add"), {}, 2, 2);
}

void InferLookup(InferContext& context) {
  context.Output().element = context.Element(1);
  RequireActivation(context, 0);
  RequireActivation(context, 1);
  Unify(context.DimsOfRank(1, 1)[0], int64_t{1} << BitsOf(context.Element(0)),
        "the table's length and the count of values that input 0 can have");
  if (const Dims* dims = context.DimsOf(0)) {
    context.Output().dims = *dims;
  }
}

constexpr AttributeDef kConvAttributes[] = {
    {"strides", AttributeType::kInts},
    {"dilations", AttributeType::kInts},
    {"pads", AttributeType::kInts},
    {"auto_pad", AttributeType::kString, 0, "explicit|same_upper|same_lower"},
    {"groups", AttributeType::kInt, 1}};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr AttributeDef kPairAttributes[] = {{"alpha", AttributeType::kFloat, -kInfinity},
                                            {"beta", AttributeType::kFloat, kInfinity}};

constexpr OpDef Pair(std::string_view name) {
  return {.name = name,
          .required_inputs = PairInput::kZeroOfY + 1,
          .max_inputs = PairInput::kZeroOfY + 1,
          .attributes = kPairAttributes,
          .infer = InferPair,
          .broadcast_inputs = {PairInput::kA, PairInput::kB}};
}

constexpr OpDef kOps[] = {
    {.name = "IntegerMatMul",
     .required_inputs = 4,
     .max_inputs = 4,
     .infer = [](InferContext& context) { InferExactProduct(context, "MatMul"); },
     .traits = kManyTerms,
     .broadcast_inputs = {2, 3}},
    {.name = "IntegerConv",
     .required_inputs = 4,
     .max_inputs = 4,
     .attributes = kConvAttributes,
     .infer = [](InferContext& context) { InferExactProduct(context, "Conv"); },
     .traits = kChannelsLast | kManyTerms,
     .broadcast_inputs = {2, 3}},
    Pair("QuantizedAdd"),
    Pair("QuantizedMul"),
    {.name = "Lookup", .required_inputs = 2, .max_inputs = 2, .infer = InferLookup},
};

}  // namespace

void InferQuantizedProduct(InferContext& context, std::string_view of_floats) {
  using In = ProductInput;
  context.Output().element = kFloat32;
  if (context.Has(In::kZeroOfY)) {
    SetQuantizedOutput(context, In::kZeroOfY);
    const ActivationKind kind = ActivationOf(of_floats, context.Attrs()).kind;
    Require(kind <= ActivationKind::kClip && !context.Has(In::kResidual),
            "a quantised result can have no residual, and no activation but Relu or Clip");
  }
  RequireActivation(context, In::kX);
  RequireBytes(context, In::kWeights);
  for (const size_t operand : {0, 1}) {
    RequirePresent(context, In::kZeroOfX + operand);
    RequirePresent(context, In::kScaleOfX + operand);
    context.RequireSameElements({operand, In::kZeroOfX + operand});
    context.RequireElement(In::kScaleOfX + operand, kFloat32);
  }
  const OpDef& op = GetOp(of_floats);
  InferAsFloats(context, op, context.Attrs(), 2, op.max_inputs);
  RequireMatrices(context);
  for (const size_t operand : {0, 1}) {
    CheckParameter(context, op.Is(kChannelsLast), operand, In::kZeroOfX + operand);
    CheckParameter(context, op.Is(kChannelsLast), operand, In::kScaleOfX + operand);
  }
}

void InferRescaled(InferContext& context, std::string_view of_floats) {
  const OpDef& op = GetOp(of_floats);
  SetQuantizedOutput(context, op.max_inputs + RescaledInput::kZeroOfY);
  context.RequireSameElements({0, op.max_inputs + RescaledInput::kZeroOfY});
  RequireScalar(context, op.max_inputs + RescaledInput::kZeroOfX, context.Element(0));
  RequireScalar(context, op.max_inputs + RescaledInput::kScale, kFloat32);
  InferAsFloats(context, op, context.Attrs(), 1, op.max_inputs);
}

std::span<const OpDef> IntegerOps() {
  return kOps;
}

}  // namespace plait

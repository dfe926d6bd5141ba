#include "graph/ops/weight_only.hpp"

#include <array>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

constexpr size_t kWeights = 1;

/// The output is what the operator `of_floats` would give, with the weights as f32.
void InferAs(InferContext& context, std::string_view of_floats) {
  Require(context.Has(kWeightScaleInput) && context.Has(kWeightZeroPointInput),
          "the scale and the zero point cannot be left out");
  const DataType stored = context.Element(kWeights);
  Require(IsInteger(stored) && BitsOf(stored) <= 8, "the weights must be integers of 4 or 8 bits, not {}",
          ToString(stored));
  context.RequireElement(0, DataType::kFloat32);
  context.RequireElement(kWeightScaleInput, DataType::kFloat32);
  context.RequireSameElements({kWeights, kWeightZeroPointInput});

  std::array<ValueType, kWeightScaleInput> types;
  std::array<InferInput, kWeightScaleInput> operands;
  for (size_t input = 0; input < types.size(); ++input) {
    if (context.Has(input)) {
      types[input].element = input == kWeights ? DataType::kFloat32 : context.Element(input);
      if (const Dims* dims = context.DimsOf(input)) {
        types[input].dims = *dims;
      }
      operands[input].type = &types[input];
    }
  }
  InferContext floats(GetOp(of_floats), context.Attrs(), operands, context.Symbols());
  floats.Run();
  context.Output().dims = floats.Output().dims;
}

/// The scale and the zero point have the rank of `sizes`, and on each axis that size or 1.
void RequireParameters(const InferContext& context, const Dims& sizes) {
  for (const size_t input : {kWeightScaleInput, kWeightZeroPointInput}) {
    const Dims dims = context.DimsOfRank(input, sizes.size());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].IsKnown() && dims[axis] != 1) {
        Unify(dims[axis], sizes[axis],
              "the sizes of a scale or a zero point and those that the weights need");
      }
    }
  }
}

void InferMatMul(InferContext& context) {
  InferAs(context, "MatMul");
  const int64_t block = context.Attrs().Int("block");
  Require(block >= 0, "block is {}, which is negative", block);
  Dims sizes = context.DimsOfRank(kWeights, 2);
  if (block == 0) {
    sizes[0] = 1;
  } else {
    sizes[0] = sizes[0].IsKnown() ? Dim(DivideUp(sizes[0].Size(), block)) : Dim::Dynamic();
  }
  RequireParameters(context, sizes);
}

void InferConv(InferContext& context) {
  InferAs(context, "Conv");
  const Dims* weights = context.DimsOf(kWeights);
  RequireParameters(context, {1, weights != nullptr ? weights->front() : Dim::Dynamic()});
}

constexpr AttributeDef kActivationName{"activation", AttributeType::kString, 0, kActivationNames};
constexpr AttributeDef kAlpha{"alpha", AttributeType::kFloat};
constexpr AttributeDef kBeta{"beta", AttributeType::kFloat};

constexpr AttributeDef kMatMulAttributes[] = {{"block"}, kActivationName, kAlpha, kBeta};
constexpr AttributeDef kConvAttributes[] = {
    {"strides", AttributeType::kInts},
    {"dilations", AttributeType::kInts},
    {"pads", AttributeType::kInts},
    {"auto_pad", AttributeType::kString, 0, "explicit|same_upper|same_lower"},
    {"groups", AttributeType::kInt, 1},
    kActivationName,
    kAlpha,
    kBeta};

constexpr OpDef kOps[] = {
    {.name = "WeightOnlyMatMul",
     .required_inputs = 2,
     .max_inputs = kWeightZeroPointInput + 1,
     .attributes = kMatMulAttributes,
     .infer = InferMatMul,
     .traits = kHasEpilogue | kManyTerms,
     .broadcast_inputs = {kResidualInput}},
    {.name = "WeightOnlyConv",
     .required_inputs = 2,
     .max_inputs = kWeightZeroPointInput + 1,
     .attributes = kConvAttributes,
     .infer = InferConv,
     .traits = kHasEpilogue | kChannelsLast | kManyTerms,
     .broadcast_inputs = {kResidualInput}},
};

}  // namespace

std::span<const OpDef> WeightOnlyOps() {
  return kOps;
}

}  // namespace plait

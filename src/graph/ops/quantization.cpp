#include <array>

#include "core/element.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

constexpr size_t kScale = 1;
constexpr size_t kZeroPoint = 2;
// The inputs of a product, after its two operands.
constexpr size_t kFirstZeroPoint = 2;
constexpr size_t kSecondZeroPoint = 3;

void RequireInteger(const InferContext& context, size_t input, size_t most_bits) {
  const DataType type = context.Element(input);
  Require(IsInteger(type) && BitsOf(type) <= most_bits,
          "input {} must be an integer of at most {} bits, not {}", input, most_bits, ToString(type));
}

/// A scale or a zero point may be stretched to the output, but never the other way.
void RequireBroadcasts(InferContext& context, size_t input) {
  const Dims* dims = context.DimsOf(input);
  const std::optional<Dims>& output = context.Output().dims;
  if (dims == nullptr || !output) {
    return;
  }
  Require(dims->size() <= output->size(), "input {} has a higher rank than the output", input);
  for (int64_t back = 1; back <= std::ssize(*dims); ++back) {
    if (const Dim size = dims->end()[-back]; size.IsKnown() && size != 1) {
      Unify(size, output->end()[-back], "the sizes of a scale or a zero point and of the output");
    }
  }
}

void InferConversion(InferContext& context) {
  context.RequireElement(kScale, DataType::kFloat32);
  if (const Dims* dims = context.DimsOf(0)) {
    context.Output().dims = *dims;
  }
  RequireBroadcasts(context, kScale);
  RequireBroadcasts(context, kZeroPoint);
}

void InferQuantize(InferContext& context) {
  context.Output().element = context.Element(kZeroPoint);
  context.RequireElement(0, DataType::kFloat32);
  RequireInteger(context, kZeroPoint, 16);
  InferConversion(context);
}

void InferDequantize(InferContext& context) {
  context.Output().element = DataType::kFloat32;
  RequireInteger(context, 0, 32);
  context.RequireSameElements({0, kZeroPoint});
  InferConversion(context);
}

/// The output has the shape that the operator `of_floats` would give.
void InferProduct(InferContext& context, std::string_view of_floats) {
  context.Output().element = DataType::kInt32;
  std::array<ValueType, 2> types;
  for (size_t input = 0; input < types.size(); ++input) {
    const DataType type = context.Element(input);
    Require(type == DataType::kInt8 || type == DataType::kUInt8, "input {} must be i8 or u8, not {}", input,
            ToString(type));
    context.RequireSameElements({input, kFirstZeroPoint + input});
    if (const Dims* dims = context.DimsOf(input)) {
      types[input].dims = *dims;
    }
  }
  const OpDef& op = GetOp(of_floats);
  const Attributes attributes = CompleteAttributes(op, context.Attrs());
  const InferInput operands[] = {{&types.front()}, {&types.back()}};
  InferContext floats(op, attributes, operands, context.Symbols());
  floats.Run();
  context.Output().dims = floats.Output().dims;
  RequireBroadcasts(context, kFirstZeroPoint);
  RequireBroadcasts(context, kSecondZeroPoint);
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

void InferIntegerMatMul(InferContext& context) {
  InferProduct(context, "MatMul");
  for (const size_t input : {0, 1}) {
    Require(context.DimsOf(input) == nullptr || context.DimsOf(input)->size() >= 2,
            "input {} must have at least two axes", input);
  }
  RequireSameAlong(context, kFirstZeroPoint, 1);
  RequireSameAlong(context, kSecondZeroPoint, 2);
}

void InferIntegerConv(InferContext& context) {
  InferProduct(context, "Conv");
  context.DimsOfRank(kFirstZeroPoint, 0);
  const Dims* dims = context.DimsOf(kSecondZeroPoint);
  Require(dims == nullptr || dims->size() <= 1, "the zero point of the weights must be a scalar or a vector");
}

constexpr OpDef Conversion(std::string_view name, void (*infer)(InferContext&)) {
  return {.name = name,
          .required_inputs = 3,
          .max_inputs = 3,
          .infer = infer,
          .traits = kElementwise,
          .broadcast_inputs = {kScale, kZeroPoint}};
}

constexpr AttributeDef kConvAttributes[] = {
    {"strides", AttributeType::kInts},
    {"dilations", AttributeType::kInts},
    {"pads", AttributeType::kInts},
    {"auto_pad", AttributeType::kString, 0, "explicit|same_upper|same_lower"},
    {"groups", AttributeType::kInt, 1}};

constexpr OpDef kOps[] = {
    Conversion("Quantize", InferQuantize),
    Conversion("Dequantize", InferDequantize),
    {.name = "IntegerMatMul",
     .required_inputs = 4,
     .max_inputs = 4,
     .infer = InferIntegerMatMul,
     .broadcast_inputs = {kFirstZeroPoint, kSecondZeroPoint}},
    {.name = "IntegerConv",
     .required_inputs = 4,
     .max_inputs = 4,
     .attributes = kConvAttributes,
     .infer = InferIntegerConv,
     .traits = kChannelsLast,
     .broadcast_inputs = {kFirstZeroPoint, kSecondZeroPoint}},
};

}  // namespace

std::span<const OpDef> QuantizationOps() {
  return kOps;
}

}  // namespace plait

#include "graph/ops/attention.hpp"

#include <utility>

#include "core/strides.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

/// The sizes of the product of two batches of matrices.
Dims ProductOf(const InferContext& context, const Dims& a, const Dims& b, std::string_view inner) {
  Unify(a.back(), b.end()[-2], inner);
  Dims dims = context.Broadcast(BatchOf(a), BatchOf(b));
  dims.push_back(a.end()[-2]);
  dims.push_back(b.back());
  return dims;
}

void InferAttention(InferContext& context) {
  context.RequireFloat(0);
  context.RequireSameElements({0, 1, 2});
  // Masks are written with the lowest f32, which no 16-bit float has.
  if (context.Has(kMaskInput) &&
      (context.Element(kMaskInput) != DataType::kFloat32 || BitsOf(context.Element(0)) != 16)) {
    context.RequireSameElements({0, kMaskInput});
  }
  for (const char* flag : {"zero_nan", "swap"}) {
    const int64_t value = context.Attrs().Int(flag);
    Require(value == 0 || value == 1, "attribute \"{}\" must be 0 or 1, not {}", flag, value);
  }
  bool has_ranks = !context.Has(kMaskInput) || context.DimsOf(kMaskInput) != nullptr;
  for (size_t input = 0; input < kMaskInput; ++input) {
    const Dims* dims = context.DimsOf(input);
    Require(dims == nullptr || dims->size() >= 2, "input {} must have at least two axes", input);
    has_ranks = has_ranks && dims != nullptr;
  }
  if (!has_ranks) {
    return;
  }
  Dims scores = ProductOf(context, *context.DimsOf(0), *context.DimsOf(1), "the depths of q and k");
  if (context.Has(kMaskInput)) {
    scores = context.Broadcast(scores, *context.DimsOf(kMaskInput));
  }
  Dims dims = ProductOf(context, scores, *context.DimsOf(2), "the keys of the scores and of v");
  if (context.Attrs().Int("swap") != 0) {
    Require(dims.size() >= 3, "swap needs an output of at least three axes");
    std::swap(dims.end()[-3], dims.end()[-2]);
  }
  context.Output().dims = std::move(dims);
}

/// `rank` is the output's, to which the tensor broadcasts.
MatrixStrides MatricesOf(const PlannedTensor& tensor, size_t rank) {
  const Strides strides = BroadcastTo(tensor, Shape::Filled(rank, 1)).strides;
  return {Strides(std::span(strides.begin(), rank - 2)), strides[rank - 2], strides[rank - 1]};
}

constexpr AttributeDef kAttributes[] = {{"scale", AttributeType::kFloat, 1}, {"zero_nan"}, {"swap"}};

constexpr OpDef kOps[] = {
    {.name = "Attention",
     .required_inputs = 3,
     .max_inputs = 4,
     .attributes = kAttributes,
     .infer = InferAttention,
     .traits = kKeepsRange | kManyTerms,
     .wide_inputs = {kMaskInput}},
};

}  // namespace

AttentionGeometry AttentionGeometryOf(const Attributes& attributes, const WorkingMemDescriptor& tensors) {
  PlannedTensor y = tensors.Output();
  const size_t rank = y.shape.Rank();
  if (attributes.Int("swap") != 0) {
    std::swap(y.shape[rank - 3], y.shape[rank - 2]);
    std::swap(y.strides[rank - 3], y.strides[rank - 2]);
  }
  const PlannedTensor& v = tensors.Input(2);
  return {
      .batch = Shape(std::span(y.shape.begin(), rank - 2)),
      .rows = y.shape[rank - 2],
      .keys = v.shape[v.shape.Rank() - 2],
      .depth = tensors.Input(0).shape.Back(),
      .width = y.shape.Back(),
      .q = MatricesOf(tensors.Input(0), rank),
      .k = MatricesOf(tensors.Input(1), rank),
      .v = MatricesOf(v, rank),
      .mask = MatricesOf(tensors.HasInput(kMaskInput) ? tensors.Input(kMaskInput) : PlannedTensor(), rank),
      .y = MatricesOf(y, rank)};
}

std::span<const OpDef> AttentionOps() {
  return kOps;
}

}  // namespace plait

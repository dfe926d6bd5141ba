#include "graph/ops/pruned.hpp"

#include <algorithm>
#include <vector>

#include "graph/infer_context.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/families.hpp"
#include "graph/ops/integer.hpp"

namespace plait {
namespace {

using In = ProductInput;

/// The output is what `plain` would give, with its last axis first if it is transposed.
void InferAs(InferContext& context, std::string_view plain) {
  ValueType weights{context.Element(In::kWeights), context.DimsOfRank(In::kWeights, 2)};
  if (context.Attrs().Int("transpose_weights") != 0) {
    std::ranges::reverse(*weights.dims);
  }
  Require(context.Attrs().Int("or_plain") == 0 ||
              (context.Attrs().Int("transpose_weights") == 0 && context.Attrs().Int("transpose_result") == 0),
          "with or_plain nothing may be transposed");
  std::vector<InferInput> inputs(context.Inputs().begin(), context.Inputs().end());
  inputs[In::kWeights] = {&weights};
  if (context.Has(In::kZeroOfY)) {
    context.Output().element = context.Element(In::kZeroOfY);
  } else {
    context.Output().element = DataType::kFloat32;
  }
  InferContext product(GetOp(plain), context.Attrs(), inputs, context.Symbols());
  product.Run();
  std::optional<Dims>& dims = context.Output().dims = product.Output().dims;
  if (context.Attrs().Int("transpose_result") != 0) {
    Require(!context.Has(In::kResidual), "a transposed result can have no residual");
    if (dims) {
      std::rotate(dims->begin(), dims->end() - 1, dims->end());
    }
  }
}

void InferFloats(InferContext& context) {
  context.RequireElement(In::kX, DataType::kFloat32);
  InferAs(context, "MatMul");
}

void InferBytes(InferContext& context) {
  InferAs(context, "QuantizedMatMul");
  for (const size_t input : {In::kZeroOfWeights, In::kScaleOfWeights}) {
    const Dims* dims = context.DimsOf(input);
    Require(dims == nullptr || dims->size() <= 1,
            "input {}, a zero point or a scale of the weights, must be a scalar or a vector", input);
  }
}

constexpr AttributeDef kAttributes[] = {{"activation", AttributeType::kString, 0, kActivationNames},
                                        {"alpha", AttributeType::kFloat},
                                        {"beta", AttributeType::kFloat},
                                        {"transpose_weights"},
                                        {"transpose_result"},
                                        {"or_plain"},
                                        {"network_bytes"}};

// They lack kHasEpilogue, since nothing more may be fused along the last axis of a transposed result.
constexpr OpDef Pruned(std::string_view name, size_t inputs, void (*infer)(InferContext&)) {
  return {.name = name,
          .required_inputs = 2,
          .max_inputs = inputs,
          .attributes = kAttributes,
          .infer = infer,
          .broadcast_inputs = {In::kResidual}};
}

constexpr OpDef kOps[] = {Pruned("PrunedMatMul", In::kResidual + 1, InferFloats),
                          Pruned("PrunedQuantizedMatMul", In::kZeroOfY + 1, InferBytes)};

/// In runs of a fixed length, which compilers turn into vectors.
template <class IsKept>
int64_t Count(int64_t elements, const IsKept& is_kept) {
  constexpr int kRun = 64;
  int64_t count = 0;
  int64_t at = 0;
  for (; at + kRun <= elements; at += kRun) {
    int32_t in_run = 0;
    for (int i = 0; i < kRun; ++i) {
      in_run += is_kept(at + i) ? 1 : 0;
    }
    count += in_run;
  }
  for (; at < elements; ++at) {
    count += is_kept(at) ? 1 : 0;
  }
  return count;
}

int64_t CountBytes(const WeightMatrix& weights) {
  const auto* zeros = static_cast<const uint8_t*>(weights.zero_points);
  const int64_t length = weights.is_transposed ? weights.depth : weights.columns;
  int64_t count = 0;
  for (int64_t line = 0; line < (weights.is_transposed ? weights.columns : weights.depth); ++line) {
    const uint8_t* bytes = static_cast<const uint8_t*>(weights.data) + line * length;
    if (weights.is_transposed || weights.zero_point_stride == 0) {
      count += Count(length, [bytes, zero = zeros[line * weights.zero_point_stride]](int64_t i) {
        return bytes[i] != zero;
      });
    } else {
      count += Count(length, [=](int64_t i) { return bytes[i] != zeros[i]; });
    }
  }
  return count;
}

}  // namespace

double WeightMatrix::Density() const {
  const auto* floats = static_cast<const float*>(data);
  const int64_t count = type == DataType::kFloat32
                            ? Count(depth * columns, [=](int64_t i) { return floats[i] != 0; })
                            : CountBytes(*this);
  return static_cast<double>(count) / static_cast<double>(depth * columns);
}

bool IsPruned(std::string_view op) {
  return std::ranges::count(kOps, op, &OpDef::name) != 0;
}

bool HasWeightsOnLeft(const NodeInfo& node) {
  return node.op == "MatMul" && node.inputs[In::kX].constant != nullptr &&
         node.inputs[In::kWeights].constant == nullptr;
}

std::optional<WeightMatrix> WeightsOf(const NodeInfo& node) {
  const bool is_conv = node.op == "Conv" || node.op == "QuantizedConv" || node.op == "PooledConv";
  const bool is_pruned = IsPruned(node.op);
  if (!is_conv && !is_pruned && node.op != "MatMul" && node.op != "QuantizedMatMul") {
    return std::nullopt;
  }
  const Operand& operand = node.inputs[HasWeightsOnLeft(node) ? In::kX : In::kWeights];
  const DataType type = operand.type->element;
  const bool is_quantized = node.HasInput(In::kZeroOfWeights);
  const Shape shape = operand.constant != nullptr ? operand.type->StaticShape().value() : Shape();
  if ((is_conv ? shape.Rank() < 2 : shape.Rank() != 2) || shape.Elements() == 0 ||
      (!is_quantized && type != DataType::kFloat32)) {
    return std::nullopt;
  }
  const bool is_transposed =
      is_conv || HasWeightsOnLeft(node) || (is_pruned && node.attributes.Int("transpose_weights") != 0);
  const int64_t columns = shape[is_transposed ? 0 : 1];
  WeightMatrix weights{type, operand.constant, shape.Elements() / columns, columns, is_transposed};
  if (is_quantized) {
    const Operand& zero = node.inputs[In::kZeroOfWeights];
    const int64_t count = zero.constant != nullptr ? zero.type->StaticShape().value().Elements() : 0;
    if (count != 1 && (count != columns || zero.type->dims.value().back() != columns)) {
      return std::nullopt;
    }
    weights.zero_points = zero.constant;
    weights.zero_point_stride = count == 1 ? 0 : 1;
  }
  return weights;
}

std::span<const OpDef> PrunedOps() {
  return kOps;
}

}  // namespace plait

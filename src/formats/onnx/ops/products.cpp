// Matrix products, determinants and convolutions.
#include <array>
#include <cmath>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/compose/sizes.hpp"
#include "formats/onnx/ops/convolution.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/ops/sparse_products.hpp"
#include "formats/onnx/tensor.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

Values MatMul(Node& node) {
  const auto factor = [&](size_t index) {
    const std::optional<HugeMatrix> matrix = node.Matrix(index);
    return Factor{matrix ? Value{} : node.Input(index), matrix};
  };
  const Factor a = factor(0);
  return {Multiply(node, a, factor(1))};
}

Factor GemmOperand(Node& node, size_t index, std::string_view transposed, bool widens) {
  const bool is_transposed = node.Int(transposed, 0) != 0;
  if (const std::optional<HugeMatrix> huge = node.Matrix(index)) {
    return {.matrix = is_transposed ? huge->Transposed() : *huge};
  }
  const Value matrix = node.Input(index);
  if (node.RankOf(matrix).value_or(2) != 2) {
    Fail(kMalformed, "input {} must be a matrix, and is {}", index, ToString(node.TypeOf(matrix)));
  }
  const Value oriented = is_transposed ? node.Transpose(matrix, {1, 0}) : matrix;
  return {widens ? node.Widen(oriented) : oriented};
}

Value GemmTerm(Node& node, Value x, std::string_view attribute) {
  const double factor = node.Float(attribute, 1);
  if (!IsFloat(node.ElementOf(x)) && factor != std::trunc(factor)) {
    Fail(ErrorCode::kUnsupported, "{} {} is not supported for integers", attribute, factor);
  }
  return factor == 1 ? x : node.Op("Mul", {x, node.Like(factor, x)});
}

/// `c`, or an error if adding it would stretch the product of `a` and `b`. Add refuses any other misfit.
Value Addend(Node& node, Value c, Value a, Value b) {
  if (!node.RankOf(c)) {
    c = node.Op("EnsureShape", {node.Op("Expand", {c, node.List({1, 1})})},
                {{"sizes", IntList{kDynamic, kDynamic}}});
  }
  const int64_t rank = node.RankOf(c).value_or(2);
  if (rank > 2) {
    Fail(kMalformed, "C must broadcast to a matrix, and is {}", ToString(node.TypeOf(c)));
  }
  for (int64_t axis = -rank; axis < 0; ++axis) {
    const Value operand = axis == -1 ? b : a;
    if (node.SizeOf(c, axis) != 1 && node.SizeOf(operand, axis).value_or(1) == 1) {
      const Value size = node.Extent(c, axis);
      const Value fits =
          node.Op("Or", {Equals(node, size, 1), node.Op("Equal", {size, node.Extent(operand, axis)})});
      c = Require(node, c, fits, "C must broadcast to the shape of the product");
    }
  }
  return c;
}

Values Gemm(Node& node) {
  const double beta = node.Float("beta", 1);
  // A factor may bring back into range a term that overflows half precision.
  const bool is_scaled = node.Float("alpha", 1) != 1 || (beta != 0 && beta != 1);
  const auto widened = [&](Value x) { return is_scaled ? node.Widen(x) : x; };
  const Factor a = GemmOperand(node, 0, "transA", is_scaled);
  const Factor b = GemmOperand(node, 1, "transB", is_scaled);
  Value y = GemmTerm(node, Multiply(node, a, b, is_scaled), "alpha");
  // As in BLAS, a beta of zero leaves C out, NaN and all.
  if (const Value c = node.OptionalInput(2); c && beta != 0) {
    const Value addend = Addend(node, c, a.dense ? a.dense : y, b.dense ? b.dense : y);
    y = node.Op("Add", {y, GemmTerm(node, widened(addend), "beta")});
  }
  return {Narrow(
      node, y,
      a.matrix ? ElementTypeOf(a.matrix->tensor->sparse_parts[0].data_type) : node.ElementOf(node.Input(0)))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Col2Im", Col2Im},
    {"Conv", Conv},
    {"ConvTranspose", ConvTranspose},
    {"DeformConv", DeformConv},
    {"Det", Same<1>},
    {"Gemm", Gemm},
    {"MatMul", MatMul},
});

}  // namespace

Operators ProductOperators() {
  return kOperators;
}

}  // namespace plait::onnx

// Matrix products and convolutions.
#include <array>
#include <cmath>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/convolution.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

Value GemmOperand(Node& node, size_t index, std::string_view transposed) {
  const Value matrix = node.Input(index);
  if (node.RankOf(matrix).value_or(2) != 2) {
    Fail(kMalformed, "input {} must be a matrix, and is {}", index, ToString(node.TypeOf(matrix)));
  }
  return node.Flag(transposed) ? node.Transpose(matrix, {1, 0}) : matrix;
}

Value GemmTerm(Node& node, Value x, std::string_view attribute) {
  const double factor = node.Float(attribute, 1);
  if (!IsFloat(node.ElementOf(x)) && factor != std::trunc(factor)) {
    Fail(ErrorCode::kUnsupported, "{} {} is not supported for integers", attribute, factor);
  }
  return factor == 1 ? x : node.Op("Mul", {x, node.Like(factor, x)});
}

Values Gemm(Node& node) {
  const Value product = node.Op("MatMul", {GemmOperand(node, 0, "transA"), GemmOperand(node, 1, "transB")});
  const Value y = GemmTerm(node, product, "alpha");
  const Value c = node.OptionalInput(2);
  // As in BLAS, a beta of zero leaves C out, NaN and all.
  if (node.Float("beta", 1) == 0 || !c) {
    return {y};
  }
  return {node.Op("Add", {y, GemmTerm(node, c, "beta")})};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Col2Im", Col2Im},
    {"Conv", Conv},
    {"ConvTranspose", ConvTranspose},
    {"DeformConv", DeformConv},
    {"Gemm", Gemm},
    {"MatMul", Same<2>},
});

}  // namespace

Operators ProductOperators() {
  return kOperators;
}

}  // namespace plait::onnx

// Matrix products, convolution and pooling.
#include <array>
#include <cmath>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/ops/window.hpp"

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

Values Conv(Node& node) {
  const Value x = node.Input(0);
  const Value weights = node.Input(1);
  const Layout layout(node, ConvRank(node, x, weights));
  Attributes attributes = WindowAttributes(node);
  attributes.Set("groups", node.Int("group", 1));
  const Values inputs = {layout.ChannelsLast(x), layout.ChannelsLast(weights), node.OptionalInput(2)};
  return {layout.ChannelsFirst(node.Op("Conv", inputs, attributes))};
}

Values Pool(Node& node, Attributes attributes) {
  const IntList kernel = node.Ints("kernel_shape");
  const Layout layout(node, std::ssize(kernel) + 2);
  attributes.Set("kernel", kernel);
  // With auto_pad, the specification's two formulas for the output's size come to the same.
  attributes.Set("ceil_mode", int64_t{node.Flag("ceil_mode") && AutoPad(node) == "NOTSET"});
  return {layout.ChannelsFirst(node.Op(node.OpType(), {layout.ChannelsLast(node.Input(0))}, attributes))};
}

Values AveragePool(Node& node) {
  Attributes attributes = WindowAttributes(node);
  attributes.Set("count_include_pad", int64_t{node.Flag("count_include_pad")});
  return Pool(node, attributes);
}

Values MaxPool(Node& node) {
  node.Ignore("storage_order");  // It applies to the output of indices, which is refused.
  return Pool(node, WindowAttributes(node));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", AveragePool},
    {"Conv", Conv},
    {"Gemm", Gemm},
    {"MatMul", Same<2>},
    {"MaxPool", MaxPool},
});

}  // namespace

Operators ProductOperators() {
  return kOperators;
}

}  // namespace plait::onnx

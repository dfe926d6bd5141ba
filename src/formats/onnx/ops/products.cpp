// Matrix products, convolution and pooling.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "graph/ops/window.hpp"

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

/// Moves the channels of a tensor between ONNX's place for them and the primitives'.
class Layout {
 public:
  Layout(Node& node, int64_t rank) : node_(node) {
    if (rank < 3) {
      Fail(kMalformed, "it has no spatial axis");
    }
    if (rank - 2 > int64_t{kMaxSpatialRank}) {
      Fail(ErrorCode::kUnsupported, "{} spatial axes are not supported; the most is {}", rank - 2,
           kMaxSpatialRank);
    }
    axes_.resize(rank);
    std::iota(axes_.begin(), axes_.end(), 0);
  }

  Value ChannelsLast(Value x) const { return Rotate(x, 2); }
  Value ChannelsFirst(Value x) const { return Rotate(x, axes_.size() - 1); }

 private:
  Value Rotate(Value x, size_t new_second) const {
    IntList perm = axes_;
    std::rotate(perm.begin() + 1, perm.begin() + static_cast<ptrdiff_t>(new_second), perm.end());
    return node_.Transpose(x, perm);
  }

  Node& node_;
  IntList axes_;
};

std::string AutoPad(Node& node) {
  return node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Attributes WindowAttributes(Node& node) {
  Attributes attributes = {{"strides", node.Ints("strides")}, {"dilations", node.Ints("dilations")}};
  const std::string auto_pad = AutoPad(node);
  const IntList pads = node.Ints("pads");
  if (auto_pad == "NOTSET") {
    attributes.Set("pads", pads);
  } else if (std::ranges::any_of(pads, [](int64_t pad) { return pad != 0; })) {
    Fail(kMalformed, "it has both pads and auto_pad {}", auto_pad);
  } else if (auto_pad != "VALID") {
    attributes.Set("auto_pad", auto_pad == "SAME_UPPER" ? "same_upper" : "same_lower");
  }
  return attributes;
}

int64_t ConvRank(Node& node, Value x, Value weights) {
  const IntList kernel = node.Ints("kernel_shape");
  if (kernel.empty()) {
    if (!node.RankOf(weights) && !node.RankOf(x)) {
      Fail(ErrorCode::kUnsupported, "it needs kernel_shape, since the ranks of its inputs are unknown");
    }
    return node.RankOf(weights) ? *node.RankOf(weights) : *node.RankOf(x);
  }
  for (int64_t axis = 0; axis < std::ssize(kernel); ++axis) {
    if (node.SizeOf(weights, axis + 2).value_or(kernel[axis]) != kernel[axis]) {
      Fail(kMalformed, "kernel_shape does not match the weights, which are {}",
           ToString(node.TypeOf(weights)));
    }
  }
  return std::ssize(kernel) + 2;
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

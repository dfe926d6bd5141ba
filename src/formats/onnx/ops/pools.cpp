// Pooling, its inverse, and normalisation by a pool along the channels.
#include <array>

#include "core/attribute_value.hpp"
#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/ops/window.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

Value Pool(Node& node, std::string_view op, Value x, const Attributes& own = {}) {
  const IntList kernel = node.Ints("kernel_shape");
  const Layout layout(node, std::ssize(kernel) + 2);
  Attributes attributes = WindowAttributes(node);
  attributes.Set("kernel", kernel);
  // With auto_pad, the specification's two formulas for the output's size come to the same.
  attributes.Set("ceil_mode", int64_t{node.Flag("ceil_mode") && AutoPad(node) == "NOTSET"});
  for (const Attribute& attribute : own.All()) {
    attributes.Set(attribute.name, CopyOf(attribute.value));
  }
  return layout.ChannelsFirst(node.Op(op, {layout.ChannelsLast(x)}, attributes));
}

Values AveragePool(Node& node) {
  return {Pool(node, "AveragePool", node.Input(0),
               {{"count_include_pad", int64_t{node.Flag("count_include_pad")}}})};
}

/// Counts the pixels of `x` with the first spatial axis fastest, and not the last.
Value ColumnMajor(Node& node, Value pixels, Value x, int64_t axes) {
  Value index = node.Like(0, pixels);
  for (int64_t axis = axes + 1; axis >= 2; --axis) {
    const Value size = node.Extent(x, axis);
    const Value before = node.Op("Div", {pixels, size});
    const Value position = node.Op("Sub", {pixels, node.Op("Mul", {before, size})});
    index = node.Op("Add", {node.Op("Mul", {index, size}), position});
    pixels = before;
  }
  return index;
}

Values MaxPool(Node& node) {
  const Value x = node.Input(0);
  const Value y = Pool(node, "MaxPool", x);
  const bool is_column_major = node.Flag("storage_order");
  if (!node.Needs(1)) {
    return {y};
  }
  // ONNX counts through the whole tensor, and the primitive through one image's pixels.
  const int64_t axes = std::ssize(node.Ints("kernel_shape"));
  const Value pixels = Pool(node, "ArgMaxPool", x);
  const Value planes = node.Slice(node.Op("Shape", {x}), 0, 0, 2);
  const Value starts =
      node.Op("Mul", {node.Iota(ProductOf(node, planes)), ProductOf(node, SpatialSizes(node, x, axes))});
  return {y, node.Op("Add", {is_column_major ? ColumnMajor(node, pixels, x, axes) : pixels,
                             node.Reshape(starts, node.Concat({planes, node.List(IntList(axes, 1))}))})};
}

Values MaxUnpool(Node& node) {
  const Value x = node.Input(0);
  const IntList kernel = node.Ints("kernel_shape");
  const int64_t axes = std::ssize(kernel);
  const Value pads = node.List(PerAxis(node, "pads", 2 * axes, 0));
  const Value padding = node.Op("Add", {node.Slice(pads, 0, 0, axes), node.Slice(pads, 0, axes, kToEnd)});
  const Value last_start = node.Op("Mul", {node.Op("Sub", {SpatialSizes(node, x, axes), node.List({1})}),
                                           node.List(Steps(node, "strides", axes))});
  const Value sizes = node.Op("Sub", {node.Op("Add", {last_start, node.List(kernel)}), padding});
  // The standard's test counts the indices in the shape that the window implies, whatever is asked for.
  const Value asked = node.OptionalInput(2);
  const Value shape = asked && node.GetImporter().IsFromPyTorch()
                          ? asked
                          : node.Concat({node.Slice(node.Op("Shape", {x}), 0, 0, 2), sizes});
  const auto flat = [&](Value value) { return node.Reshape(value, node.Unsqueeze(node.Op("Size", {x}), 0)); };
  const Value zeros = node.Op("Expand", {node.Like(0, x), ProductOf(node, shape)});
  const Value indices = NeverFromEnd(node, flat(node.Input(1)));
  const Value y = node.Reshape(node.Op("ScatterElements", {zeros, indices, flat(x)}), shape);
  if (!asked || shape == asked) {
    return {y};
  }
  return {
      node.Op("Pad", {y, node.Concat({node.List(IntList(axes + 2, 0)), node.Op("Sub", {asked, shape})})})};
}

/// The p-norm, from a function that sums.
template <class Sum>
Values Norm(Node& node, const Sum& sum) {
  const auto p = static_cast<double>(node.Int("p", 2));
  if (p < 1) {
    Fail(kMalformed, "p cannot be {}", p);
  }
  const Value x = node.Widen(node.Input(0));
  Value norm;
  if (p == 1) {
    norm = sum(node.Op("Abs", {x}));
  } else if (p == 2) {
    norm = node.Op("Sqrt", {sum(node.Op("Mul", {x, x}))});
  } else {
    norm = node.Op("Pow", {sum(node.Op("Pow", {node.Op("Abs", {x}), node.Like(p, x)})), node.Like(1 / p, x)});
  }
  return {node.Cast(norm, node.ElementOf(node.Input(0)))};
}

Values LpPool(Node& node) {
  return Norm(node, [&](Value x) { return Pool(node, "AveragePool", x, {{"divide", 0}}); });
}

Values GlobalLpPool(Node& node) {
  return Norm(node, [&](Value x) { return node.Op("ReduceSum", {x, node.AxesFrom(x, 2)}); });
}

// To the primitive, ONNX's channels are the one spatial axis, and its pixels are the channels.
Values Lrn(Node& node) {
  const Value x = node.Widen(node.Input(0));
  const int64_t size = node.Int("size");
  const Value shape = node.Op("Shape", {x});
  const Value pixels = ProductOf(node, node.Slice(shape, 0, 2, kToEnd));
  const Value squares =
      node.Reshape(node.Op("Mul", {x, x}), node.Concat({node.Slice(shape, 0, 0, 2), pixels}));
  const Value means =
      node.Op("AveragePool", {squares},
              {{"kernel", IntList{size}}, {"auto_pad", "same_upper"}, {"count_include_pad", 1}});
  const Value scaled = node.Op("Mul", {means, node.Like(node.Float("alpha", 1e-4F), x)});
  const Value base = node.Op("Add", {scaled, node.Like(node.Float("bias", 1), x)});
  const double beta = node.Float("beta", 0.75);
  // Nearly every model has this exponent, and roots are much cheaper than a power.
  const Value divisor = beta == 0.75 ? node.Op("Sqrt", {node.Op("Mul", {base, node.Op("Sqrt", {base})})})
                                     : node.Op("Pow", {base, node.Like(beta, x)});
  return {node.Cast(node.Op("Div", {x, node.Reshape(divisor, shape)}), node.ElementOf(node.Input(0)))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", AveragePool},
    {"GlobalLpPool", GlobalLpPool},
    {"LRN", Lrn},
    {"LpPool", LpPool},
    {"MaxPool", MaxPool},
    {"MaxUnpool", MaxUnpool},
});

}  // namespace

Operators PoolOperators() {
  return kOperators;
}

}  // namespace plait::onnx

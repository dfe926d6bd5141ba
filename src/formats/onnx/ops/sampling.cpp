// Operators that read an image between its pixels.
#include <array>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/ops/window.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// Applies an interpolation to integers as reals, and rounds the result to the nearest, or to the even one.
template <class Apply>
Value InReals(Node& node, Value x, const Apply& apply) {
  const DataType type = node.ElementOf(x);
  if (IsFloat(type)) {
    return node.Cast(apply(node.Widen(x)), type);
  }
  const bool is_narrow = BitsOf(type) <= 16;
  const Value y = apply(node.Cast(x, is_narrow ? DataType::kFloat32 : DataType::kFloat64));
  // A sum of this size has no bits left for a fraction.
  const Value large = node.Like(is_narrow ? 0x1.8p23 : 0x1.8p52, y);
  return node.Cast(node.Op("Sub", {node.Op("Add", {y, large}), large}), type);
}

/// `inputs` are the primitive's.
Value Resample(Node& node, Values inputs, const Attributes& attributes) {
  const auto apply = [&](Value x) {
    inputs[0] = x;
    return node.Op("Resize", inputs, attributes);
  };
  return attributes.String("mode") == "nearest" ? apply(inputs[0]) : InReals(node, inputs[0], apply);
}

/// Upsample, and the first Resize, have no say in coordinates or rounding.
Value ResizeAsymmetric(Node& node, Value x, Value scales, const std::string& rounding) {
  const std::string mode = node.Choice("mode", {"nearest", "linear"});
  return Resample(node, {x, scales}, {{"mode", mode}, {"coordinates", "asymmetric"}, {"rounding", rounding}});
}

Values Upsample(Node& node) {
  const Value scales = node.Opset() < 9 ? node.FloatList(node.Floats("scales")) : node.Input(1);
  return {ResizeAsymmetric(node, node.Input(0), scales, "floor")};
}

Values FirstResize(Node& node) {
  const Value scales = node.Input(1);
  if (node.Choice("mode", {"nearest", "linear"}) == "linear") {
    return Upsample(node);
  }
  // It rounds up along axes that shrink, and down along those that grow.
  const Value one = node.Like(1, scales);
  const Value shrunk = ResizeAsymmetric(node, node.Input(0), node.Op("Min", {scales, one}), "ceil");
  return {ResizeAsymmetric(node, shrunk, node.Op("Max", {scales, one}), "floor")};
}

Values Resize(Node& node) {
  if (node.Opset() < 11) {
    return FirstResize(node);
  }
  Attributes attributes = {
      {"mode", node.Choice("mode", {"nearest", "linear", "cubic"})},
      {"coordinates",
       node.Choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tf_crop_and_resize"})},
      {"rounding", node.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})},
      {"aspect", node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})},
      {"antialias", node.Int("antialias", 0)},
      {"exclude_outside", node.Int("exclude_outside", 0)},
      {"slope", node.Float("cubic_coeff_a", -0.75)},
      {"fill", node.Float("extrapolation_value", 0)}};
  if (attributes.String("coordinates") == "align_corners" && node.GetImporter().IsFromPyTorch()) {
    attributes.Set("coordinates", "pytorch_align_corners");
  }
  // An empty tensor stands for an input that is not used.
  const auto unless_empty = [&](Value list) { return list && node.SizeOf(list, 0) != 0 ? list : Value{}; };
  const Value region = unless_empty(node.OptionalInput(1));
  const Value scales = unless_empty(node.OptionalInput(2));
  const Value sizes = unless_empty(node.OptionalInput(3));
  const Value axes = node.Has("axes") ? node.List(node.Ints("axes")) : Value{};
  const bool crops = attributes.String("coordinates") == "tf_crop_and_resize";
  return {Resample(node, {node.Input(0), scales, sizes, axes, crops ? region : Value{}}, attributes)};
}

Values GridSample(Node& node) {
  const Value x = node.Input(0);
  // Not Widen(), since the nearest pixel jumps with digits that the grid's own type does not have.
  const bool is_double = node.ElementOf(node.Input(1)) == DataType::kFloat64;
  const Value grid = node.Cast(node.Input(1), is_double ? DataType::kFloat64 : DataType::kFloat32);
  // Before opset 20 there were only two spatial axes, and the modes were named for them.
  const std::optional<int64_t> rank = node.RankOf(x)      ? node.RankOf(x)
                                      : node.Opset() < 20 ? 4
                                                          : node.RankOf(grid);
  if (!rank) {
    Fail(ErrorCode::kUnsupported, "the ranks of its inputs are unknown");
  }
  std::string mode = node.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  mode.erase(0, mode.starts_with("bi") ? 2 : 0);
  const Attributes attributes = {
      {"mode", mode},
      {"padding", node.Choice("padding_mode", {"zeros", "border", "reflection"})},
      {"coordinates", node.Flag("align_corners") ? "align_corners" : "half_pixel"}};
  const Layout layout(node, *rank);
  return {InReals(node, x, [&](Value image) {
    return layout.ChannelsFirst(node.Op("GridSample", {layout.ChannelsLast(image), grid}, attributes));
  })};
}

/// The centres of `count` pixels, where the image runs from -1 to 1. A lone pixel is at 0.
Value PixelCentres(Node& node, Value count, DataType type) {
  const Value one = node.List({1});
  const Value gaps = node.Op("Sub", {count, one});
  const Value doubled = node.Op("Sub", {node.Op("Mul", {node.Iota(count), node.List({2})}), gaps});
  const Value width = node.Flag("align_corners") ? node.Op("Max", {gaps, one}) : count;
  return node.Op("Div", {node.Cast(doubled, type), node.Cast(width, type)});
}

// Each spatial axis adds its centres times its column of theta, by broadcasting.
Values AffineGrid(Node& node) {
  const Value theta = node.Widen(node.Input(0));
  const Value size = node.Input(1);
  const int64_t axes = node.SizeOf(theta, 1).value_or(node.SizeOf(size, 0).value_or(0) - 2);
  if (axes != 2 && axes != 3) {
    Fail(ErrorCode::kUnsupported, "theta of type {} with a size of type {} is not supported",
         ToString(node.TypeOf(theta)), ToString(node.TypeOf(size)));
  }
  const Value sizes = node.Reshape(size, node.List({axes + 2}));
  const Value matrices =
      node.Reshape(theta, node.Concat({node.Slice(sizes, 0, 0, 1), node.List({axes, axes + 1})}));
  IntList shape(axes + 2, 1);
  shape.front() = -1;
  shape.back() = axes;
  const auto column = [&](int64_t i) {
    return node.Reshape(node.Slice(matrices, 2, i, i + 1), node.List(shape));
  };
  Value grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value count = node.Slice(sizes, 0, axis + 2, axis + 3);
    const Value centres = node.Reshape(PixelCentres(node, count, node.ElementOf(theta)),
                                       node.Concat({count, node.List(IntList(axes - axis, 1))}));
    grid = node.Op("Add", {grid, node.Op("Mul", {centres, column(axes - 1 - axis)})});
  }
  return {node.Cast(grid, node.ElementOf(node.Input(0)))};
}

Values PoolRegions(Node& node, Value boxes, Value images, Attributes attributes) {
  const Layout layout(node, 4);
  attributes.Set("scale", node.Float("spatial_scale", 1));
  const Values inputs = {layout.ChannelsLast(node.Widen(node.Input(0))), boxes,
                         node.Cast(images, DataType::kInt64)};
  return {
      node.Cast(layout.ChannelsFirst(node.Op("RoiPool", inputs, attributes)), node.ElementOf(node.Input(0)))};
}

Values RoiAlign(Node& node) {
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  const bool half_pixel = (node.Opset() >= 16 || node.Has(kCoordinates)) &&
                          node.Choice(kCoordinates, {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return PoolRegions(node, node.Input(1), node.Input(2),
                     {{"mode", node.Choice("mode", {"avg", "max"}) == "avg" ? "average" : "max"},
                      {"height", node.Int("output_height", 1)},
                      {"width", node.Int("output_width", 1)},
                      {"samples", node.Int("sampling_ratio", 0)},
                      {"half_pixel", int64_t{half_pixel}}});
}

Values MaxRoiPool(Node& node) {
  const IntList shape = node.Ints("pooled_shape");
  if (shape.size() != 2) {
    Fail(kMalformed, "pooled_shape must have 2 elements, not {}", shape.size());
  }
  const Value regions = node.Input(1);
  return PoolRegions(node, node.Slice(regions, 1, 1, kToEnd), node.Squeeze(node.Slice(regions, 1, 0, 1), 1),
                     {{"mode", "max_pixel"}, {"height", shape[0]}, {"width", shape[1]}});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AffineGrid", AffineGrid},
    {"GridSample", GridSample},
    {"MaxRoiPool", MaxRoiPool},
    {"Resize", Resize},
    {"RoiAlign", RoiAlign},
    {"Upsample", Upsample},
});

}  // namespace

Operators SamplingOperators() {
  return kOperators;
}

}  // namespace plait::onnx

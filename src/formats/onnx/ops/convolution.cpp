#include "formats/onnx/ops/convolution.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/window.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// With fewer filters than this for each channel, a product for each channel leaves most of a vector empty.
constexpr int64_t kFewFilters = 16;

int64_t Groups(Node& node, std::string_view name) {
  const int64_t groups = node.Int(name, 1);
  if (groups < 1) {
    Fail(kMalformed, "{} cannot be {}", name, groups);
  }
  return groups;
}

/// Each channel of a channels-last tensor `count` times in a row.
Value RepeatChannels(Node& node, Value x, int64_t count) {
  const Value copies = node.Op("Expand", {node.Unsqueeze(x, -1), node.List({count})});
  const Value channels = node.Op("Mul", {node.Extent(x, -1), node.List({count})});
  return node.Reshape(copies, node.Concat({node.Slice(node.Op("Shape", {x}), 0, 0, -1), channels}));
}

/// From [inputs, outputs / groups, kernel...] to the primitive's [outputs, kernel..., inputs / groups].
Value TransposedWeights(Node& node, Value weights, int64_t groups, int64_t rank) {
  const Value count = node.List({groups});
  // Sizes that are worked out here, and not by nodes, are known to the nodes that follow.
  const std::optional<int64_t> rows = node.SizeOf(weights, 0);
  const std::optional<int64_t> columns = node.SizeOf(weights, 1);
  const Value inputs = rows ? node.List({*rows / groups}) : node.Op("Div", {node.Extent(weights, 0), count});
  const Value outputs = columns ? node.List({CheckedMultiply(*columns, groups)})
                                : node.Op("Mul", {node.Extent(weights, 1), count});
  const Value kernel = SpatialSizes(node, weights, rank - 2);
  IntList perm(rank + 1);
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  const Value grouped = node.Reshape(weights, node.Concat({count, inputs, node.Extent(weights, 1), kernel}));
  return node.Reshape(node.Transpose(grouped, perm), node.Concat({outputs, kernel, inputs}));
}

/// What a window of this size spans along each axis.
Value Extents(Node& node, Value kernel, int64_t axes) {
  const Value one = node.List({1});
  const Value gaps =
      node.Op("Mul", {node.Op("Sub", {kernel, one}), node.List(Steps(node, "dilations", axes))});
  return node.Op("Add", {gaps, one});
}

/// What a ConvTranspose crops from its full result: at the beginnings, and then at the ends, where it may add
/// too. Given a size for the output, it splits the *excess* of the full result between them. Padding cannot
/// be negative, so an output that is longer than the full result grows at its end.
class Cropping {
 public:
  Cropping(Node& node, int64_t axes)
      : node_(node),
        axes_(axes),
        auto_pad_(AutoPad(node)),
        extra_(PerAxis(node, "output_padding", axes, 0)),
        shape_(node.Ints("output_shape")) {
    // Some exporters list the batch and the channels too.
    shape_.erase(shape_.begin(), shape_.begin() + (std::ssize(shape_) == axes + 2 ? 2 : 0));
    if (!shape_.empty() && (std::ssize(shape_) != axes || std::ranges::min(shape_) < 0)) {
      Fail(kMalformed, "output_shape must have {} sizes, none of them negative", axes);
    }
  }

  /// Nothing if it depends on sizes that are not known yet.
  std::optional<IntList> AtLoad(Value x, Value weights) const {
    IntList pads = PerAxis(node_, "pads", 2 * axes_, 0);
    for (int64_t axis = 0; axis < axes_; ++axis) {
      if (shape_.empty() && !auto_pad_.starts_with("SAME")) {
        pads[axes_ + axis] -= extra_[axis];
      } else if (const std::optional<int64_t> excess = Excess(x, weights, axis)) {
        const int64_t total = std::max<int64_t>(CheckedAdd(*excess, extra_[axis]), 0);
        pads[axis] = auto_pad_ == "SAME_UPPER" ? total / 2 : total - total / 2;
        pads[axes_ + axis] = *excess - pads[axis];
      } else {
        return std::nullopt;
      }
    }
    return pads;
  }

  /// The same otherwise, from the full result.
  Value InPlan(Value x, Value full) const {
    const Value wanted =
        shape_.empty()
            ? node_.Op("Mul", {SpatialSizes(node_, x, axes_), node_.List(Steps(node_, "strides", axes_))})
            : node_.List(shape_);
    const Value excess = node_.Op("Sub", {SpatialSizes(node_, full, axes_), wanted});
    const Value total = node_.Op("Max", {node_.Op("Add", {excess, node_.List(extra_)}), node_.List({0})});
    const Value half = node_.Op("Div", {total, node_.List({2})});
    const Value begins = auto_pad_ == "SAME_UPPER" ? half : node_.Op("Sub", {total, half});
    return node_.Concat({begins, node_.Op("Sub", {excess, begins})});
  }

 private:
  /// With `auto_pad` the output is the input times the stride, and the excess is the same for any input.
  std::optional<int64_t> Excess(Value x, Value weights, int64_t axis) const {
    const std::optional<int64_t> kernel = node_.SizeOf(weights, axis + 2);
    const std::optional<int64_t> input = shape_.empty() ? 0 : node_.SizeOf(x, axis + 2);
    if (!kernel || !input) {
      return std::nullopt;
    }
    const int64_t last_start = CheckedMultiply(*input - 1, Steps(node_, "strides", axes_)[axis]);
    const int64_t last_tap = CheckedMultiply(*kernel - 1, Steps(node_, "dilations", axes_)[axis]);
    return CheckedAdd(CheckedAdd(last_start, last_tap), shape_.empty() ? 1 : 1 - shape_[axis]);
  }

  Node& node_;
  int64_t axes_;
  std::string auto_pad_;
  IntList extra_;
  IntList shape_;
};

/// The places that the taps of a window read in a padded image, as [positions..., taps...].
class TapGrid {
 public:
  /// `positions` and `taps` list their sizes.
  TapGrid(Node& node, Value positions, Value taps, int64_t axes)
      : node_(node), positions_(positions), taps_(taps), axes_(axes) {}

  /// One coordinate of each place, as [positions, taps] with each set of axes flattened.
  Value Along(int64_t axis) const {
    return node_.Op("Add", {node_.Unsqueeze(Coordinate(positions_, axis, "strides"), 1),
                            Coordinate(taps_, axis, "dilations")});
  }

 private:
  Value Coordinate(Value sizes, int64_t axis, std::string_view steps) const {
    IntList along(axes_ - axis, 1);
    along[0] = -1;
    const Value indices = node_.Iota(node_.Slice(sizes, 0, axis, axis + 1));
    const Value scaled = node_.Op("Mul", {indices, node_.List({Steps(node_, steps, axes_)[axis]})});
    const Value grid = node_.Op("Expand", {node_.Reshape(scaled, node_.List(along)), sizes});
    return node_.Reshape(grid, node_.List({-1}));
  }

  Node& node_;
  Value positions_;
  Value taps_;
  int64_t axes_;
};

Value PaddedSizes(Node& node, Value sizes, int64_t axes) {
  const Value pads = node.List(PerAxis(node, "pads", 2 * axes, 0));
  return node.Op("Add",
                 {sizes, node.Op("Add", {node.Slice(pads, 0, 0, axes), node.Slice(pads, 0, axes, kToEnd)})});
}

/// How many windows fit along each axis of a padded image.
Value WindowCounts(Node& node, Value padded, Value kernel, int64_t axes) {
  const Value strides = node.List(Steps(node, "strides", axes));
  const Value room = node.Op("Sub", {padded, Extents(node, kernel, axes)});
  return node.Op("Div", {node.Op("Add", {room, strides}), strides});
}

/// The sizes of a DeformConv, each as a list.
struct Deformation {
  Deformation(Node& node, Value x, Value weights, int64_t spatial_axes)
      : axes(spatial_axes),
        batch(node.Extent(x, 0)),
        groups(node.List({Groups(node, "offset_group")})),
        images(node.Op("Mul", {batch, groups})),
        channels(node.Op("Div", {node.Extent(x, 1), groups})),
        input(SpatialSizes(node, x, axes)),
        kernel(SpatialSizes(node, weights, axes)),
        output(WindowCounts(node, PaddedSizes(node, input, axes), kernel, axes)),
        taps(ProductOf(node, kernel)),
        pixels(ProductOf(node, output)) {}

  int64_t axes;
  Value batch, groups, images, channels, input, kernel, output, taps, pixels;
};

/// [images, pixels, taps, axes]: where each tap reads, with the last axis first.
Value DeformedPoints(Node& node, const Deformation& sizes) {
  const Value shape = node.Concat({sizes.images, sizes.taps, node.List({sizes.axes}), sizes.pixels});
  const Value offsets = node.Transpose(node.Reshape(node.Widen(node.Input(2)), shape), {0, 3, 1, 2});
  const IntList pads = PerAxis(node, "pads", 2 * sizes.axes, 0);
  const TapGrid grid(node, sizes.output, sizes.kernel, sizes.axes);
  Values coordinates;
  for (int64_t axis = sizes.axes; axis-- > 0;) {
    const Value regular = node.Unsqueeze(node.Op("Sub", {grid.Along(axis), node.List({pads[axis]})}), 2);
    coordinates.push_back(node.Op(
        "Add", {node.Slice(offsets, 3, axis, axis + 1), node.Cast(regular, node.ElementOf(offsets))}));
  }
  return node.Concat(coordinates, 3);
}

}  // namespace

Values Conv(Node& node) {
  const Value weights = node.Input(1);
  const Layout layout(node, ConvRank(node, node.Input(0), weights));
  Value x = layout.ChannelsLast(CheckKernelShape(node, node.Input(0), weights));
  int64_t groups = node.Int("group", 1);
  const int64_t outputs = node.SizeOf(weights, 0).value_or(0);
  if (groups > 1 && node.SizeOf(weights, 1) == 1 && outputs % groups == 0 && outputs > groups &&
      outputs / groups < kFewFilters) {
    x = RepeatChannels(node, x, outputs / groups);
    groups = outputs;
  }
  Attributes attributes = WindowAttributes(node);
  attributes.Set("groups", groups);
  const Values inputs = {x, layout.ChannelsLast(weights), node.OptionalInput(2)};
  return {layout.ChannelsFirst(node.Op("Conv", inputs, attributes))};
}

Values ConvTranspose(Node& node) {
  const Value x = node.Input(0);
  const Value bias = node.OptionalInput(2);
  const int64_t rank = ConvRank(node, x, node.Input(1));
  const Layout layout(node, rank);
  const int64_t groups = Groups(node, "group");
  const Attributes window = WindowAttributes(node);
  Attributes attributes = {
      {"strides", window.Ints("strides")}, {"dilations", window.Ints("dilations")}, {"groups", groups}};
  const Value image = layout.ChannelsLast(CheckKernelShape(node, x, node.Input(1)));
  const Value weights = TransposedWeights(node, node.Input(1), groups, rank);
  const Cropping cropping(node, rank - 2);
  if (const std::optional<IntList> known = cropping.AtLoad(x, node.Input(1))) {
    attributes.Set("pads", *known);
    return {layout.ChannelsFirst(node.Op("ConvTranspose", {image, weights, bias}, attributes))};
  }
  const Value full = layout.ChannelsFirst(node.Op("ConvTranspose", {image, weights}, attributes));
  const Value y =
      node.Op("Pad", {full, node.Op("Neg", {cropping.InPlan(x, full)}), {}, node.AxesFrom(full, 2)});
  return {bias ? node.Op("Add", {y, node.AlongAxis(bias, y, 1)}) : y};
}

// The taps of each pixel are sampled into a row, which a convolution along the taps reduces to one.
Values DeformConv(Node& node) {
  const Value weights = node.Input(1);
  const Value x = CheckKernelShape(node, node.Input(0), weights);
  const int64_t rank = ConvRank(node, x, weights);
  const Layout layout(node, rank);
  const Deformation sizes(node, x, weights, rank - 2);
  const Value images = node.Reshape(x, node.Concat({sizes.images, sizes.channels, sizes.input}));
  Value samples = node.Op("GridSample", {layout.ChannelsLast(images), DeformedPoints(node, sizes)},
                          {{"coordinates", "pixels"}});
  if (const Value mask = node.OptionalInput(4)) {
    const Value factors = node.Reshape(mask, node.Concat({sizes.images, sizes.taps, sizes.pixels}));
    samples = node.Op("Mul", {samples, node.Unsqueeze(node.Transpose(factors, {0, 2, 1}), 3)});
  }
  const Value grouped = node.Reshape(
      samples, node.Concat({sizes.batch, sizes.groups, sizes.pixels, sizes.taps, sizes.channels}));
  const Value rows = node.Reshape(node.Transpose(grouped, {0, 2, 3, 1, 4}),
                                  node.Concat({sizes.batch, sizes.pixels, sizes.taps, node.Extent(x, 1)}));
  const Value outputs = node.Extent(weights, 0);
  const Value filters =
      node.Reshape(layout.ChannelsLast(weights),
                   node.Concat({outputs, node.List({1}), sizes.taps, node.Extent(weights, 1)}));
  const Value y =
      node.Op("Conv", {rows, filters, node.OptionalInput(3)}, {{"groups", Groups(node, "group")}});
  return {layout.ChannelsFirst(node.Reshape(y, node.Concat({sizes.batch, sizes.output, outputs})))};
}

// The blocks are added into a padded image, which is then cropped.
Values Col2Im(Node& node) {
  const Value columns = node.Widen(node.Input(0));
  const Value block = node.Input(2);
  const std::optional<int64_t> known =
      node.SizeOf(block, 0) ? node.SizeOf(block, 0) : node.SizeOf(node.Input(1), 0);
  if (!known || *known < 1 || *known + 2 > int64_t{kMaxRank}) {
    Fail(ErrorCode::kUnsupported, "a block_shape of type {} is not supported", ToString(node.TypeOf(block)));
  }
  const int64_t axes = *known;
  const Value padded = PaddedSizes(node, node.Input(1), axes);
  const Value positions = WindowCounts(node, padded, block, axes);
  const TapGrid grid(node, positions, block, axes);
  Value places = grid.Along(0);
  for (int64_t axis = 1; axis < axes; ++axis) {
    places =
        node.Op("Add", {node.Op("Mul", {places, node.Slice(padded, 0, axis, axis + 1)}), grid.Along(axis)});
  }
  const Value taps = ProductOf(node, block);
  const Value planes =
      node.Concat({node.Extent(columns, 0), node.Op("Div", {node.Extent(columns, 1), taps})});
  const Value shape = node.Concat({planes, node.Op("Mul", {taps, ProductOf(node, positions)})});
  const Value indices =
      node.Op("Expand", {node.Reshape(node.Transpose(places, {1, 0}), node.List({-1})), shape});
  const Value zeros =
      node.Op("Expand", {node.Like(0, columns), node.Concat({planes, ProductOf(node, padded)})});
  const Value sums = node.Op("ScatterElements", {zeros, indices, node.Reshape(columns, shape)},
                             {{"axis", 2}, {"reduction", "add"}});
  const Value crops = node.Op("Neg", {node.List(PerAxis(node, "pads", 2 * axes, 0))});
  const Value image =
      node.Reshape(Narrow(node, sums, node.ElementOf(node.Input(0))), node.Concat({planes, padded}));
  return {node.Op("Pad", {image, crops, {}, node.AxesFrom(image, -axes)})};
}

}  // namespace plait::onnx

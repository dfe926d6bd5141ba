// Operators that pick or place elements by index or by a mask. TFLite's indices never count from the end.
#include <algorithm>
#include <array>

#include "formats/compose/formulas.hpp"
#include "formats/compose/unique.hpp"
#include "formats/tflite/ops/operators.hpp"

namespace plait::tflite {
namespace {

Value Positions(Node& node, size_t index) {
  const Value indices = node.Indices(index);
  const std::optional<IntList> known = node.IntsOf(indices);
  const bool is_plain = known && std::ranges::all_of(*known, [](int64_t position) { return position >= 0; });
  if (is_plain) {
    return indices;
  }
  // No size in a TFLite file passes 32 bits, so such indices need not be widened.
  const Value given = node.Input(index);
  return node.ElementOf(given) == DataType::kInt32
             ? node.Op("Where", {IsNegative(node, given), node.Like(INT32_MAX, given), given})
             : NeverFromEnd(node, indices);
}

Values Gather(Node& node) {
  const auto& options = node.Options<schema::GatherOptions>();
  const Value x = node.Input(0);
  const Value indices = Positions(node, 1);
  const int64_t batch_axes = options.batch_dims() + (options.batch_dims() < 0 ? node.KnownRank(indices) : 0);
  if (batch_axes == 0) {
    return {node.Op("Gather", {x, indices}, {{"axis", options.axis()}})};
  }
  const int64_t axis = node.Axis(x, options.axis());
  if (batch_axes < 0 || batch_axes > std::min(axis, node.KnownRank(indices))) {
    Fail(kMalformed, "batch_dims cannot be {}", options.batch_dims());
  }
  // The axes between the batch and `axis` join the batch, and the indices repeat along them.
  const Value batch = Sizes::Of(node, x, 0, batch_axes);
  const Value picks = Sizes::Of(node, indices, batch_axes);
  const Value one = node.List({1});
  const Value spread =
      node.Reshape(indices, node.Concat({batch, node.List(IntList(axis - batch_axes, 1)), picks, one}));
  const Value repeated = node.Op("Expand", {spread, node.Concat({Sizes::Of(node, x, 0, axis), picks, one})});
  return {node.Op("GatherND", {x, repeated}, {{"batch_axes", axis}})};
}

Values ScatterND(Node& node) {
  const Value updates = node.Input(1);
  const DataType type = node.ElementOf(updates);
  const Value terms = type == DataType::kBool ? node.Cast(updates, DataType::kInt32) : updates;
  const Value zeros = node.Op("Expand", {node.Like(0, terms), node.IndexList(2)});
  return {node.Cast(node.Op("ScatterND", {zeros, Positions(node, 0), terms}, {{"reduction", "add"}}), type)};
}

Values SparseToDense(Node& node) {
  Value indices = Positions(node, 0);
  indices = node.KnownRank(indices) < 2 ? node.Reshape(indices, node.List({-1, 1})) : indices;
  const Value values = node.Op("Expand", {node.Input(2), node.Extent(indices, 0)});
  return {node.Op("ScatterND",
                  {node.Op("Expand", {node.AsScalar(node.Input(3)), node.IndexList(1)}), indices, values})};
}

// The start is clamped so that the update fits. As a scatter, the plan does not depend on it, and a cache
// that is updated in each run stays in place.
Values DynamicUpdateSlice(Node& node) {
  const Value x = node.Input(0);
  const Value update = node.Input(1);
  const int64_t rank = node.KnownRank(x);
  if (node.KnownRank(update) != rank) {
    Fail(kMalformed, "the update {} does not fit {}", ToString(node.TypeOf(update)),
         ToString(node.TypeOf(x)));
  }
  // Whole trailing axes move as rows.
  int64_t depth = rank;
  while (depth > 1 && node.SizeOf(x, depth - 1) &&
         node.SizeOf(x, depth - 1) == node.SizeOf(update, depth - 1)) {
    --depth;
  }
  if (depth == 0) {
    return {update};
  }
  const Sizes sizes = Sizes::Of(node, update, 0, depth);
  const Value grid_shape = node.Concat({sizes, node.List({1})});
  Values grid;
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Value line = node.Reshape(node.Iota(sizes.At(axis)),
                                    node.Concat({sizes.At(axis), node.List(IntList(depth - axis, 1))}));
    grid.push_back(node.Op("Expand", {line, grid_shape}));
  }
  const Sizes room = Sizes::Of(node, x, 0, depth) - sizes;
  const Sizes starts =
      Sizes(node, node.Slice(node.IndexList(2), 0, 0, depth)).AtMost(room).AtLeast(node.List({0}));
  return {node.Op("ScatterND", {x, node.Op("Add", {node.Concat(grid, -1), starts}), update})};
}

Values OneHot(Node& node) {
  const int64_t axis = node.Options<schema::OneHotOptions>().axis();
  const Value is_hot = IsAt(node, node.Unsqueeze(node.Indices(0), axis), node.Indices(1), axis);
  return {node.Op("Where", {is_hot, node.AsScalar(node.Input(2)), node.AsScalar(node.Input(3))})};
}

Values Where(Node& node) {
  return {node.Transpose(TruePositions(node, node.Cast(node.Input(0), DataType::kBool)), {1, 0})};
}

Values Distinct(Node& node) {
  const Values found = Unique(node, node.Input(0), std::nullopt, /*sorted=*/false);
  return {found[0], node.Cast(found[2], node.OutputSpec(1).element)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"DYNAMIC_UPDATE_SLICE", DynamicUpdateSlice},
    {"GATHER", Gather},
    {"GATHER_ND",
     [](Node& node) {
       return Values{node.Op("GatherND", {node.Input(0), Positions(node, 1)})};
     }},
    {"ONE_HOT", OneHot},
    {"SCATTER_ND", ScatterND},
    {"SPARSE_TO_DENSE", SparseToDense},
    {"UNIQUE", Distinct},
    {"WHERE", Where},
});

}  // namespace

Operators IndexingOperators() {
  return kOperators;
}

}  // namespace plait::tflite

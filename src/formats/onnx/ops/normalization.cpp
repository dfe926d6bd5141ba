// Softmax, and normalisation by stored or measured statistics.
#include <array>

#include "core/fail.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/ops/window.hpp"

namespace plait::onnx {
namespace {

constexpr double kEpsilon = 1e-5F;

bool IsLastAxis(const Node& node, Value x, int64_t axis) {
  return axis == -1 || (axis >= 0 && node.RankOf(x).value_or(0) - 1 == axis);
}

/// Applies an operator that works along the last axis to all the axes from `axis` on, taken as one.
template <class Apply>
Value OverTrailingAxes(Node& node, Value x, int64_t axis, const Apply& apply) {
  if (IsLastAxis(node, x, axis)) {
    return apply(x);
  }
  return node.Reshape(apply(node.Op("Flatten", {HavingAxis(node, x, axis)}, {{"axis", axis}})),
                      node.Op("Shape", {x}));
}

using AlongOneAxis = Value (*)(Node& node, Value x, int64_t axis);

Value Softmax(Node& node, Value x, int64_t axis) {
  return node.Op("Softmax", {x}, {{"axis", axis}});
}

Value LogSoftmax(Node& node, Value x, int64_t axis) {
  const Value axes = node.List({axis});
  const Value wide = node.Widen(x);
  const Value shifted = node.Op("Sub", {wide, node.Op("ReduceMax", {wide, axes})});
  const Value total = node.Op("ReduceSum", {node.Op("Exp", {shifted}), axes});
  return node.Cast(node.Op("Sub", {shifted, node.Op("Log", {total})}), node.ElementOf(x));
}

template <AlongOneAxis kApply>
Values SoftmaxFamily(Node& node) {
  const Value x = node.Input(0);
  if (node.Opset() >= 13) {
    return {kApply(node, x, node.Int("axis", -1))};
  }
  return {OverTrailingAxes(node, x, node.Int("axis", 1), [&](Value rows) { return kApply(node, rows, -1); })};
}

Value Deviation(Node& node, Value variance) {
  return node.Op("Sqrt", {node.Op("Add", {variance, node.Like(node.Float("epsilon", kEpsilon), variance)})});
}

Value MeanSquare(Node& node, Value x, Value axes) {
  return node.Op("ReduceMean", {node.Op("Mul", {x, x}), axes});
}

Value ScaleAndShift(Node& node, Value x, Value scale, Value bias) {
  const Value scaled = node.Op("Mul", {x, scale});
  return bias ? node.Op("Add", {scaled, bias}) : scaled;
}

Value PerChannel(Node& node, Value x, Value scale, Value bias) {
  return ScaleAndShift(node, x, node.AlongAxis(scale, x, 1), node.AlongAxis(bias, x, 1));
}

Value LayerNorm(Node& node, const Values& inputs) {
  return node.Op("LayerNorm", inputs, {{"epsilon", node.Float("epsilon", kEpsilon)}});
}

/// The type that `stash_type` asks for the statistics in. They are never taken in less than f32, or than the
/// input's own type, so only f64 changes the arithmetic.
DataType StashType(Node& node) {
  switch (const int64_t code = node.Int("stash_type", 1)) {
    case 1:
      return DataType::kFloat32;
    case 10:
      return DataType::kFloat16;
    case 11:
      return DataType::kFloat64;
    case 16:
      return DataType::kBFloat16;
    default:
      Fail(ErrorCode::kUnsupported, "stash_type {} is not supported", code);
  }
}

Value Stashed(Node& node, Value x) {
  return StashType(node) == DataType::kFloat64 ? node.Cast(x, DataType::kFloat64) : node.Widen(x);
}

/// Along the last axis, with no scale or bias.
Value Standardize(Node& node, Value x) {
  return node.Cast(LayerNorm(node, {Stashed(node, x)}), node.ElementOf(x));
}

struct Moments {
  Value mean;
  Value variance;
};

Moments MomentsOf(Node& node, Value x, Value axes) {
  const Value mean = node.Op("ReduceMean", {x, axes});
  return {mean, MeanSquare(node, node.Op("Sub", {x, mean}), axes)};
}

/// The moments of this batch, in the shape of `like`.
Moments BatchMoments(Node& node, Value x, Value like) {
  const Value batch = node.List({0});
  const Value pixels = node.Slice(node.Iota(node.Rank(x)), 0, 2, kToEnd);
  const Moments moments =
      MomentsOf(node, x, node.Flag("spatial", true) ? node.Concat({batch, pixels}) : batch);
  const Value shape = node.Op("Shape", {like});
  return {node.Reshape(moments.mean, shape), node.Reshape(moments.variance, shape)};
}

Values BatchNormalization(Node& node) {
  const Value x = node.Widen(node.Input(0));
  const auto widened = [&](size_t index) { return node.Cast(node.Input(index), node.ElementOf(x)); };
  // Before there was an attribute, further outputs asked for training.
  const bool is_training = node.Opset() < 14 ? node.OutputCount() > 1 : node.Flag("training_mode");
  const double momentum = node.Float("momentum", 0.9F);
  const Moments stored{widened(3), widened(4)};
  const Moments moments = is_training ? BatchMoments(node, x, stored.mean) : stored;
  const Value factor = node.Op("Div", {widened(1), Deviation(node, moments.variance)});
  const Value shift = node.Op("Sub", {widened(2), node.Op("Mul", {moments.mean, factor})});
  // An input of rank 1 has one channel, and no axis for it.
  const bool is_per_channel = node.Flag("spatial", true) && node.RankOf(x) != 1;
  const Value wide =
      is_per_channel ? PerChannel(node, x, factor, shift) : ScaleAndShift(node, x, factor, shift);
  const Value y = Narrow(node, wide, node.ElementOf(node.Input(0)));
  if (!is_training) {
    return {y};
  }
  const DataType stored_type = node.ElementOf(node.Input(3));
  const auto running = [&](Value old, Value now) {
    const Value kept = node.Op("Mul", {old, node.Like(momentum, old)});
    return node.Cast(ScaleAndShift(node, now, node.Like(1 - momentum, now), kept), stored_type);
  };
  return {y, running(stored.mean, moments.mean), running(stored.variance, moments.variance),
          node.Cast(moments.mean, stored_type), node.Cast(moments.variance, stored_type)};
}

Values InstanceNormalization(Node& node) {
  const Value x = node.Widen(node.Input(0));
  const Value normal = OverTrailingAxes(node, x, 2, [&](Value rows) { return LayerNorm(node, {rows}); });
  const Value y = PerChannel(node, normal, node.Widen(node.Input(1)), node.Widen(node.Input(2)));
  return {Narrow(node, y, node.ElementOf(node.Input(0)))};
}

Values GroupNormalization(Node& node) {
  const Value x = node.Input(0);
  const int64_t groups = node.Int("num_groups");
  if (groups < 1 || node.SizeOf(x, 1).value_or(0) % groups != 0) {
    Fail(ErrorCode::kMalformedModel, "{} cannot be split into {} groups", ToString(node.TypeOf(x)), groups);
  }
  const Value shape = node.Op("Shape", {x});
  const Value count = node.List({groups});
  const Value size = node.Op("Div", {ProductOf(node, node.Slice(shape, 0, 1, kToEnd)), count});
  const Value normal = Standardize(node, node.Reshape(x, node.Concat({node.Extent(x, 0), count, size})));
  // The scale and the bias were once per group.
  if (node.Opset() < 21) {
    return {node.Reshape(PerChannel(node, normal, node.Input(1), node.Input(2)), shape)};
  }
  return {PerChannel(node, node.Reshape(normal, shape), node.Input(1), node.Input(2))};
}

Values LayerNormalization(Node& node) {
  const Value x = node.Input(0);
  const Value scale = node.Input(1);
  const Value bias = node.OptionalInput(2);
  const int64_t axis = node.Int("axis", -1);
  // ONNX lets the scale and the bias broadcast, and the primitive does not. One of size 1 might have to.
  const auto is_row = [&](Value value) { return node.RankOf(value) == 1 && node.SizeOf(value, 0) > 1; };
  Value y;
  if (IsLastAxis(node, x, axis) && is_row(scale) && (!bias || is_row(bias)) &&
      StashType(node) != DataType::kFloat64) {
    y = LayerNorm(node, {x, scale, bias});
  } else {
    y = ScaleAndShift(node,
                      OverTrailingAxes(node, x, axis, [&](Value rows) { return Standardize(node, rows); }),
                      scale, bias);
  }
  if (!node.Needs(1) && !node.Needs(2)) {
    return {y};
  }
  const Moments moments = MomentsOf(node, Stashed(node, x), node.AxesFrom(x, axis));
  const Value inverse = node.Op("Div", {node.Like(1, moments.variance), Deviation(node, moments.variance)});
  return {y, node.Cast(moments.mean, StashType(node)), node.Cast(inverse, StashType(node))};
}

Values RmsNormalization(Node& node) {
  const int64_t axis = node.Int("axis", -1);
  const Value x = Stashed(node, HavingAxis(node, node.Input(0), axis));
  const Value scale = node.Input(1);
  const Value normal = node.Op("Div", {x, Deviation(node, MeanSquare(node, x, node.AxesFrom(x, axis)))});
  return {node.Op("Mul", {node.Cast(normal, node.ElementOf(scale)), scale})};
}

Values LpNormalization(Node& node) {
  const Value x = node.Widen(node.Input(0));
  const Value axes = node.List({node.Int("axis", -1)});
  Value norm;
  if (node.Int("p", 2) == 1) {
    norm = node.Op("ReduceSum", {node.Op("Abs", {x}), axes});
  } else {
    node.Only("p", 2);
    norm = node.Op("Sqrt", {node.Op("ReduceSum", {node.Op("Mul", {x, x}), axes})});
  }
  const Value zero = node.Like(0, x);
  const Value y = node.Op("Where", {node.Op("Equal", {norm, zero}), zero, node.Op("Div", {x, norm})});
  return {node.Cast(y, node.ElementOf(node.Input(0)))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", BatchNormalization},
    {"GroupNormalization", GroupNormalization},
    {"InstanceNormalization", InstanceNormalization},
    {"LayerNormalization", LayerNormalization},
    {"LogSoftmax", SoftmaxFamily<LogSoftmax>},
    {"LpNormalization", LpNormalization},
    {"RMSNormalization", RmsNormalization},
    {"Softmax", SoftmaxFamily<Softmax>},
});

}  // namespace

Operators NormalizationOperators() {
  return kOperators;
}

}  // namespace plait::onnx

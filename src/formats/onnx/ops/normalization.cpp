// Softmax, and normalisation by stored or measured statistics.
#include <array>

#include "core/fail.hpp"
#include "formats/onnx/ops/operators.hpp"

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
  return node.Reshape(apply(node.Op("Flatten", {x}, {{"axis", axis}})), node.Op("Shape", {x}));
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

/// Statistics are taken in at least f32, which is what the default asks for.
void CheckStashType(Node& node) {
  node.Only("stash_type", 1);
}

Values BatchNormalization(Node& node) {
  node.Ignore("momentum");  // It matters only in training.
  node.Only("training_mode", 0);
  if (node.OutputCount() > 1) {
    Fail(ErrorCode::kUnsupported, "training, which more than one output asks for, is not supported");
  }
  const Value x = node.Input(0);
  const DataType type = node.ElementOf(x);
  const auto parameter = [&](size_t index) {
    return node.Cast(node.Input(index), type == DataType::kFloat64 ? type : DataType::kFloat32);
  };
  const Value factor = node.Op("Div", {parameter(1), Deviation(node, parameter(4))});
  const Value shift = node.Op("Sub", {parameter(2), node.Op("Mul", {parameter(3), factor})});
  const Value scale = node.Cast(factor, type);
  const Value bias = node.Cast(shift, type);
  return {node.Flag("spatial", true) ? PerChannel(node, x, scale, bias)
                                     : ScaleAndShift(node, x, scale, bias)};
}

Values InstanceNormalization(Node& node) {
  const Value x = node.Input(0);
  const Value normal = OverTrailingAxes(node, x, 2, [&](Value rows) { return LayerNorm(node, {rows}); });
  return {PerChannel(node, normal, node.Input(1), node.Input(2))};
}

Values GroupNormalization(Node& node) {
  CheckStashType(node);
  const Value x = node.Input(0);
  const int64_t groups = node.Int("num_groups");
  if (groups < 1 || node.SizeOf(x, 1).value_or(0) % groups != 0) {
    Fail(ErrorCode::kMalformedModel, "{} cannot be split into {} groups", ToString(node.TypeOf(x)), groups);
  }
  const Value normal = LayerNorm(node, {node.Op("Reshape", {x, node.List({0, groups, -1})})});
  const Value shape = node.Op("Shape", {x});
  // The scale and the bias were once per group.
  if (node.Opset() < 21) {
    return {node.Reshape(PerChannel(node, normal, node.Input(1), node.Input(2)), shape)};
  }
  return {PerChannel(node, node.Reshape(normal, shape), node.Input(1), node.Input(2))};
}

Values LayerNormalization(Node& node) {
  CheckStashType(node);
  const Value x = node.Input(0);
  const Value scale = node.Input(1);
  const Value bias = node.OptionalInput(2);
  const int64_t axis = node.Int("axis", -1);
  // ONNX lets the scale and the bias broadcast, and the primitive does not. One of size 1 might have to.
  const auto is_row = [&](Value value) { return node.RankOf(value) == 1 && node.SizeOf(value, 0) > 1; };
  Value y;
  if (IsLastAxis(node, x, axis) && is_row(scale) && (!bias || is_row(bias))) {
    y = LayerNorm(node, {x, scale, bias});
  } else {
    y = ScaleAndShift(node,
                      OverTrailingAxes(node, x, axis, [&](Value rows) { return LayerNorm(node, {rows}); }),
                      scale, bias);
  }
  if (!node.Needs(1) && !node.Needs(2)) {
    return {y};
  }
  const Value wide = node.Cast(x, DataType::kFloat32);
  const Value axes = node.AxesFrom(x, axis);
  const Value mean = node.Op("ReduceMean", {wide, axes});
  const Value deviation = Deviation(node, MeanSquare(node, node.Op("Sub", {wide, mean}), axes));
  return {y, mean, node.Op("Div", {node.Like(1, deviation), deviation})};
}

Values RmsNormalization(Node& node) {
  CheckStashType(node);
  const Value x = node.Widen(node.Input(0));
  const Value scale = node.Input(1);
  const Value normal =
      node.Op("Div", {x, Deviation(node, MeanSquare(node, x, node.AxesFrom(x, node.Int("axis", -1))))});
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

// Reductions, global pools and the positions of extremes.
#include <array>
#include <limits>

#include "core/element.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

/// The axes as the primitives take them: `Value{}` for all, and an empty list for none.
Value ReducedAxes(Node& node, Value x) {
  const Value axes = ListedAxes(node, node.OpType() == "ReduceSum" ? 13 : 18);
  if (node.Flag("noop_with_empty_axes")) {
    return axes ? axes : node.List({});
  }
  if (!axes || node.SizeOf(axes, 0) == 0) {
    return {};
  }
  if (node.SizeOf(axes, 0)) {
    return axes;
  }
  // Only the run can tell whether the list is empty, and so stands for every axis.
  const Value count = node.Op("Size", {axes});
  const Value none = node.Like(0, count);
  return node.Concat(
      {axes, node.Iota(node.Op("Where", {node.Op("Equal", {count, none}), node.Rank(x), none}))});
}

/// Gives a result that keeps the reduced axes.
using Reduction = Value (*)(Node& node, Value x, Value axes);

template <Reduction kReduce>
Values Reduce(Node& node) {
  const Value x = node.Input(0);
  const Value axes = ReducedAxes(node, x);
  const Value kept = kReduce(node, x, axes);
  if (node.Flag("keepdims", true)) {
    return {kept};
  }
  return {axes ? node.Op("Squeeze", {kept, axes}) : node.AsScalar(kept)};
}

Value Primitive(Node& node, Value x, Value axes) {
  const DataType type = node.ElementOf(x);
  const Value numbers = type == DataType::kBool ? node.Cast(x, DataType::kUInt8) : x;
  return node.Cast(node.Op(node.OpType(), {numbers, axes}), type);
}

/// Roots and logarithms of integers go through f64.
Value AsReal(Node& node, Value x) {
  return IsFloat(node.ElementOf(x)) ? x : node.Cast(x, DataType::kFloat64);
}

Value L1(Node& node, Value x, Value axes) {
  return node.Op("ReduceSum", {node.Op("Abs", {x}), axes});
}

Value SumSquare(Node& node, Value x, Value axes) {
  const Value wide = node.Widen(x);
  return Narrow(node, node.Op("ReduceSum", {node.Op("Mul", {wide, wide}), axes}), node.ElementOf(x));
}

Value L2(Node& node, Value x, Value axes) {
  return node.Cast(node.Op("Sqrt", {SumSquare(node, node.Widen(AsReal(node, x)), axes)}), node.ElementOf(x));
}

Value LogSum(Node& node, Value x, Value axes) {
  return node.Cast(node.Op("Log", {node.Op("ReduceSum", {node.Widen(AsReal(node, x)), axes})}),
                   node.ElementOf(x));
}

Value LogSumExp(Node& node, Value x, Value axes) {
  const Value real = node.Widen(AsReal(node, x));
  // Taking out the maximum keeps Exp from overflowing, but an infinite one would leave NaN.
  const Value peak = node.Op("ReduceMax", {real, axes});
  const Value is_finite =
      node.Op("Less", {node.Op("Abs", {peak}), node.Like(std::numeric_limits<double>::infinity(), peak)});
  const Value shift = node.Op("Where", {is_finite, peak, node.Like(0, peak)});
  const Value rest = LogSum(node, node.Op("Exp", {node.Op("Sub", {real, shift})}), axes);
  return node.Cast(node.Op("Add", {rest, shift}), node.ElementOf(x));
}

Values GlobalPool(Node& node, std::string_view reduction) {
  const Value x = node.Input(0);
  return {node.Op(reduction, {x, node.AxesFrom(x, 2)})};
}

/// The first or last position that holds the extreme. As in NumPy, NaN is the most extreme.
Values ArgExtreme(Node& node, bool largest) {
  Value x = node.Input(0);
  const int64_t axis = node.Int("axis", 0);
  // TopK counts NaN as the largest.
  if (!largest && IsFloat(node.ElementOf(x))) {
    x = node.Op("Neg", {x});
    largest = true;
  }
  const bool is_last = node.Flag("select_last_index");
  if (is_last) {
    x = node.Op("Slice", {x, node.List({-1}), node.List({-kToEnd}), node.List({axis}), node.List({-1})});
  }
  Value kept = TopK(node, x, node.List({1}), axis, largest)[1];
  if (is_last) {
    kept = node.Op("Sub", {Plus(node, node.Extent(x, axis), -1), kept});
  }
  return {node.Flag("keepdims", true) ? kept : node.Squeeze(kept, axis)};
}

Values MeanVarianceNormalization(Node& node) {
  constexpr double kEpsilon = 1e-9;  // From the operator's function body.
  const Value x = node.Widen(node.Input(0));
  const IntList listed = node.Has("axes") ? node.Ints("axes") : IntList{0, 2, 3};
  const Value axes = listed.empty() ? Value{} : node.List(listed);
  const Value centred = node.Op("Sub", {x, node.Op("ReduceMean", {x, axes})});
  const Value deviation =
      node.Op("Sqrt", {node.Op("ReduceMean", {node.Op("Mul", {centred, centred}), axes})});
  return {
      node.Cast(node.Op("Div", {centred, Plus(node, deviation, kEpsilon)}), node.ElementOf(node.Input(0)))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", [](Node& node) { return ArgExtreme(node, /*largest=*/true); }},
    {"ArgMin", [](Node& node) { return ArgExtreme(node, /*largest=*/false); }},
    {"GlobalAveragePool", [](Node& node) { return GlobalPool(node, "ReduceMean"); }},
    {"GlobalMaxPool", [](Node& node) { return GlobalPool(node, "ReduceMax"); }},
    {"MeanVarianceNormalization", MeanVarianceNormalization},
    {"ReduceL1", Reduce<L1>},
    {"ReduceL2", Reduce<L2>},
    {"ReduceLogSum", Reduce<LogSum>},
    {"ReduceLogSumExp", Reduce<LogSumExp>},
    {"ReduceMax", Reduce<Primitive>},
    {"ReduceMean", Reduce<Primitive>},
    {"ReduceMin", Reduce<Primitive>},
    {"ReduceProd", Reduce<Primitive>},
    {"ReduceSum", Reduce<Primitive>},
    {"ReduceSumSquare", Reduce<SumSquare>},
});

}  // namespace

Operators ReductionOperators() {
  return kOperators;
}

}  // namespace plait::onnx

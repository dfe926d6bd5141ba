#include "formats/onnx/ops/formulas.hpp"

#include <bit>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/sizes.hpp"
#include "formats/onnx/tensor.hpp"

namespace plait::onnx {
namespace {

/// FNV-1a, which unlike std::hash is the same on every platform.
uint64_t Hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) {
    hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  }
  return hash;
}

/// Names need not be unique, so the place in the graph takes part: no two nodes may draw the same numbers.
uint64_t SeedOf(Node& node, Value shape) {
  if (!node.Has("seed")) {
    return Hash(node.Name() + "@" + std::to_string(node.Op("Identity", {shape}).index));
  }
  // Dropout alone has an integer.
  return std::bit_cast<uint64_t>(node.OpType() == "Dropout" ? static_cast<double>(node.Int("seed"))
                                                            : node.Float("seed"));
}

}  // namespace

Value IsNegative(Node& node, Value x) {
  return node.Op("Less", {x, node.Like(0, x)});
}

Value Exceeds(Node& node, Value x, double bound) {
  return node.Op("Less", {node.Like(bound, x), x});
}

Value Equals(Node& node, Value x, double number) {
  return node.Op("Equal", {x, node.Like(number, x)});
}

Value Plus(Node& node, Value x, double term) {
  return term == 0 ? x : node.Op("Add", {x, node.Like(term, x)});
}

Value Times(Node& node, Value x, double factor) {
  return factor == 1 ? x : node.Op("Mul", {x, node.Like(factor, x)});
}

// The quotient makes up for what the sum rounds away, which for a small x is all of it.
Value LogOnePlus(Node& node, Value x) {
  const Value sum = Plus(node, x, 1);
  const Value correction = node.Op("Div", {x, Plus(node, sum, -1)});
  return node.Op("Where", {Equals(node, sum, 1), x, node.Op("Mul", {node.Op("Log", {sum}), correction})});
}

Value Modulo(Node& node, Value a, Value b) {
  const Value remainder = node.Op("Rem", {a, b});
  if (IsUnsigned(node.ElementOf(a))) {
    return remainder;
  }
  const Value signs_differ = node.Op("Xor", {IsNegative(node, remainder), IsNegative(node, b)});
  const Value wraps = node.Op("And", {signs_differ, node.Op("Not", {Equals(node, remainder, 0)})});
  return node.Op("Where", {wraps, node.Op("Add", {remainder, b}), remainder});
}

Value Narrow(Node& node, Value wide, DataType type) {
  return node.ElementOf(wide) == type
             ? wide
             : node.Op("Cast", {wide}, {{"to", static_cast<int64_t>(type)}, {"elidable", 1}});
}

Value NeverFromEnd(Node& node, Value indices) {
  indices = node.ElementOf(indices) == DataType::kInt32 ? node.Cast(indices, DataType::kInt64) : indices;
  return node.Op("Where", {IsNegative(node, indices), node.AsScalar(node.List({kToEnd})), indices});
}

Value InRange(Node& node, Value indices, Value count) {
  return node.Op("Gather", {node.Iota(count), NeverFromEnd(node, indices)});
}

Value HavingAxis(Node& node, Value x, int64_t axis) {
  if (axis < 0 || node.RankOf(x) > axis) {
    return x;
  }
  return Require(node, x, node.Op("Less", {node.List({axis}), node.Rank(x)}),
                 Format("its input has no axis {}", axis));
}

Value TruePositions(Node& node, Value mask) {
  return node.Op("NonZero", {mask, node.AsScalar(node.Op("ReduceSum", {node.Cast(mask, DataType::kInt64)}))});
}

Value AlikeExceptAlong(Node& node, Value x, Value model, int64_t axis) {
  return node.Concat({node.Cast(node.Slice(model, axis, 0, 0), node.ElementOf(x)), x}, axis);
}

Values TopK(Node& node, Value x, Value count, int64_t axis, bool largest) {
  return node.MultiOp("TopK", {x, count}, {{"axis", axis}, {"largest", int64_t{largest}}});
}

Value ListedAxes(Node& node, int64_t moved) {
  const Value axes = node.ListOrInput("axes", moved, 1);
  // Exporters give a single axis as a scalar.
  return axes && node.RankOf(axes) == 0 ? node.Unsqueeze(axes, 0) : axes;
}

DataType TypeAttribute(Node& node, std::string_view name, DataType fallback) {
  return node.Has(name) ? ElementTypeOf(node.Int(name)) : fallback;
}

Value Uniform(Node& node, Value shape, int stream) {
  return node.Op("Random", {shape}, {{"seed", static_cast<int64_t>(SeedOf(node, shape) + stream)}});
}

}  // namespace plait::onnx

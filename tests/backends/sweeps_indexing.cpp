#include <algorithm>
#include <cmath>

#include "backends/sweeps.hpp"
#include "core/element.hpp"

namespace plait::test {
namespace {

using enum DataType;

constexpr int64_t kElements = 1500;

int64_t AnyAxis(Random& random, const Shape& shape) {
  return random.Between(0, static_cast<int64_t>(shape.Rank()) - 1);
}

/// Whole numbers, so that there are ties, and sums are exact.
Array FewValues(Random& random, const Shape& shape, DataType type) {
  return random.Uniform(shape, -9, 9, kInt32).As(type);
}

DataType AnyWidth(Random& random) {
  return random.Pick({kFloat32, kFloat32, kInt64, kInt32, kFloat16, kUInt8});
}

/// Makes a scatter of a gather, whose result has the shape `picked`.
Sample MaybeScatter(Random& random, Node node, std::string_view scatter, const Shape& picked) {
  if (random.OneIn(2)) {
    node.op = scatter;
    node.inputs.emplace_back(FewValues(random, picked, node.inputs[0]->type));
    node.attributes.Set("reduction", random.Pick({"none", "none", "add", "mul", "min", "max"}));
  }
  return {node};
}

Sample Elements(Random& random) {
  const Shape table = random.AnyShape(random.Between(1, 4), kElements / 3);
  const int64_t axis = AnyAxis(random, table);
  Shape picked = table;
  for (int64_t& size : picked) {
    size = random.OneIn(3) ? random.Between(1, size) : size;
  }
  picked[axis] = random.Between(1, 9);
  const auto size = static_cast<double>(table[axis]);
  const Node node{"GatherElements",
                  {FewValues(random, table, AnyWidth(random)),
                   random.Uniform(picked, -size, size, random.Pick({kInt32, kInt64}))},
                  {{"axis", axis}}};
  return MaybeScatter(random, node, "ScatterElements", picked);
}

Sample Slices(Random& random) {
  const Shape table = random.AnyShape(random.Between(1, 4), kElements / 3);
  const int64_t batch_axes = random.OneIn(2) ? 0 : AnyAxis(random, table);
  const int64_t depth = random.Between(1, static_cast<int64_t>(table.Rank()) - batch_axes);
  Shape picked(std::span(table.begin(), batch_axes));
  for (int64_t extra = random.Between(0, 2); extra > 0; --extra) {
    picked.Append(random.Between(1, 4));
  }
  Shape shape = picked;
  shape.Append(depth);
  std::for_each(table.begin() + batch_axes + depth, table.end(), [&](int64_t size) { picked.Append(size); });
  Array indices = Zeros(random.Pick({kInt32, kInt64}), shape);
  for (int64_t i = 0; i < shape.Elements(); ++i) {
    const int64_t size = table[batch_axes + i % depth];
    StoreInt(indices.type, indices.bytes.data(), i, random.Between(-size, size - 1));
  }
  Node node{"GatherND", {FewValues(random, table, AnyWidth(random)), indices}};
  if (batch_axes == 0) {
    return MaybeScatter(random, node, "ScatterND", picked);
  }
  node.attributes.Set("batch_axes", batch_axes);
  return {node};
}

Sample TopK(Random& random) {
  const Shape shape =
      random.OneIn(4) ? Shape{2, random.Size(900)} : random.AnyShape(random.Between(1, 3), kElements);
  const int64_t axis = random.OneIn(2) ? static_cast<int64_t>(shape.Rank()) - 1 : AnyAxis(random, shape);
  const int64_t count = random.Between(1, std::min(shape[axis], random.Pick<int64_t>({1, 1, 6, 900})));
  Array x = random.OneIn(2) ? FewValues(random, shape, AnyWidth(random)) : random.Uniform(shape);
  for (int64_t left = random.Between(0, 2); left > 0; --left) {
    StoreFloat(x.type, x.bytes.data(), random.Between(0, shape.Elements() - 1), kNaN);
  }
  return {{"TopK", {x, List({count})}, {{"axis", axis}, {"largest", int64_t{!random.OneIn(3)}}}}};
}

Sample Cumulative(Random& random) {
  const Shape shape = random.AnyShape(random.Between(1, 4), kElements);
  return {{random.Pick({"CumSum", "CumProd"}),
           {random.Uniform(shape, -2, 3, random.Pick({kFloat32, kInt32, kInt64})),
            List({AnyAxis(random, shape)})},
           {{"exclusive", random.Between(0, 1)}, {"reverse", random.Between(0, 1)}}}};
}

Sample NonMaxSuppression(Random& random) {
  const int64_t images = random.Between(1, 2);
  const int64_t boxes = random.Between(1, 60);
  return {{"NonMaxSuppression",
           {FewValues(random, {images, boxes, 4}, kFloat32),
            FewValues(random, {images, random.Between(1, 3), boxes}, kFloat32), List({random.Between(1, 70)}),
            Row({random.Pick({0.0, 0.25, 0.5})}), random.OneIn(2) ? kAbsent : std::optional(Row({-2}))}}};
}

Sample NonZero(Random& random) {
  const Array x = random.Uniform(random.AnyShape(random.Between(1, 4), kElements), 0, 2, kInt32);
  double count = 0;
  for (int64_t i = 0; i < x.shape.Elements(); ++i) {
    count += x[i];
  }
  return {{"NonZero", {x.As(random.Pick({kFloat32, kInt64, kBool})), Of(kInt64, {}, {count})}}};
}

Sample Dft(Random& random) {
  const bool inverse = random.OneIn(2);
  const bool onesided = random.OneIn(2);
  Shape shape = {random.Between(1, 3), random.Between(1, 7)};
  const int64_t axis = random.Between(0, 1);
  shape[1 - axis] *= random.Between(1, 3);
  shape[axis] = random.Between(2, 70);
  shape.Append(onesided && !inverse ? 1 : random.Between(1, 2));
  const auto length = random.OneIn(2) ? kAbsent : std::optional(List({random.Between(1, 100)}));
  return {{"Dft",
           {random.Uniform(shape), List({axis}), length},
           {{"inverse", int64_t{inverse}}, {"onesided", int64_t{onesided}}}},
          OfSum(2 * shape[axis])};
}

Sample Arithmetic(Random& random) {
  const std::string_view op = random.Pick(
      {"Add", "Sub", "Mul", "Div", "Rem", "Min", "Max", "Less", "And", "Or", "Xor", "Abs", "Neg", "Relu"});
  const DataType type = random.Pick({kInt64, kInt32, kInt8, kUInt8});
  const Shape shape = {random.Between(1, 3), random.Size(1200)};
  Node node{op, {random.Uniform(shape, -128, 256, type)}};
  if (op != "Abs" && op != "Neg" && op != "Relu") {
    const bool is_negative = type != kUInt8 && random.OneIn(2);
    node.inputs.emplace_back(random.Uniform(random.Pick<Shape>({shape, {}, {shape[0], 1}, {shape[1]}}),
                                            is_negative ? -9 : 1, is_negative ? 0 : 100, type));
  }
  return {node};
}

Sample Cast(Random& random) {
  const auto type = [&] {
    return random.Pick({kFloat32, kFloat32, kFloat16, kFloat16, kBFloat16, kFloat64, kInt64, kInt32, kInt16,
                        kInt8, kUInt32, kUInt16, kUInt8, kBool});
  };
  const double range = random.Pick({1e-4, 3.0, 7e4, 1e10});
  return {{"Cast",
           {random.Uniform({2, random.Size(600)}, -range, range, type())},
           {{"to", static_cast<int64_t>(type())}}}};
}

Sample Reduce(Random& random) {
  const Shape shape = random.AnyShape(random.Between(1, 4), kElements);
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < static_cast<int64_t>(shape.Rank()); ++axis) {
    if (random.OneIn(2)) {
      axes.push_back(axis);
    }
  }
  return {{random.Pick({"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"}),
           {random.Uniform(shape, -99, 200, random.Pick({kInt64, kInt32, kUInt8})), List(axes)}}};
}

constexpr Sweep kSweeps[] = {
    {"GatherElements and ScatterElements", Elements, 60},
    {"GatherND and ScatterND", Slices, 60},
    {"TopK", TopK, 80},
    {"running totals", Cumulative, 30},
    {"NonMaxSuppression", NonMaxSuppression, 15},
    {"NonZero", NonZero, 15},
    {"Dft", Dft, 60},
    {"integer arithmetic", Arithmetic, 80},
    {"Cast among all types", Cast, 200},
    {"integer reductions", Reduce, 50},
};

}  // namespace

std::span<const Sweep> IndexingSweeps() {
  return kSweeps;
}

}  // namespace plait::test

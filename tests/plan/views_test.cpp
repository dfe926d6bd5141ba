#include <algorithm>
#include <numeric>
#include <random>

#include "core/strides.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

/// A value and, worked out element by element, what it should hold.
struct Tracked {
  Value value;
  Shape shape;
  Floats elements;

  /// The same with a new shape, each element taken from the index that `source` gives.
  template <class Source>
  Tracked Rearranged(Value next, const Shape& next_shape, const Source& source) const {
    Tracked result{next, next_shape};
    Shape index = Shape::Filled(next_shape.Rank(), 0);
    do {
      result.elements.push_back(elements[OffsetOf(DenseStrides(shape), source(index))]);
    } while (NextIndex(index, next_shape));
    return result;
  }
};

Tracked RandomTranspose(GraphBuilder& b, const Tracked& x, std::minstd_rand& random) {
  Ints perm(x.shape.Rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::shuffle(perm.begin(), perm.end(), random);
  Shape shape;
  std::ranges::for_each(perm, [&](int64_t axis) { shape.Append(x.shape[axis]); });
  return x.Rearranged(b.Op("Transpose", {x.value}, {{"perm", perm}}), shape, [&](const Shape& index) {
    Shape source = index;
    for (size_t axis = 0; axis < perm.size(); ++axis) {
      source[perm[axis]] = index[axis];
    }
    return source;
  });
}

Tracked RandomSlice(GraphBuilder& b, const Tracked& x, std::minstd_rand& random) {
  const auto axis = static_cast<int64_t>(random() % x.shape.Rank());
  const int64_t step = Ints{1, 2, -1, -2}[random() % 4];
  const auto skipped = static_cast<int64_t>(random() % 2) % x.shape[axis];
  const int64_t start = step > 0 ? skipped : x.shape[axis] - 1 - skipped;
  Shape shape = x.shape;
  shape[axis] = (x.shape[axis] - skipped - 1) / std::abs(step) + 1;
  const Value sliced =
      b.Op("Slice", {x.value, b.Ints({start}), b.Ints({step * 9999}), b.Ints({axis}), b.Ints({step})});
  return x.Rearranged(sliced, shape, [&](Shape index) {
    index[axis] = start + index[axis] * step;
    return index;
  });
}

Tracked RandomReshape(GraphBuilder& b, const Tracked& x, std::minstd_rand& random) {
  Ints sizes(1 + random() % 4, 1);
  for (int64_t rest = x.shape.Elements(), factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) {
      sizes[random() % sizes.size()] *= factor;
    }
  }
  return {b.Op("Reshape", {x.value, b.Ints(sizes)}), Shape(sizes), x.elements};
}

Tracked RandomExpand(GraphBuilder& b, const Tracked& x, std::minstd_rand& /*random*/) {
  Shape shape = x.shape;
  std::ranges::replace(shape, 1, 2);
  return x.Rearranged(b.Op("Expand", {x.value, b.Ints({shape.begin(), shape.end()})}), shape,
                      [&](Shape index) {
                        std::ranges::transform(index, x.shape, index.begin(), std::modulus());
                        return index;
                      });
}

Tracked Negate(GraphBuilder& b, const Tracked& x, std::minstd_rand& /*random*/) {
  Tracked result{b.Op("Neg", {x.value}), x.shape, x.elements};
  std::ranges::transform(result.elements, result.elements.begin(), std::negate());
  return result;
}

TEST_CASE("random trees of views give the right elements") {
  constexpr std::array kChanges = {RandomTranspose, RandomSlice, RandomReshape, RandomExpand, Negate};
  for (uint32_t seed = 1; seed <= 400; ++seed) {
    std::minstd_rand random(seed * 7919);
    const Tensors inputs = Inputs(CountingTensor({4, 6, 1, 10}));
    GraphBuilder b;
    const Value source = b.Input("x", kF32, {kAny, 6, 1, kAny});
    std::vector<Tracked> values = {
        {seed % 4 == 0 ? b.Constant(inputs[0].View()) : source, inputs[0].GetShape(), FloatsOf(inputs[0])}};
    for (int step = 0; step < 8; ++step) {
      const Tracked from = values[values.size() - 1 - random() % std::min<size_t>(values.size(), 2)];
      values.push_back(kChanges.at(random() % kChanges.size())(b, from, random));
    }
    const Tracked& middle = values[random() % values.size()];
    b.Output("last", values.back().value);
    b.Output("middle", middle.value);
    const Model model = b.Build();
    INFO(model.Print());
    for (const LoadOptions& options : {LoadOptions(), Plainly()}) {
      const Tensors outputs = Network(model, options).Run(inputs);
      REQUIRE(outputs[0].GetShape() == values.back().shape);
      REQUIRE(FloatsOf(outputs[0]) == values.back().elements);
      REQUIRE(FloatsOf(outputs[1]) == middle.elements);
    }
  }
}

TEST_CASE("views and in-place runs take no memory") {
  GraphBuilder b;
  Value x = b.Op("Reshape", {b.Input("x", kF32, {32, 64}), b.Ints({64, 32})});
  x = b.Op("Exp", {b.Op("Slice", {x, b.Ints({32}), b.Ints({64}), b.Ints({0})})});
  b.Output("y", b.Op("Flatten", {b.Op("Add", {b.Op("Tanh", {x}), b.Scalar(1)})}));
  const Network network(b.Build());
  CHECK(network.handle->GetRequiredMemory().TotalBytes() == 0);
  CHECK(network.handle->GetCopies().empty());
}

TEST_CASE("nothing is overwritten while another view of it is read") {
  GraphBuilder b;
  const Value x = b.Op("Neg", {b.Input("x", kF32, {40, 40})});
  b.Output("y", b.Op("Add", {x, b.Op("Transpose", {x})}));
  const Floats sum = FloatsOf(Network(b.Build()).Run(Inputs(CountingTensor({40, 40})))[0]);
  Floats expected;
  for (int index = 0; index < 1600; ++index) {
    const int row_plus_column = index / 40 + index % 40;
    expected.push_back(static_cast<float>(-41 * row_plus_column));
  }
  CHECK(sum == expected);
}

TEST_CASE("an output may be an input, a constant, empty, or listed twice") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {2});
  const Value negated = b.Op("Neg", {x});
  b.Output("input", x);
  b.Output("constant", b.Scalar(7));
  b.Output("first", negated);
  b.Output("second", negated);
  b.Output("after", b.Op("Add", {negated, negated}));
  b.Output("empty", b.Op("Slice", {negated, b.Ints({1}), b.Ints({1}), b.Ints({0})}));
  const Tensors outputs = Network(b.Build()).Run(Inputs(FloatTensor({2}, {1, 2})));
  const std::vector<Floats> expected = {{1, 2}, {7}, {-1, -2}, {-1, -2}, {-2, -4}, {}};
  for (size_t index = 0; index < expected.size(); ++index) {
    CHECK(FloatsOf(outputs[index]) == expected[index]);
  }
}

TEST_CASE("a product over nothing is zero on a used arena") {
  GraphBuilder b;
  const Value product = b.Op("MatMul", {b.Input("a", kF32, {16, kAny}), b.Input("b", kF32, {kAny, 16})});
  b.Output("y", b.Op("ReduceMax", {b.Op("Abs", {product})}));
  const Network network(b.Build());
  CHECK(FloatsOf(network.Run(Inputs(RandomTensor({16, 3}), RandomTensor({3, 16})))[0])[0] > 0);
  CHECK(FloatsOf(network.Run(Inputs(RandomTensor({16, 0}), RandomTensor({0, 16})))[0]) == Floats{0});
}

}  // namespace
}  // namespace plait::test

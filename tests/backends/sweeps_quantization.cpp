#include <cmath>

#include "backends/sweeps.hpp"
#include "core/element.hpp"

namespace plait::test {
namespace {

using enum DataType;
using Ints = std::vector<int64_t>;

/// Over the whole range of the type.
Array AnyIntegers(Random& random, const Shape& shape, DataType type) {
  const double values = std::ldexp(1.0, static_cast<int>(BitsOf(type)));
  const double low = IsUnsigned(type) ? 0 : -values / 2;
  return random.Uniform(shape, low, low + values, type);
}

/// With some of the sizes as 1.
Shape Thin(Random& random, Shape shape) {
  for (int64_t& size : shape) {
    size = random.OneIn(2) ? 1 : size;
  }
  return shape;
}

Shape Extend(Shape shape, const Shape& more) {
  for (const int64_t size : more) {
    shape.Append(size);
  }
  return shape;
}

Sample Conversion(Random& random) {
  const bool quantizes = random.OneIn(2);
  const DataType type = random.Pick({kInt8, kUInt8, kInt16, kUInt16, quantizes ? kInt4 : kInt32});
  const Shape shape = random.AnyShape(random.Between(0, 4), 2000);
  const Shape parameters = random.OneIn(3) ? Shape() : Thin(random, shape);
  const double range = std::ldexp(1.0, static_cast<int>(BitsOf(type)));
  return {{quantizes ? "Quantize" : "Dequantize",
           {quantizes ? random.Uniform(shape, -range, range) : AnyIntegers(random, shape, type),
            random.Uniform(parameters, 0.5, 4), AnyIntegers(random, parameters, type)}}};
}

Node ProductOf(Random& random, std::string_view op, const std::array<Shape, 4>& shapes) {
  const DataType types[] = {random.Pick({kInt8, kUInt8}), random.Pick({kInt8, kUInt8})};
  Node node{op};
  for (size_t input = 0; input < shapes.size(); ++input) {
    const bool is_symmetric = input == 3 && random.OneIn(3);
    node.inputs.emplace_back(is_symmetric ? Zeros(types[1], shapes[input])
                                          : AnyIntegers(random, shapes[input], types[input % 2]));
  }
  return node;
}

Sample MatMulOf(Random& random, const Shape& batch, int64_t rows, int64_t depth, int64_t columns) {
  const bool shares_a = random.OneIn(4);
  return {ProductOf(random, "IntegerMatMul",
                    {Extend(shares_a ? Thin(random, batch) : batch, {rows, depth}),
                     Extend(shares_a ? batch : Thin(random, batch), {depth, columns}),
                     Thin(random, Extend(batch, {rows, 1})), Thin(random, Extend(batch, {1, columns}))})};
}

Sample MatMul(Random& random) {
  const Shape batch = random.AnyShape(random.Between(0, 2), 4);
  const int64_t rows = random.Size(14);
  const int64_t depth = random.Size(40);
  return MatMulOf(random, batch, rows, depth, random.Size(70));
}

/// Long enough along one axis to be split into several tasks.
Sample LongMatMul(Random& random) {
  Shape sizes = {random.Size(8), random.Size(20), random.Size(20)};
  sizes[random.Between(0, 2)] = random.Between(500, 1200);
  return MatMulOf(random, {}, sizes[0], sizes[1], sizes[2]);
}

/// A window that fits its padded input. Neither shape has the channels yet.
struct RandomWindow {
  Shape input;
  Shape kernel;
  Attributes attributes;

  explicit RandomWindow(Random& random) : input({random.Between(1, 2)}) {
    const int64_t rank = random.Between(1, 3);
    Ints strides;
    Ints dilations;
    Ints pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      kernel.Append(random.Between(1, rank < 3 ? 3 : 2));
      strides.push_back(random.Between(1, 2));
      dilations.push_back(random.Between(1, 2));
      pads[axis] = random.Between(0, 1);
      pads[rank + axis] = random.Between(0, 1);
      input.Append((kernel.Back() - 1) * dilations.back() + random.Between(1, 6 / rank));
    }
    attributes = {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }
};

Sample Conv(Random& random) {
  const RandomWindow window(random);
  const int64_t groups = random.Pick({1, 1, 2, 3});
  const int64_t inputs = random.Size(36 / groups);
  const int64_t outputs = groups * random.Size(20 / groups);
  Node node =
      ProductOf(random, "IntegerConv",
                {Extend(window.input, {groups * inputs}), Extend(Extend({outputs}, window.kernel), {inputs}),
                 Shape(), Thin(random, {outputs})});
  node.attributes = window.attributes;
  node.attributes.Set("groups", groups);
  return {node};
}

Sample MaxPool(Random& random) {
  const RandomWindow window(random);
  const Shape shape = Extend(window.input, {random.Size(50)});
  Node node{"MaxPool", {AnyIntegers(random, shape, random.Pick({kInt8, kUInt8}))}, window.attributes};
  node.attributes.Set("kernel", Ints(window.kernel.begin(), window.kernel.end()));
  node.attributes.Set("ceil_mode", random.Between(0, 1));
  return {node};
}

constexpr Sweep kSweeps[] = {
    {"Quantize and Dequantize", Conversion, 150},
    {"IntegerMatMul", MatMul, 80},
    {"long IntegerMatMul", LongMatMul, 12},
    {"IntegerConv", Conv, 40},
    {"MaxPool of bytes", MaxPool, 40},
};

}  // namespace

std::span<const Sweep> QuantizationSweeps() {
  return kSweeps;
}

}  // namespace plait::test

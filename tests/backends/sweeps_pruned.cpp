#include "backends/sweeps.hpp"
#include "core/element.hpp"

namespace plait::test {
namespace {

using enum DataType;

struct Sizes {
  Shape rows;
  int64_t depth;
  int64_t columns;

  Shape RowsBy(int64_t last) const {
    Shape shape = rows;
    shape.Append(last);
    return shape;
  }
};

/// Now and then long enough along one axis for several tiles, blocks or strips, or with few rows in the last
/// tile.
Sizes DrawSizes(Random& random, int64_t least_rank) {
  Sizes sizes{random.AnyShape(random.Between(least_rank, 3), 36), random.Size(34), random.Size(34)};
  switch (random.Between(0, 6)) {
    case 0:
      return {{random.Between(1, 2), random.Between(40, 100)}, random.Size(17), random.Size(17)};
    case 1:
      return {{random.Size(17)}, random.Between(120, 600), random.Size(9)};
    case 2:
      return {{random.Size(5)}, random.Pick<int64_t>({3, 16, 250}), random.Between(250, 530)};
    case 3:
      return {{random.Pick<int64_t>({1, 1, 2, 2, 3, 5, 7, 10, 13, 24, 65, 66, 75})},
              random.Pick<int64_t>({5, 240, 500}),
              random.Pick<int64_t>({1, 35, 259})};
    default:
      return sizes;
  }
}

Shape Thinned(Random& random, Shape shape) {
  for (int64_t& size : shape) {
    size = random.OneIn(3) ? 1 : size;
  }
  return shape;
}

Array AnyBytes(Random& random, const Shape& shape, DataType type) {
  return type == kInt8 ? random.Uniform(shape, -128, 128, type) : random.Uniform(shape, 0, 256, type);
}

/// Sets some, most or all of the weights to `zeros`, which has one for all or for each column.
Node ProductOf(Random& random, std::string_view op, const Sizes& sizes, Array x, Array weights,
               const Array& zeros, bool has_real_result) {
  const bool by_column = random.OneIn(2);
  const int64_t kept_percent = random.Pick({0, 1, 10, 10, 50, 100});
  const int64_t full_column = random.Between(0, 2 * sizes.columns);
  weights.shape = by_column ? Shape{sizes.columns, sizes.depth} : Shape{sizes.depth, sizes.columns};
  for (int64_t i = 0; i < sizes.depth * sizes.columns; ++i) {
    const int64_t column = by_column ? i / sizes.depth : i % sizes.columns;
    if (random.Between(0, 99) >= (column == full_column ? 100 : kept_percent)) {
      StoreFloat(weights.type, weights.bytes.data(), i, zeros[column % zeros.shape.Elements()]);
    }
  }
  const bool is_transposed = random.OneIn(3);
  const bool has_residual = has_real_result && !is_transposed && random.OneIn(2);
  return {
      op,
      {std::move(x), std::move(weights),
       random.OneIn(2) ? std::optional(random.Uniform({sizes.columns})) : kAbsent,
       has_residual ? std::optional(random.Uniform(Thinned(random, sizes.RowsBy(sizes.columns)))) : kAbsent},
      {{"activation", random.Pick({"None", "Relu", has_real_result ? "Tanh" : "None"})},
       {"transpose_weights", by_column ? 1 : 0},
       {"transpose_result", is_transposed ? 1 : 0},
       {"or_plain", by_column || is_transposed ? 0 : random.Between(0, 1)}}};
}

Sample Floats(Random& random) {
  const Sizes sizes = DrawSizes(random, 0);
  const Array x = random.Uniform(sizes.RowsBy(sizes.depth));
  const Array weights = random.Uniform({sizes.depth, sizes.columns});
  return {ProductOf(random, "PrunedMatMul", sizes, x, weights, Row({0}), true), OfSum(sizes.depth)};
}

/// The scales are powers of two, so that only the epilogue rounds.
Sample Bytes(Random& random) {
  const Sizes sizes = DrawSizes(random, 1);
  const DataType x_type = random.Pick({kInt8, kUInt8});
  const DataType type = random.Pick({kInt8, kUInt8});
  const bool is_quantized = random.OneIn(2);
  const Shape by_row = random.OneIn(2) ? Shape() : Thinned(random, sizes.RowsBy(1));
  const Shape by_column = random.OneIn(2) ? Shape() : Shape{sizes.columns};
  const auto scales = [&](const Shape& shape, double largest) {
    Array array = Zeros(kFloat32, shape);
    for (int64_t i = 0; i < shape.Elements(); ++i) {
      StoreFloat(kFloat32, array.bytes.data(), i, largest / random.Pick({1, 2, 4}));
    }
    return array;
  };
  const Array x = AnyBytes(random, sizes.RowsBy(sizes.depth), x_type);
  const Array weights = AnyBytes(random, {sizes.depth, sizes.columns}, type);
  const Array zeros = random.OneIn(2) ? Zeros(type, by_column) : AnyBytes(random, by_column, type);
  Node node = ProductOf(random, "PrunedQuantizedMatMul", sizes, x, weights, zeros, !is_quantized);
  node.inputs.insert(node.inputs.end(), {AnyBytes(random, by_row, x_type), zeros, scales(by_row, 0x1p-7),
                                         scales(by_column, is_quantized ? 0.5 : 0x1p-7)});
  if (is_quantized) {
    node.inputs.emplace_back(AnyBytes(random, {}, random.Pick({kInt8, kUInt8})));
  }
  return {node, kApproximate};
}

constexpr Sweep kSweeps[] = {{"PrunedMatMul", Floats, 120}, {"PrunedQuantizedMatMul", Bytes, 200}};

}  // namespace

std::span<const Sweep> PrunedSweeps() {
  return kSweeps;
}

}  // namespace plait::test

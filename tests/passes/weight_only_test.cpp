/// The pass that keeps weights quantised beside floats.
#include "core/element.hpp"
#include "passes/check_passes.hpp"
#include "passes/fuse_for_backend.hpp"

namespace plait::test {
namespace {

using enum DataType;
using Build = std::function<Value(GraphBuilder&, Value)>;

Value AnyIntegers(GraphBuilder& b, DataType type, const Shape& shape) {
  std::vector<std::byte> bytes(ByteSize(type, shape));
  uint32_t state = bytes.size();
  for (std::byte& byte : bytes) {
    state = state * 1664525 + 1013904223;
    byte = static_cast<std::byte>(state >> 24);
  }
  return b.Constant({.type = type, .shape = shape, .data = bytes.data(), .byte_size = bytes.size()});
}

/// `parameters` is the shape of the scale and of the zero point.
Value Weights(GraphBuilder& b, DataType type, const Shape& shape, const Shape& parameters) {
  return b.Op("Dequantize",
              {AnyIntegers(b, type, shape), RandomWeights(b, parameters), AnyIntegers(b, type, parameters)});
}

Value Reshape(GraphBuilder& b, Value x, const Ints& shape) {
  return b.Op("Reshape", {x, b.Ints(shape)});
}

Value Slice(GraphBuilder& b, Value x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
  return b.Op("Slice", {x, b.Ints({start}), b.Ints({end}), b.Ints({axis}), b.Ints({step})});
}

/// Checks the product of a [3, depth] input with what `weights` builds.
void CheckProduct(int64_t depth, const std::string& expected,
                  const std::function<Value(GraphBuilder&)>& weights) {
  CheckPasses({3, depth}, expected, [&](GraphBuilder& b, Value x) {
    return b.Op("MatMul", {x, weights(b)});
  });
}

Model ModelOf(const Dims& dims, const Build& build, DataType type = kF32) {
  GraphBuilder b;
  b.Output("y", build(b, b.Input("x", type, dims)));
  return b.Build();
}

constexpr DataType kTypes[] = {kInt8, kUInt8, kInt4, kUInt4};

TEST_CASE("a product keeps weights that are quantised as a whole or by column") {
  for (const DataType type : kTypes) {
    for (const Shape& parameters : {Shape{}, Shape{5}, Shape{1, 5}}) {
      CheckProduct(9, "WeightOnlyMatMul", [&](GraphBuilder& b) {
        return Weights(b, type, {9, 5}, parameters);
      });
    }
    CheckProduct(9, "WeightOnlyMatMul", [&](GraphBuilder& b) {
      return b.Op("Transpose", {Weights(b, type, {5, 9}, {5, 1})});
    });
  }
}

TEST_CASE("a product keeps weights that are quantised in blocks, of which the last may be short") {
  for (const DataType type : kTypes) {
    for (const int64_t depth : {21, 17, 14, 3}) {
      CheckProduct(depth, "WeightOnlyMatMul", [&](GraphBuilder& b) {
        return Slice(b, Reshape(b, Weights(b, type, {3, 7, 5}, {3, 1, 5}), {21, 5}), 0, 0, depth);
      });
      CheckProduct(depth, "WeightOnlyMatMul", [&](GraphBuilder& b) {
        const Value rows = Slice(b, Reshape(b, Weights(b, type, {5, 3, 7}, {5, 3, 1}), {5, 21}), 1, 0, depth);
        return b.Op("Transpose", {Slice(b, rows, 0, 0, 4)});
      });
    }
    CheckProduct(8, "WeightOnlyMatMul", [&](GraphBuilder& b) {
      return Reshape(b, Weights(b, type, {2, 4, 5}, {2, 1, 1}), {8, 5});
    });
  }
}

TEST_CASE("weights that have no blocks along the depth become floats") {
  const auto blocked = [](GraphBuilder& b) {
    return Reshape(b, Weights(b, kInt8, {3, 8, 5}, {3, 1, 5}), {24, 5});
  };
  CheckProduct(20, "MatMul", [&](GraphBuilder& b) { return Slice(b, blocked(b), 0, 4, 24); });
  CheckProduct(12, "MatMul", [&](GraphBuilder& b) { return Slice(b, blocked(b), 0, 0, 24, 2); });
  CheckProduct(5, "MatMul", [&](GraphBuilder& b) { return b.Op("Transpose", {blocked(b)}); });
  CheckProduct(12, "MatMul", [&](GraphBuilder& b) { return Reshape(b, blocked(b), {12, 10}); });
  CheckProduct(10, "MatMul", [&](GraphBuilder& b) {
    return Reshape(b, Slice(b, blocked(b), 0, 0, 20), {10, 10});
  });
  CheckProduct(24, "MatMul", [&](GraphBuilder& b) { return b.Op("Neg", {blocked(b)}); });
  CheckProduct(24, "MatMul", [](GraphBuilder& b) {
    return Reshape(b, Weights(b, kInt8, {3, 8, 5}, {1, 8, 5}), {24, 5});
  });
  CheckProduct(8, "MatMul", [](GraphBuilder& b) {
    return Reshape(b, Weights(b, kInt8, {4, 2, 5}, {4, 1, 5}), {8, 5});
  });
  CheckProduct(8, "MatMul", [](GraphBuilder& b) { return Weights(b, kInt8, {8, 5}, {8, 1}); });
  CheckProduct(8, "MatMul", [](GraphBuilder& b) { return Weights(b, kInt8, {2, 8, 5}, {5}); });
  CheckProduct(8, "MatMul", [](GraphBuilder& b) { return Weights(b, kInt16, {8, 5}, {5}); });
}

TEST_CASE("a product with quantised weights takes a scale and an epilogue") {
  CheckPasses({3, 8}, "WeightOnlyMatMul+Bias+Add+Relu", [](GraphBuilder& b, Value x) {
    const Value product = b.Op("MatMul", {x, Reshape(b, Weights(b, kInt4, {2, 4, 8}, {2, 1, 1}), {8, 8})});
    const Value scaled =
        b.Op("Mul", {b.Op("Add", {product, RandomWeights(b, {8}, 1)}), RandomWeights(b, {8}, 2)});
    return b.Op("Relu", {b.Op("Add", {scaled, x})});
  });
}

TEST_CASE("a convolution keeps weights that are quantised by output channel") {
  const auto check = [](const std::string& expected, const Shape& filters, const Shape& parameters) {
    CheckPasses({1, 5, 5, 6}, expected, [&](GraphBuilder& b, Value x) {
      const Value y =
          b.Op("Conv", {x, Weights(b, kInt8, filters, parameters)}, {{"groups", 6 / filters.Back()}});
      return b.Op("Relu", {b.Op("Mul", {y, RandomWeights(b, {filters[0]}, 2)})});
    });
  };
  check("WeightOnlyConv+Relu", {4, 3, 3, 6}, {4, 1, 1, 1});
  check("WeightOnlyConv+Relu", {4, 1, 1, 6}, {});
  check("Conv+Relu", {4, 3, 3, 6}, {6});
  check("Conv+Relu", {6, 3, 3, 1}, {6, 1, 1, 1});
}

TEST_CASE("tied weights are kept once, in their own width") {
  const Model model = ModelOf({kAny, 64}, [](GraphBuilder& b, Value x) {
    const Value weights =
        b.Op("Transpose", {Reshape(b, Weights(b, kUInt4, {64, 2, 32}, {64, 2, 1}), {64, 64})});
    return b.Op("MatMul", {b.Op("MatMul", {x, weights}), weights});
  });
  // Each column has two scales, and a word for its zero points.
  CHECK(Network(model).Info().weight_bytes == 64 * 64 / 2 + 64 * 3 * sizeof(float));
}

TEST_CASE("weights become floats for a backend that does not take them quantised") {
  const Model model = ModelOf({kAny, 8}, [](GraphBuilder& b, Value x) {
    return b.Op("MatMul", {x, Weights(b, kInt4, {8, 5}, {5})});
  });
  const auto declines_halves = [](const NodeInfo& node) { return node.inputs[1].type->element != kInt4; };
  CHECK(OpsOf(ModelData::Of(FusedFor(TakesAll, model)).graph) == "WeightOnlyMatMul");
  CHECK(OpsOf(ModelData::Of(FusedFor(declines_halves, model)).graph) == "MatMul");
  CHECK(OpsOf(ModelData::Of(FusedFor(TakesAll, model, {"weight-only"})).graph) == "MatMul");
  CHECK(OpsOf(ModelData::Of(model.Optimize()).graph) == "Dequantize MatMul");
}

TEST_CASE("only the rows that are gathered from a table are dequantised") {
  constexpr int64_t kRows = 1000;
  const auto check = [](DataType type, const Shape& shape, const Shape& parameters, int64_t length) {
    const int64_t stored = shape.Elements() / kRows;
    const Build lookup = [&](GraphBuilder& b, Value x) {
      return b.Op(
          "Gather",
          {Slice(b, Reshape(b, Weights(b, type, shape, parameters), {kRows, stored}), 1, 0, length), x});
    };
    const Model model = ModelOf({kAny, kAny}, lookup, kI64);
    const Network network(model, {.allow_fallback = false});
    CHECK(network.Info().weight_bytes < ByteSize(type, shape) + 6 * kRows * 2 + 2048);
    for (const Ints& rows : {Ints{0, 999, -1, 7, 7, -1000}, Ints{}}) {
      const Tensors indices = Inputs(IntTensor({2, std::ssize(rows) / 2}, rows));
      CHECK(SameBits(network.Run(indices), RunPlainly(model, indices)));
    }
    CheckError(ErrorCode::kInvalidArgument, {"1000"}, [&] {
      network.Run(Inputs(IntTensor({1, 1}, {kRows})));
    });
  };
  for (const DataType type : kTypes) {
    check(type, {kRows, 32}, {kRows, 1}, 32);
    check(type, {kRows, 2, 15}, {kRows, 2, 1}, 30);
    check(type, {kRows, 2, 16}, {kRows, 2, 1}, 21);
    check(type, {kRows, 2, 16}, {2, 1}, 32);
  }
}

TEST_CASE("the operator refuses parameters that do not fit its weights") {
  const auto check = [](std::string_view part, DataType type, const Shape& parameters, int64_t block) {
    CheckError(ErrorCode::kMalformedModel, {part}, [&] {
      ModelOf({kAny, 9}, [&](GraphBuilder& b, Value x) {
        return b.Op("WeightOnlyMatMul",
                    {x,
                     AnyIntegers(b, type, {9, 5}),
                     {},
                     {},
                     RandomWeights(b, parameters),
                     AnyIntegers(b, type, {1, 1})},
                    {{"block", block}});
      });
    });
  };
  check("a scale or a zero point", kInt8, {2, 5}, 4);
  check("a scale or a zero point", kInt8, {3, 5}, 0);
  check("a scale or a zero point", kInt8, {3, 4}, 4);
  check("negative", kInt8, {1, 5}, -1);
  check("4 or 8 bits", kInt16, {1, 5}, 0);
}

}  // namespace
}  // namespace plait::test

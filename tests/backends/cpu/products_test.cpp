/// The edges of the tiles and blocks of the products, the convolutions and the recurrent cells.
#include <cmath>

#include "backends/cpu/probe.hpp"
#include "backends/ref/backend.hpp"
#include "backends/sweeps.hpp"
#include "core/element.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using Ints = std::vector<int64_t>;

Node WithEpilogue(Node node, const Shape& residual, const char* activation = "Relu") {
  node.inputs.emplace_back(Wholes({residual.Back()}));
  node.inputs.emplace_back(Wholes(residual));
  node.attributes.Set("activation", activation);
  node.attributes.Set("alpha", 0.5);
  return node;
}

Node Product(int64_t rows, int64_t depth, int64_t columns, const char* activation = "Relu") {
  return WithEpilogue({"MatMul", {Wholes({rows, depth}), Wholes({depth, columns})}}, {rows, columns},
                      activation);
}

void CheckProduct(const Node& node) {
  CheckKernel("matmul.packed", node, kConstantWeights);
  CheckKernel("matmul.dynamic", node, kRunTimeWeights);
}

void CheckConv(std::string_view kernel, const Node& node) {
  CheckKernel(kernel, node, kConstantWeights);
  CheckKernel(kernel, node, kRunTimeWeights);
}

int64_t LanesOf(const Subject& table) {
  const bool is_wide = table.name.starts_with("cpu.avx512") || table.name == "cpu.stand_in";
  return is_wide ? 16 : table.name.starts_with("cpu.avx") ? 8 : 4;
}

Node SameConv(const Shape& x, const Shape& weights, Attributes attributes = {}) {
  attributes.Set("auto_pad", "same_upper");
  return {"Conv", {Wholes(x), Wholes(weights)}, attributes};
}

TEST_CASE("MatMul has a tile for every remainder of rows and columns") {
  for (int64_t rows = 1; rows <= 6; ++rows) {
    for (int64_t columns = 1; columns <= 65; ++columns) {
      CheckProduct(Product(rows, 1 + (rows + columns) % 9, columns));
    }
  }
  for (const int64_t rows : {7, 11, 12, 13, 49}) {
    CheckProduct(Product(rows, 5, 70));
  }
}

TEST_CASE("A narrow product has tall tiles for every remainder of rows and columns") {
  for (int64_t columns = 1; columns <= 33; ++columns) {
    CheckProduct(
        Product(39 + columns % 11, 1 + columns % 5, columns, columns % 2 == 0 ? "Relu" : "LeakyRelu"));
  }
  for (const int64_t columns : {3, 20}) {
    CheckProduct(Product(47, 800, columns));
    CheckKernel("matmul.dynamic", Product(47, 0, columns), kRunTimeWeights);
  }
}

TEST_CASE("A lone row takes several panels at once") {
  for (const int64_t columns : {127, 128, 129, 192, 257}) {
    CheckProduct(Product(1, 7, columns));
  }
  CheckProduct(Product(1, 800, 130));
}

TEST_CASE("MatMul applies its epilogue once, however many blocks it has") {
  for (const char* activation : {"Relu", "LeakyRelu"}) {
    for (const int64_t depth : {767, 768, 769, 1537}) {
      CheckProduct(Product(7, depth, 67, activation));
    }
  }
  CheckProduct(Product(3, 128, 257));
  CheckProduct(Product(241, 140, 65));
}

TEST_CASE("MatMul over no depth is its epilogue") {
  CheckKernel("matmul.dynamic", Product(7, 0, 70), kConstantWeights);
  CheckKernel("matmul.dynamic", Product(7, 0, 70), kRunTimeWeights);
}

TEST_CASE("MatMul reads a residual that is broadcast along any axes") {
  for (const Shape& residual : {Shape{1}, Shape{19}, Shape{7, 1}, Shape{3, 1, 19}, Shape{2, 1, 7, 1}}) {
    for (const Shape& b : {Shape{5, 19}, Shape{3, 5, 19}, Shape{2, 1, 5, 19}}) {
      CheckProduct({"MatMul", {Wholes({2, 3, 7, 5}), Wholes(b), kAbsent, Wholes(residual)}});
    }
  }
}

TEST_CASE("MatMul takes operands of rank 1") {
  CheckProduct(WithEpilogue({"MatMul", {Wholes({9}), Wholes({3, 9, 70})}}, {3, 70}));
  for (const Variant& variant : {kConstantWeights, kRunTimeWeights}) {
    CheckKernel("matmul.dynamic", WithEpilogue({"MatMul", {Wholes({3, 70, 9}), Wholes({9})}}, {3, 70}),
                variant);
    CheckKernel("matmul.dots", {"MatMul", {Wholes({801}), Wholes({801})}}, variant);
  }
}

TEST_CASE("A matrix times a vector is read as it lies") {
  for (const int64_t rows : {1, 2, 3, 4, 5, 7, 530}) {
    for (const int64_t depth : {16, 17, 47}) {
      const Node column{"MatMul", {Wholes({2, rows, depth}), Wholes({2, depth, 1})}};
      const Node vector{"MatMul", {Wholes({2, rows, depth}), Wholes({depth})}};
      for (const char* activation : {"Relu", "LeakyRelu"}) {
        CheckKernel("matmul.dots", WithEpilogue(column, {2, rows, 1}, activation), kRunTimeWeights);
        CheckKernel("matmul.dots", WithEpilogue(vector, {2, rows}, activation), kRunTimeWeights);
      }
      CheckKernel("matmul.dots", WithEpilogue(column, {1}), {.flush_at_start = true, .workers = 3});
      CheckKernel("matmul.dots", WithEpilogue(vector, {rows}), {.flush_at_start = true, .workers = 3});
    }
  }
}

TEST_CASE("A few rows times a transpose are dot products") {
  for (int64_t rows = 1; rows <= 4; ++rows) {
    for (const Shape& residual : {Shape{rows, 530}, Shape{530}}) {
      CheckKernel(rows < 4 ? "matmul.dots" : "matmul.dynamic",
                  WithEpilogue({"MatMul", {Wholes({rows, 35}), Wholes({35, 530})}}, residual),
                  {.layout = Layout::kSwapped});
    }
  }
}

TEST_CASE("Products with very few columns have the lanes along the depth") {
  for (const int64_t columns : {1, 2, 3, 4, 5, 66}) {
    for (const int64_t depth : {16, 37, 800}) {
      CheckKernel("matmul.packed", Product(24 + columns, depth, columns, "LeakyRelu"));
      CheckConv("conv.direct",
                WithEpilogue(SameConv({1, 5, 7, depth + 1}, {columns, 3, 3, depth + 1}), {1, 5, 7, columns}));
    }
    CheckConv("conv.rows", SameConv({1, 5, 7, 7}, {columns, 3, 3, 7}));
    CheckConv("conv_transpose", {"ConvTranspose",
                                 {Wholes({1, 3, 25, 19}), Wholes({columns, 4, 4, 19})},
                                 {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}}});
  }
}

TEST_CASE("Small groups of channels share a vector") {
  for (const int64_t group : {2, 4, 8}) {
    for (const int64_t groups : {2, 3, 5, 9}) {
      const int64_t channels = groups * group;
      const int64_t stride = 1 + groups % 2;
      const Node node = WithEpilogue(SameConv({2, 3, 18, channels}, {channels, 2, 3, group},
                                              {{"groups", groups}, {"strides", Ints{1, stride}}}),
                                     {2, 3, 18 / stride, channels});
      const Array expected = Run(*ref::CreateBackend(), node, {}).value()[0];
      for (const Subject& table : Tables()) {
        for (const Variant& variant : {kConstantWeights, kRunTimeWeights}) {
          INFO(table.name << ": " << Describe(node));
          const Observation seen = Observe(table, node, variant);
          CHECK(seen.kernel.starts_with(group < LanesOf(table) ? "conv.grouped" : "conv.direct"));
          CHECK((seen.outputs[0].bytes == expected.bytes));
        }
      }
    }
  }
}

TEST_CASE("A first layer reads a picture's planes, with 16 lanes") {
  Random random(1);
  for (int64_t width = 1; width <= 140; width += 1 + width / 9) {
    const int64_t channels = random.Between(1, 4);
    const int64_t outputs = random.Pick({2, 8, 8, 9, 16, 24, 32});
    const Attributes window{{"strides", Ints{random.Between(1, 3), random.Between(1, 2)}},
                            {"dilations", Ints{random.Between(1, 2), 1}},
                            {"pads", Ints{5, random.Between(2, 20), 4, random.Between(2, 20)}},
                            {"activation", random.Pick({"Relu", "LeakyRelu"})},
                            {"alpha", 0.5}};
    const Node node{"Conv",
                    {Wholes({2, 3, width, channels}),
                     Wholes({outputs, random.Between(1, 5), random.Between(2, 5), channels}),
                     random.OneIn(3) ? kAbsent : std::optional(Wholes({outputs}))},
                    window};
    const Array expected = Run(*ref::CreateBackend(), node, {}).value()[0];
    for (const Subject& table : Tables()) {
      for (const bool at_start : {false, true}) {
        INFO(table.name << ": " << Describe(node));
        const Observation seen = Observe(
            table, node,
            {.constants = Constants::kAllButFirst, .layout = Layout::kSwapped, .flush_at_start = at_start});
        CHECK(seen.kernel.starts_with("conv.planar") == (LanesOf(table) == 16 && expected.shape[2] >= 24));
        CHECK((seen.outputs[0].bytes == expected.bytes));
      }
    }
  }
}

TEST_CASE("Pixels with very few channels share a vector") {
  for (int64_t width = 3; width <= 150; width += 1 + width / 8) {
    const Attributes window{{"pads", Ints{1, 2, 1, 2}}, {"dilations", Ints{1, 2}}};
    const Node conv{"Conv", {Wholes({2, 3, width, 1}), Wholes({1, 3, 3, 1})}, window};
    CheckConv("conv.depthwise", WithEpilogue(conv, {2, 3, width, 1}, "LeakyRelu"));
    CheckConv("conv.depthwise", WithEpilogue(conv, {1}));
    Node pool{"MaxPool", {Wholes({2, 3, width, 1 + width % 8})}, window};
    pool.attributes.Set("kernel", Ints{3, 3});
    CheckKernel("pool.max", pool);
    pool.op = "AveragePool";
    CheckKernel("pool.average", pool, kConstantWeights, {.relative = 1e-7});
  }
}

TEST_CASE("MatMul reads the views of attention without a copy") {
  const Node node{"MatMul", {Wholes({2, 3, 13, 32}), Wholes({2, 3, 32, 21})}};
  for (const Subject& table : Tables()) {
    CHECK(Observe(table, node, {.layout = Layout::kSliced}).read_strided == std::vector{true, true});
    CHECK(Observe(table, node, {.layout = Layout::kSwapped}).read_strided == std::vector{false, true});
  }
  for (const Layout layout : {Layout::kSliced, Layout::kSwapped, Layout::kBackwards}) {
    CheckKernel("matmul.dynamic", node, {.layout = layout});
  }
}

TEST_CASE("Conv picks its kernel by the window and the channels") {
  CheckConv("conv.pointwise", SameConv({2, 5, 5, 19}, {21, 1, 1, 19}));
  CheckConv("conv.pointwise", SameConv({2, 5, 5, 18}, {21, 1, 1, 6}, {{"groups", 3}}));
  CheckConv("conv.direct", SameConv({2, 5, 5, 19}, {21, 1, 1, 19}, {{"strides", Ints{2, 2}}}));
  CheckConv("conv.rows", SameConv({1, 17, 17, 3}, {16, 7, 7, 3}, {{"strides", Ints{2, 2}}}));
  CheckConv("conv.rows", SameConv({1, 4, 4, 16}, {5, 3, 3, 16}));
  CheckConv("conv.direct", SameConv({1, 4, 4, 17}, {5, 3, 3, 17}));
  CheckConv("conv.direct", SameConv({1, 6, 6, 3}, {5, 3, 3, 3}, {{"dilations", Ints{1, 2}}}));
  CheckConv("conv.direct", SameConv({1, 6, 6, 4}, {8, 3, 3, 1}, {{"groups", 4}}));
  const Node depthwise = SameConv({1, 6, 6, 4}, {4, 3, 3, 1}, {{"groups", 4}});
  CheckKernel("conv.depthwise", depthwise, kConstantWeights);
  CheckKernel("conv.depthwise", depthwise, kRunTimeWeights);
}

TEST_CASE("Conv is cut into blocks between its taps and within them") {
  // More taps than a block holds, several taps in a block, and several blocks in a tap.
  CheckConv("conv.direct", WithEpilogue(SameConv({1, 3, 4, 4, 17}, {5, 3, 4, 3, 17}), {1, 3, 4, 4, 5}));
  CheckConv("conv.direct", WithEpilogue(SameConv({1, 4, 4, 200}, {5, 3, 3, 200}), {1, 4, 4, 5}));
  CheckConv("conv.direct", WithEpilogue(SameConv({2, 4, 1540}, {6, 3, 770}, {{"groups", 2}}), {2, 4, 6}));
  // The same for kernel rows, of which a part can lie in the padding.
  CheckConv("conv.rows", SameConv({1, 9, 5, 2}, {5, 35, 3, 2}));
  CheckConv("conv.rows", SameConv({1, 7, 9, 16}, {5, 5, 7, 16}));
  CheckConv("conv.rows", SameConv({2, 300, 2}, {5, 257, 2}, {{"strides", Ints{50}}}));
  // Blocks of pixels that start in the middle of a line, and of an image.
  CheckConv("conv.direct", SameConv({3, 3, 5, 7, 20}, {65, 2, 2, 2, 20}));
}

TEST_CASE("Conv reads a residual that is broadcast along any axes") {
  for (const Shape& residual : {Shape{1}, Shape{9}, Shape{2, 1, 1, 9}, Shape{4, 5, 1}, Shape{4, 1, 9}}) {
    Node node = SameConv({2, 4, 5, 9}, {9, 3, 3, 9});
    node.inputs.insert(node.inputs.end(), {kAbsent, Wholes(residual)});
    CheckKernel("conv.rows", node);
    node.inputs[1] = Wholes({9, 3, 3, 1});
    node.attributes.Set("groups", 9);
    CheckKernel("conv.depthwise", node);
  }
}

TEST_CASE("Windows over single channels have a tile for every remainder of pixels and channels") {
  for (int64_t width = 1; width <= 35; ++width) {
    for (const int64_t stride : {1, 2}) {
      const int64_t channels = 1 + width;
      const Shape x{1, 3, width, channels};
      const Attributes window{{"strides", Ints{1, stride}}, {"pads", Ints{1, 1, 1, 1}}};
      Node conv{"Conv", {Wholes(x), Wholes({channels, 3, 3, 1})}, window};
      conv.attributes.Set("groups", channels);
      const Shape y{1, 3, (width - 1) / stride + 1, channels};
      CheckKernel("conv.depthwise", WithEpilogue(conv, y, stride == 1 ? "Relu" : "LeakyRelu"));
      CheckKernel("conv.depthwise", SameConv(x, {channels, 2, 3 + stride, 1}, {{"groups", channels}}));
      Node pool{"MaxPool", {Wholes(x)}, window};
      pool.attributes.Set("kernel", Ints{3, 3});
      CheckKernel("pool.max", pool);
      pool.op = "AveragePool";
      CheckKernel("pool.average", pool, kConstantWeights, {.relative = 1e-7});
    }
  }
}

TEST_CASE("the usual depthwise windows have a tile for every length of line, and any padding") {
  for (const int64_t taps : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      for (int64_t width = taps; width <= 17 * stride; ++width) {
        const int64_t channels = 15 + width % 4;
        // The greatest padding has windows that miss the input.
        const Ints pads = {width % 3, width % (taps + 1), 1, (width / 2) % (taps + 1)};
        CheckKernel("conv.depthwise",
                    {"Conv",
                     {Wholes({1, 3, width, channels}), Wholes({channels, 3, taps, 1}), Wholes({channels})},
                     {{"groups", channels},
                      {"strides", Ints{1, stride}},
                      {"pads", pads},
                      {"activation", width % 2 == 0 ? "Relu" : "LeakyRelu"},
                      {"alpha", 0.5}}});
      }
    }
  }
}

TEST_CASE("attention rescales its sums from one block of keys to the next") {
  constexpr int64_t kRows = 9;
  constexpr int64_t kKeys = 300;
  Random random(1);
  // Each row sees the keys from another place on, the last none. Their scores rise or fall.
  Array mask = Zeros(DataType::kFloat32, {kRows, kKeys});
  for (int64_t i = 0; i < kRows * kKeys; ++i) {
    const int64_t row = i / kKeys;
    const double slope = static_cast<double>(row % 3 - 1) / 32;
    StoreFloat(mask.type, mask.bytes.data(), i,
               i % kKeys < row * 40 ? -HUGE_VAL : slope * static_cast<double>(i % kKeys));
  }
  for (const int64_t zeroes_nan : {0, 1}) {
    const Node node{
        "Attention",
        {random.Uniform({kRows, 8}), random.Uniform({8, kKeys}), random.Uniform({kKeys, 14}), mask},
        {{"scale", 1.0}, {"zero_nan", zeroes_nan}}};
    CheckKernel("attention", node, kRunTimeWeights, OfSum(8 + kKeys));
  }
}

TEST_CASE("constant indices of neighbours are scattered in stretches") {
  const auto scatter = [](const Ints& lines) {
    Array indices = Zeros(DataType::kInt64, {std::ssize(lines), 6, 2});
    for (int64_t i = 0; i < indices.shape.Elements(); ++i) {
      StoreInt(indices.type, indices.bytes.data(), i, i % 2 == 0 ? lines[i / 12] : 1 + i / 2 % 6);
    }
    return Node{"ScatterND", {Wholes({4, 8, 3}), indices, Wholes({std::ssize(lines), 6, 3})}};
  };
  CheckKernel("scatter.stretches", scatter({2, 0, -1}));
  CheckKernel("scatter.stretches", scatter({1, 1}));
  CheckKernel("scatter", scatter({1}), kRunTimeWeights);
  CheckError(ErrorCode::kInvalidArgument, {"out of range"}, [&] {
    Observe(Tables().front(), scatter({1, 4}), kConstantWeights);
  });
}

TEST_CASE("ConvTranspose splits deep, long and wide phases into blocks") {
  const auto check = [](const Shape& x, const Shape& weights, const std::vector<int64_t>& strides) {
    const Node node{
        "ConvTranspose", {Wholes(x), Wholes(weights), Wholes({weights[0]})}, {{"strides", strides}}};
    CheckKernel("conv_transpose", node, kConstantWeights);
    CheckKernel("conv_transpose", node, kRunTimeWeights);
  };
  check({1, 3, 800}, {3, 4, 800}, {2});
  check({1, 3, 4, 2}, {3, 13, 12, 2}, {2, 2});
  check({1, 700, 40}, {40, 4, 40}, {2});
  check({2, 3, 300}, {1, 400, 300}, {200});
}

TEST_CASE("Gru and Rnn multiply the inputs of several steps at once, backwards too") {
  Random random(1);
  for (const Shape& x : {Shape{25, 1, 5}, Shape{9, 7, 5}, Shape{3, 2, 0}, Shape{2, 700, 2}}) {
    for (const int64_t rows : {19, 57}) {
      const Node node{rows == 19 ? "Rnn" : "Gru",
                      {random.Uniform(x), random.Uniform({rows, x[2]}), random.Uniform({rows, 19}, -0.2, 0.2),
                       random.Uniform({rows}),
                       random.Uniform({x[1]}, 1, static_cast<double>(x[0] + 1), DataType::kInt32)},
                      {{"reverse", 1}}};
      CheckKernel(rows == 19 ? "rnn" : "gru", node, {.workers = 3}, kApproximate);
    }
  }
}

TEST_CASE("Lstm multiplies the inputs of several steps at once") {
  Random random(1);
  for (const Shape& x : {Shape{0, 2, 5}, Shape{24, 1, 5}, Shape{25, 1, 5}, Shape{9, 7, 5}, Shape{2, 25, 5}}) {
    const Node node{"Lstm",
                    {random.Uniform(x), random.Uniform({76, 5}), random.Uniform({76, 19}, -0.2, 0.2),
                     random.Uniform({76}), kAbsent, random.Uniform({x[1], 19})}};
    CheckKernel("lstm", node, kConstantWeights, kApproximate);
    CheckKernel("lstm", node, kRunTimeWeights, kApproximate);
  }
}

}  // namespace
}  // namespace plait::test

/// The passes that merge products and narrow them.
#include <algorithm>

#include "passes/fuse_for_backend.hpp"

namespace plait::test {
namespace {

using Build = std::function<Values(GraphBuilder&, Value)>;

Model ModelOf(const Build& build) {
  GraphBuilder b;
  size_t count = 0;
  for (const Value output : build(b, b.Input("x", kF32, {kAny, 16}))) {
    b.Output(Format("y{}", count++), output);
  }
  return b.Build();
}

Value Dense(GraphBuilder& b, Value x, int64_t columns, uint32_t seed, bool has_bias = true) {
  const Value product = b.Op("MatMul", {x, RandomWeights(b, {16, columns}, seed)});
  return has_bias ? b.Op("Add", {product, RandomWeights(b, {columns}, seed + 100)}) : product;
}

/// How many products are left, having checked that no bit of the results changes.
int64_t ProductsLeft(const Build& build, const TakesNode& takes = TakesAll) {
  const Model model = ModelOf(build);
  const Model merged = FusedFor(takes, model);
  const Tensors inputs = Inputs(RandomTensor({5, 16}));
  CHECK(SameBits(RunPlainly(merged, inputs), RunPlainly(FusedFor(takes, model, {"siblings"}), inputs)));
  return std::ranges::count_if(ModelData::Of(merged).graph.nodes,
                               [](const GraphNode& node) { return node.Is("MatMul"); });
}

TEST_CASE("up to three products of one input become one") {
  const Build three = [](GraphBuilder& b, Value x) {
    return Values{Dense(b, x, 8, 1), Dense(b, x, 3, 2, false), Dense(b, x, 16, 3)};
  };
  CHECK(ProductsLeft(three) == 1);
  CHECK(ProductsLeft(three, [](const NodeInfo& node) { return node.op != "MatMul"; }) == 3);
  CHECK(ProductsLeft(three, nullptr) == 3);
  CHECK(ProductsLeft([](GraphBuilder& b, Value x) {
          Values all;
          for (uint32_t seed = 0; seed < 7; ++seed) {
            all.push_back(Dense(b, x, 4, seed, false));
          }
          return all;
        }) == 3);
}

TEST_CASE("products that differ in more than their weights stay apart") {
  CHECK(ProductsLeft([](GraphBuilder& b, Value x) {
          return Values{Dense(b, x, 8, 1), b.Op("Relu", {Dense(b, x, 8, 2)})};
        }) == 2);
  CHECK(ProductsLeft([](GraphBuilder& b, Value x) {
          return Values{Dense(b, x, 16, 1), b.Op("Add", {Dense(b, x, 16, 2), x})};
        }) == 2);
  CHECK(ProductsLeft([](GraphBuilder& b, Value x) {
          return Values{Dense(b, x, 8, 1), Dense(b, b.Op("Neg", {x}), 8, 2)};
        }) == 2);
  CHECK(ProductsLeft([](GraphBuilder& b, Value x) {
          return Values{Dense(b, x, 8, 1), Dense(b, x, 8, 2), Dense(b, b.Op("Neg", {x}), 8, 2)};
        }) == 3);
}

/// Each node with the type of its result, having checked that the outputs keep their type and about their
/// value.
std::string Narrowed(const Build& build, const TakesNode& takes = TakesAll) {
  const Model model = ModelOf(build);
  auto data = std::make_shared<ModelData>(ModelData::Of(model));
  RunPasses(*data, {.folder = *ref::CreateBackend(), .takes = takes, .narrowed_type = DataType::kFloat16});
  const Tensors inputs = Inputs(RandomTensor({5, 16}));
  CHECK(Distance(RunPlainly(ModelData::Wrap(data), inputs), RunPlainly(model, inputs)) < 0x1p-8);
  const auto describe = [&](const GraphNode& node) {
    return Format("{}:{}", node.Is("Formula") ? FormulaName(node.attributes) : std::string(node.op->name),
                  ToString(data->graph.values[node.outputs[0]].type.element));
  };
  return Join(data->graph.nodes, describe, " ");
}

TEST_CASE("products are narrowed, and what keeps their range follows") {
  const Build layers = [](GraphBuilder& b, Value x) {
    const Value normed =
        b.Op("LayerNorm", {b.Op("Unsqueeze", {Dense(b, x, 16, 1), b.Ints({0})}), RandomWeights(b, {16})});
    return Values{Dense(b, normed, 4, 2)};
  };
  CHECK(Narrowed(layers) == "Cast:f16 MatMul:f16 Unsqueeze:f16 LayerNorm:f16 MatMul:f16 Cast:f32");
  CHECK(Narrowed(layers, [](const NodeInfo& node) { return node.op != "LayerNorm"; }) ==
        "Cast:f16 MatMul:f16 Unsqueeze:f16 Cast:f32 LayerNorm:f32 Cast:f16 MatMul:f16 Cast:f32");
}

TEST_CASE("what could overflow the narrow type stays in f32") {
  CHECK(Narrowed([](GraphBuilder& b, Value x) {
          const Value large = b.Op("Pow", {b.Op("Abs", {Dense(b, x, 16, 1)}), b.Scalar(2)});
          return Values{b.Op("ReduceSum", {b.Op("Mul", {large, b.Scalar(1e6)})})};
        }) == "Cast:f16 MatMul:f16 Cast+Abs+Pow+Mul:f32 ReduceSum:f32");
  CHECK(Narrowed([](GraphBuilder& b, Value x) {
          return Values{b.Op("MatMul", {x, RandomWeights(b, {16, 4}, 1, 1e5F)})};
        }) == "MatMul:f32");
  CHECK(Narrowed([](GraphBuilder& b, Value x) {
          return Values{b.Op("Concat", {x, Dense(b, x, 16, 1)})};
        }) == "Cast:f16 MatMul:f16 Cast:f32 Concat:f32");
}

TEST_CASE("a product with a residual and no bias is narrowed, unless it adds a mask to scores") {
  const auto takes_no_gaps = [](const NodeInfo& node) {
    return node.op != "MatMul" || node.inputs[2].type == nullptr;
  };
  CHECK(Narrowed(
            [](GraphBuilder& b, Value x) {
              return Values{b.Op("Add", {Dense(b, x, 16, 1, false), x})};
            },
            takes_no_gaps) == "Cast:f16 MatMul:f16 Cast:f32");
  CHECK(Narrowed([](GraphBuilder& b, Value x) {
          const Value mask = b.Op("Mul", {b.Op("Abs", {x}), b.Scalar(-1e30)});
          return Values{b.Op("Softmax", {b.Op("Add", {Dense(b, x, 16, 1, false), mask})})};
        }) == "Abs+Mul:f32 MatMul:f32 Softmax:f32");
}

TEST_CASE("a narrowed Attention keeps its mask in f32") {
  CHECK(Narrowed([](GraphBuilder& b, Value x) {
          const Value y = Dense(b, b.Op("Mul", {x, b.Scalar(0.1)}), 16, 1);
          const Value mask = b.Constant(FloatTensor({1, 1}, {-1e5F}).View());
          return Values{b.Op("Attention", {y, b.Op("Transpose", {y}), y, mask}, {{"scale", 0.1}})};
        }) == "Mul+Cast:f16 MatMul:f16 Transpose:f16 Attention:f16 Cast:f32");
}

}  // namespace
}  // namespace plait::test

#include <random>

#include "passes/fuse_for_backend.hpp"

namespace plait::test {
namespace {

using Build = std::function<Value(GraphBuilder&, Value)>;

Model ModelOf(const Build& build) {
  GraphBuilder b;
  b.Output("y", build(b, b.Input("x", kF32, {kAny, 16})));
  return b.Build();
}

/// Returns the operators that are left, having checked that no bit of the results changes.
std::string Merged(const Build& build, const TakesNode& takes = TakesAll) {
  const Model model = ModelOf(build);
  const Model merged = FusedFor(takes, model, {"composites"});
  INFO(merged.Print());
  const Tensors inputs = Inputs(RandomTensor({5, 16}));
  CHECK(SameBits(RunPlainly(merged, inputs), RunPlainly(model, inputs)));
  return OpsOf(ModelData::Of(merged).graph);
}

Value Chain(GraphBuilder& b, Value x, std::initializer_list<std::string_view> ops) {
  for (const std::string_view op : ops) {
    x = b.Op(op, {x});
  }
  return x;
}

Value Cast(GraphBuilder& b, Value x, DataType type) {
  return b.Op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

TEST_CASE("connected elementwise nodes become a formula") {
  CHECK(Merged([](GraphBuilder& b, Value x) {
          const Value sum = b.Op("Add", {b.Op("Mul", {x, RandomWeights(b, {16})}), b.Scalar(0.1)});
          return Cast(b, b.Op("Clip", {sum}, {{"alpha", 1.0 / 3}}), DataType::kFloat16);
        }) == "Mul+Add+Clip+Cast");
  CHECK(Merged([](GraphBuilder& b, Value x) {
          const Value inner = b.Op("Neg", {x});
          return b.Op("Add", {b.Op("Mul", {inner, b.Op("Sigmoid", {inner})}), inner});
        }) == "Neg+Sigmoid+Mul+Add");
  CHECK(Merged([](GraphBuilder& b, Value x) {
          const Value positive = b.Op("Less", {b.Scalar(0), b.Op("ReduceSum", {x})});
          return b.If(
              positive,
              [&] {
                return Values{Chain(b, x, {"Exp", "Sin"})};
              },
              [&] {
                return Values{Chain(b, x, {"Abs", "Cos"})};
              })[0];
        }) == "ReduceSum Less If{Exp+Sin}{Abs+Cos}");
}

TEST_CASE("near misses of a formula stay apart") {
  CHECK(Merged([](GraphBuilder& b, Value x) {
          return Chain(b, x, {"Exp", "Softmax", "Log"});
        }) == "Exp Softmax Log");
  SECTION("an output, or a value with a user outside") {
    CHECK(Merged([](GraphBuilder& b, Value x) {
            const Value inner = Chain(b, x, {"Neg", "Exp"});
            b.Output("inner", inner);
            return Chain(b, inner, {"Sin", "Cos"});
          }) == "Neg+Exp Sin+Cos");
    CHECK(Merged([](GraphBuilder& b, Value x) {
            const Value inner = b.Op("Exp", {x});
            return b.Op("Add", {b.Op("Sin", {inner}), b.Op("Softmax", {inner})});
          }) == "Exp Softmax Sin+Add");
  }
  SECTION("arithmetic on shapes") {
    CHECK(Merged([](GraphBuilder& b, Value x) {
            return b.Op("Add", {b.Op("Mul", {b.Op("Shape", {x}), b.Ints({2})}), b.Ints({1})});
          }) == "Shape Mul Add");
  }
  SECTION("a producer that is much smaller than the result") {
    CHECK(Merged([](GraphBuilder& b, Value x) {
            const Value factor = Chain(b, b.Op("ReduceMax", {x, b.Ints({1})}), {"Abs", "Sqrt"});
            return b.Op("Neg", {b.Op("Div", {x, factor})});
          }) == "ReduceMax Abs+Sqrt Div+Neg");
  }
  SECTION("four bits") {
    CHECK(Merged([](GraphBuilder& b, Value x) {
            return Cast(b, Cast(b, Chain(b, x, {"Neg", "Exp"}), DataType::kInt4), kF32);
          }) == "Neg+Exp Cast Cast");
  }
  SECTION("an ill-formed node") {
    CHECK(Merged([](GraphBuilder& b, Value x) {
            const Value never = b.Op("Less", {b.Scalar(1000), b.Op("ReduceSum", {x})});
            const auto wrong = [&] { return Values{b.Op("Add", {b.Op("Exp", {x}), RandomWeights(b, {3})})}; };
            return b.If(never, wrong, [&] { return Values{b.Op("Neg", {x})}; })[0];
          }) == "ReduceSum Less If{Exp Add}{Neg}");
  }
}

TEST_CASE("a formula keeps to its limits") {
  const auto repeated = [](int count, std::string_view op) {
    return Join(std::vector(count, op), std::identity(), "+");
  };
  CHECK(Merged([](GraphBuilder& b, Value x) {
          for (int i = 0; i < 35; ++i) {
            x = b.Op("Sin", {x});
          }
          return x;
        }) == repeated(3, "Sin") + " " + repeated(32, "Sin"));
  CHECK(Merged([](GraphBuilder& b, Value x) {
          for (uint32_t i = 0; i < 9; ++i) {
            x = b.Op("Sub", {x, RandomWeights(b, {16}, i)});
          }
          return x;
        }) == repeated(2, "Sub") + " " + repeated(7, "Sub"));
}

TEST_CASE("formulas are made only as far as the backend takes them") {
  const Build build = [](GraphBuilder& b, Value x) {
    return Chain(b, x, {"Neg", "Exp", "Atan", "Sin", "Cos"});
  };
  const auto without = [](std::string_view part) {
    return [=](const NodeInfo& node) {
      return node.op == "Formula" && FormulaName(node.attributes).find(part) == std::string::npos;
    };
  };
  CHECK(Merged(build, without("Atan")) == "Neg+Exp Atan Sin+Cos");
  CHECK(Merged(build, without("Exp+Atan")) == "Neg Exp Atan Sin Cos");
  CHECK(OpsOf(ModelData::Of(ModelOf(build).Optimize()).graph) == "Neg Exp Atan Sin Cos");
}

TEST_CASE("a backend that takes neither operator is asked once for each pass, and changes nothing") {
  int questions = 0;
  const auto refuses = [&](const NodeInfo& /*node*/) { return ++questions < 0; };
  CHECK(FusedFor(refuses, SmallTransformer()).Print() == SmallTransformer().Optimize().Print());
  CHECK(questions == 5);
}

Model RandomGraph(uint32_t seed) {
  std::mt19937 random(seed);
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  GraphBuilder b;
  Values values = {b.Input("x", kF32, {kAny, 3, 16}), b.Input("column", kF32, {kAny, 3, 1})};
  const auto recent = [&] {
    return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 4)];
  };
  for (uint32_t left = 10 + random() % 70; left > 0; --left) {
    const Value a = recent();
    const Value other =
        random() % 4 == 0 ? RandomWeights(b, pick({Shape(), Shape{16}, Shape{3, 1}}), left) : recent();
    const auto kind = random() % 16;
    if (kind == 0) {
      values.push_back(b.Op("Softmax", {a}));
    } else if (kind == 1) {
      values.push_back(Cast(b, Cast(b, a, pick({DataType::kFloat16, DataType::kBFloat16, kI64})), kF32));
    } else if (kind == 2) {
      values.push_back(b.Op("Where", {b.Op("Less", {a, other}), recent(), a}));
    } else if (kind < 8) {
      values.push_back(b.Op(pick({"Sin", "Neg", "Tanh", "HardSwish", "LeakyRelu"}), {a}));
    } else {
      values.push_back(b.Op(pick({"Add", "Sub", "Mul", "Max"}), {a, other}));
    }
    if (left == 1 || random() % 20 == 0) {
      b.Output(Format("y{}", left), values.back());
    }
  }
  return b.Build();
}

TEST_CASE("formulas change no bit of random graphs") {
  constexpr uint32_t kGraphs = 150;
  const Tensors inputs = Inputs(RandomTensor({2, 3, 16}), RandomTensor({2, 3, 1}, 2));
  int64_t formulas = 0;
  for (uint32_t seed = 0; seed < kGraphs; ++seed) {
    const Model model = RandomGraph(seed);
    const Model merged = FusedFor(TakesAll, model, {"composites"});
    INFO("seed " << seed << "\n" << merged.Print());
    CHECK(SameBits(RunPlainly(merged, inputs), RunPlainly(model, inputs)));
    formulas += std::ranges::count(ModelData::Of(merged).graph.nodes, &GetOp("Formula"), &GraphNode::op);
  }
  CHECK(formulas > kGraphs);
}

}  // namespace
}  // namespace plait::test

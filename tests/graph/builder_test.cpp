#include <cstdlib>
#include <fstream>
#include <iterator>

#include "graph/graph.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

Model Branching() {
  GraphBuilder b("model");
  const Value x = b.Input("x", kF32, {kAny, 2});
  const Value flag = b.Input("flag", DataType::kBool, {});
  const Value clipped = b.Op("Clip", {x}, {{"alpha", 0}}, "clip");
  const Value half = b.Scalar(0.5);
  b.Output("y", b.If(
                    flag,
                    [&] {
                      return Values{b.Op("Mul", {clipped, half})};
                    },
                    [&] { return Values{x}; })[0]);
  return b.Build();
}

TEST_CASE("the printer shows types, constants, attributes and captures") {
  CHECK(Branching().Print() ==
        "input \"x\" %0: f32[?,2]\n"
        "input \"flag\" %1: bool[]\n"
        "%2: f32[?,2] = Clip(%0) alpha=0  # \"clip\"\n"
        "%4: f32[?,2] = If(%1, %2, %0)\n"
        "  graph(%0: f32[?,2], %3: f32[?,2])\n"
        "    %2: f32[?,2] = Mul(%0, f32[]{0.5})\n"
        "    yield %2\n"
        "  graph(%0: f32[?,2], %1: f32[?,2])\n"
        "    yield %1\n"
        "output \"y\" %4\n");
}

TEST_CASE("the verifier names what is broken") {
  const auto check = [](std::string_view part, void (*damage)(ModelData&)) {
    ModelData model = ModelData::Of(Branching());
    damage(model);
    CheckError(ErrorCode::kMalformedModel, {"model: ", part}, [&] { VerifyAndInfer(model); });
  };
  check("form a cycle", [](ModelData& m) { m.graph.nodes[0].inputs = m.graph.nodes[1].outputs; });
  check("value 99 does not exist", [](ModelData& m) { m.graph.outputs[0] = 99; });
  check("defined twice", [](ModelData& m) { m.graph.nodes[0].outputs = m.graph.nodes[0].inputs; });
  check("\"clip\" (Clip): input 0 is missing", [](ModelData& m) { m.graph.nodes[0].inputs.clear(); });
  check("must be a float", [](ModelData& m) { m.graph.nodes[0].attributes.Set("alpha", "zero"); });
  check("needs 2 nested graphs", [](ModelData& m) { m.graph.nodes[1].bodies.pop_back(); });
  check("has 1 inputs, not 2", [](ModelData& m) {
    m.graph.nodes[1].bodies[1].inputs.erase(m.graph.nodes[1].bodies[1].inputs.begin());
  });
  check("condition must be one bool", [](ModelData& m) { m.graph.nodes[1].inputs[0] = 0; });
  check("two inputs are named \"x\"", [](ModelData& m) { m.inputs[1].name = "x"; });
}

TEST_CASE("the builder refuses bad nodes, and goes on working") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {2});
  const Value flag = b.Input("flag", DataType::kBool, {});
  CheckError(ErrorCode::kUnsupported, {"\"Frobnicate\""}, [&] { b.Op("Frobnicate", {x}); });
  CheckError(ErrorCode::kUnsupported, {"no attribute \"slope\""}, [&] { b.Op("Relu", {x}, {{"slope", 1}}); });
  CheckError(ErrorCode::kMalformedModel, {"node \"sum\" (Add, inputs f32[2], f32[3])"}, [&] {
    b.Op("Add", {x, RandomWeights(b, {3})}, {}, "sum");
  });
  CheckError(ErrorCode::kInvalidArgument, {"needs 12 bytes"},
             [&] { b.Constant(TensorView::Of({}, {3}, Floats{1})); });

  Value inner;
  const auto keep_inner = [&] { return Values{inner = b.Op("Neg", {x})}; };
  CheckError(ErrorCode::kMalformedModel, {"differ in type"},
             [&] { b.If(flag, keep_inner, [&] { return Values{flag}; }); });
  CheckError(ErrorCode::kInvalidArgument, {"finished"}, [&] { b.Op("Neg", {inner}); });
  GraphBuilder other;
  CheckError(ErrorCode::kInvalidArgument, {"another builder"},
             [&] { b.Op("Neg", {other.Input("p", kF32, {2})}); });
  other.Output("", other.Scalar(1));
  CheckError(ErrorCode::kMalformedModel, {"has no name"}, [&] { other.Build(); });
  CheckError(ErrorCode::kMalformedModel, {"has no name"}, [&] { other.Build(); });

  b.Output("y", b.Op("Neg", {x}));
  CHECK(FloatsOf(Network(b.Build()).Run(Inputs(FloatTensor({2}, {1, -2}), BoolScalar(true)))[0]) ==
        Floats{-1, 2});
}

TEST_CASE("the manual has every operator") {
  const char* docs = std::getenv("PLAIT_DOCS");
  REQUIRE(docs != nullptr);
  std::ifstream file(std::string(docs) + "/operators.md");
  const std::string manual(std::istreambuf_iterator<char>(file), {});
  for (const OpDef* op : AllOps()) {
    INFO(op->name);
    CHECK(manual.find("`" + std::string(op->name) + "`") != std::string::npos);
  }
}

}  // namespace
}  // namespace plait::test

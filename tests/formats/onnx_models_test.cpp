// ONNX graphs of several nodes, and trained models.
#include <cstdlib>
#include <random>

#include "formats/examples.hpp"
#include "formats/files.hpp"
#include "formats/run.hpp"
#include "support/catch.hpp"

namespace plait::test::onnx {
namespace {

constexpr DataType kI64 = DataType::kInt64;

Array Flag(bool value) {
  return {{}, {value ? 1.0 : 0.0}, DataType::kBool};
}

Array Number(double value) {
  return {{}, {value}, kI64};
}

TEST_CASE("explicit zeros take part in a maximum, and a pool's padding does not") {
  const Attribute pair("kernel_shape", Ints{2});
  const Model model = GraphProto()
                          .Input("x", Ints{1, 1, 2})
                          .List("pads", {0, 0, 1, 0, 0, 1})
                          .Node("Pad", {"x", "pads"}, {"padded"})
                          .Node("MaxPool", {"padded"}, {"y"}, {pair})
                          .Node("MaxPool", {"x"}, {"z"}, {pair, {"pads", Ints{1, 1}}})
                          .Output("y")
                          .Output("z")
                          .Import();
  CheckOutputs(model, {{{1, 1, 2}, {-1, -2}}}, {{{1, 1, 3}, {0, -1, 0}}, {{1, 1, 3}, {-1, -1, -2}}});
}

TEST_CASE("an Add that widens a product is no bias") {
  const Model model = GraphProto()
                          .Input("x", Ints{2, 2})
                          .Initializer("w", FloatTensor({2, 1}, {1, 10}))
                          .Initializer("b", FloatTensor({1, 3}, {100, 200, 300}))
                          .Node("MatMul", {"x", "w"}, {"product"})
                          .Node("Add", {"product", "b"}, {"y"})
                          .Output("y")
                          .Import();
  CheckOutputs(model, {{{2, 2}, {1, 2, 3, 4}}}, {{{2, 3}, {121, 221, 321, 143, 243, 343}}});
}

TEST_CASE("every output is filled, whatever else it is") {
  const Model model = GraphProto()
                          .Input("x", Ints{2})
                          .Initializer("one", FloatTensor({}, {1}))
                          .Initializer("zero", FloatTensor({}, {0}))
                          .Node("Identity", {"x"}, {"same"})
                          .Node("Div", {"one", "one"}, {"unit"})
                          .Node("Mul", {"same", "unit"}, {"scaled"})
                          .Node("Add", {"scaled", "zero"}, {"y"})
                          .Output("x")
                          .Output("same")
                          .Output("one")
                          .Output("y")
                          .Output("y")
                          .Output("scaled")
                          .Import();
  const Array x = {{2}, {3, -4}};
  CheckOutputs(model, {x}, {x, x, {{}, {1}}, x, x});
}

TEST_CASE("an opset 11 Resize takes an empty tensor for what it does not use") {
  const Model model = GraphProto()
                          .Input("x", Ints{2})
                          .Initializer("none", FloatTensor({0}, {}))
                          .List("sizes", {4})
                          .Node("Resize", {"x", "none", "none", "sizes"}, {"y"})
                          .Output("y")
                          .Import(11);
  CheckOutputs(model, {{{2}, {1, 2}}}, {{{4}, {1, 1, 2, 2}}});
}

TEST_CASE("a Split whose parts do not add up to the axis is an error") {
  const auto split = [](int64_t length) {
    return GraphProto()
        .Input("x", Ints{length})
        .List("sizes", {1, 1})
        .Node("Split", {"x", "sizes"}, {"a", "b"}, {}, "halve")
        .Output("b")
        .Import();
  };
  CheckError(ErrorCode::kMalformedModel, {"add up to 2", "size 3"}, [&] { split(3); });
  CheckOutputs(split(-1), {{{2}, {5, 6}}}, {{{1}, {6}}});
  CheckError(ErrorCode::kInvalidArgument, {R"("halve")"}, [&] { Run(split(-1), {{{3}, {5, 6, 7}}}); });
}

TEST_CASE("a branch reads outer values and initializers, and a Loop emits its counter") {
  const Model model = ReadBytes(ExampleOnnx());
  const Array x = {{1, 1, 4}, {1, 1, -4, 0}};
  const Array steps = {{2}, {0, 1}, kI64};
  CheckOutputs(model, {x, Flag(true)}, {{{1, 2, 2}, {3, -1, 7, -3}}, steps});
  CheckOutputs(model, {x, Flag(false)}, {{{1, 2, 4}, {3, 3, -4, -4, 7, 7, -12, -12}}, steps});
}

TEST_CASE("a branch that does not fit its input fails only if it runs") {
  const GraphProto squeeze = GraphProto().Node("Squeeze", {"x", "axes"}, {"flat"}).Output("flat");
  const Model model =
      GraphProto()
          .Input("x", Ints{2})
          .Input("c", Ints{}, kBool)
          .List("axes", {0})
          .Node("If", {"c"}, {"y"}, {{"then_branch", squeeze}, {"else_branch", GraphProto().Output("x")}})
          .Output("y")
          .Import();
  const Array x = {{2}, {1, 2}};
  CheckOutputs(model, {x, Flag(false)}, {x});
  CheckError(ErrorCode::kInvalidArgument, {R"("flat")"}, [&] { Run(model, {x, Flag(true)}); });
}

/// Doubles x and goes on while i < 2. It emits the counter, and each x before it is doubled.
Model Doubling(const std::string& trip_count, const std::string& condition, const Ints& dims = {2}) {
  const GraphProto body = GraphProto()
                              .Input("i", Ints{}, kInt64)
                              .Input("on", Ints{}, kBool)
                              .Input("value", std::nullopt)
                              .Node("Add", {"value", "value"}, {"doubled"})
                              .Node("Less", {"i", "two"}, {"again"})
                              .Output("again")
                              .Output("doubled")
                              .Output("i")
                              .Output("value", Ints{2}, kFloat);
  return GraphProto()
      .Input("x", dims)
      .Input("trips", Ints{}, kInt64)
      .Input("start", Ints{}, kBool)
      .Initializer("two", IntTensor({}, {2}))
      .Node("Loop", {trip_count, condition, "x"}, {"last", "counts", "history"}, {{"body", body}})
      .Output("last")
      .Output("counts")
      .Output("history")
      .Import();
}

TEST_CASE("a Loop ends by its trip count, its condition or both") {
  const Array x = {{2}, {1, 3}};
  const auto after = [](int64_t steps) {
    Arrays outputs = {{{2}, {1, 3}}, {{steps}, {}, kI64}, {{steps, 2}, {}}};
    for (int64_t step = 0; step < steps; ++step) {
      outputs[1].values.push_back(static_cast<double>(step));
      for (double& value : outputs[0].values) {
        outputs[2].values.push_back(value);
        value *= 2;
      }
    }
    return outputs;
  };
  CheckOutputs(Doubling("trips", ""), {x, Number(5), Flag(false)}, after(5));
  CheckOutputs(Doubling("", "start"), {x, Number(0), Flag(true)}, after(3));
  for (const Ints& dims : {Ints{2}, Ints{-1}}) {
    const Model both = Doubling("trips", "start", dims);
    CheckOutputs(both, {x, Number(2), Flag(true)}, after(2));
    CheckOutputs(both, {x, Number(9), Flag(true)}, after(3));
    CheckOutputs(both, {x, Number(0), Flag(true)}, after(0));
    CheckOutputs(both, {x, Number(9), Flag(false)}, after(0));
  }
}

TEST_CASE("deeply nested Loops with scan outputs import in reasonable time") {
  constexpr int kDepth = 40;
  GraphProto graph = GraphProto().Node("Cast", {"i"}, {"sum"}, {{"to", int{kFloat}}});
  for (int depth = 0; depth < kDepth; ++depth) {
    graph.Input("i", Ints{}, kInt64).Input("on", Ints{}, kBool).Output("on").Output("sum");
    graph = GraphProto()
                .Node("Loop", {depth == 0 ? "many" : "once", ""}, {"items"}, {{"body", graph}})
                .Node("ReduceSum", {"items"}, {"sum"}, {{"keepdims", 0}});
  }
  graph.Input("many", Ints{}, kInt64).Input("once", Ints{}, kInt64).Output("sum");
  CheckOutputs(graph.Import(), {Number(4), Number(1)}, {{{}, {6}}});
}

Array Noise(const Shape& shape) {
  std::mt19937 generator(shape.Elements());
  std::uniform_real_distribution<float> distribution(0, 1);
  Array array{shape, std::vector<double>(shape.Elements())};
  std::ranges::generate(array.values, [&] { return distribution(generator); });
  return array;
}

TEST_CASE("trained models give the same on cpu as on ref without passes, and after conversion") {
  const char* folder = std::getenv("PLAIT_MODELS");
  if (folder == nullptr || *folder == '\0') {
    WARN("skipped, since PLAIT_MODELS is not set");
    return;
  }
  const std::vector<std::pair<std::string, Arrays>> models = {
      {"mnist.onnx", {Noise({1, 1, 28, 28})}},
      {"ultraface_rfb320.onnx", {Noise({1, 3, 240, 320})}},
      {"yunet_n_dynamic.onnx", {Noise({2, 3, 64, 96})}},
      {"ppocr_cls.onnx", {Noise({2, 3, 48, 100})}},
      {"silero_vad.onnx", {Noise({1, 576}), Noise({2, 1, 128}), Number(16000)}},
      {"silero_vad.onnx", {Noise({2, 288}), Noise({2, 2, 128}), Number(8000)}},
  };
  for (const auto& [file, inputs] : models) {
    INFO(file);
    const Model model = Model::Read(std::filesystem::path(folder) / file);
    const Arrays tuned = Run(model, inputs);
    CheckClose(tuned, Run(model, inputs, PlainOptions()), 2e-4);
    CheckClose(Run(ReadBytes(Serialize(model)), inputs), tuned, 0);
    CheckClose(Run(ReadBytes(Serialize(model.Optimize())), inputs), tuned, 0);
  }
}

}  // namespace
}  // namespace plait::test::onnx

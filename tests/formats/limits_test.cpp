/// Each limit lets a model through that just fits, and refuses one that does not by its name.
#include <plait/graph_builder.hpp>

#include "core/bytes.hpp"
#include "formats/files.hpp"
#include "formats/onnx_writer.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;
using onnx::GraphProto;

Model ReadUnder(const std::string& file, const Limits& limits) {
  return Model::Read(std::as_bytes(std::span(file)), {.limits = limits});
}

/// As ONNX, as `.plait`, and as a model in memory that a load takes.
void CheckEdge(const GraphProto& graph, size_t Limits::*limit, size_t needed, const std::string& name) {
  Limits enough;
  enough.*limit = needed;
  Limits too_little;
  too_little.*limit = needed - 1;
  const std::string message = "the limit " + name + " is " + std::to_string(needed - 1);
  const Model model = ReadUnder(graph.File(), enough);
  const auto runtime = IRuntime::Create();
  for (const std::string& file : {graph.File(), Serialize(model)}) {
    CHECK_NOTHROW(runtime->LoadNetwork(std::as_bytes(std::span(file)), {.limits = enough}));
    CheckError(kOverLimit, {message}, [&] { ReadUnder(file, too_little); });
    CheckError(kOverLimit, {message},
               [&] { runtime->LoadNetwork(std::as_bytes(std::span(file)), {.limits = too_little}); });
  }
  CheckError(kOverLimit, {message}, [&] { runtime->LoadNetwork(model, {.limits = too_little}); });
}

GraphProto Expanding(const Ints& shape) {
  return GraphProto()
      .Input("x", Ints{})
      .List("shape", shape)
      .Node("Expand", {"x", "shape"}, {"wide"})
      .Node("ReduceSum", {"wide"}, {"y"})
      .Output("y");
}

TEST_CASE("the limits on rank, nodes and tensors") {
  CheckEdge(Expanding({1, 1, 1}), &Limits::rank, 3, "rank");
  CheckEdge(Expanding({10, 100}), &Limits::tensor_bytes, 4000, "tensor_bytes");
  CheckEdge(Expanding({10, 0, 100}), &Limits::tensor_bytes, 4000, "tensor_bytes");
  CheckEdge(GraphProto().Input("x", Ints{100}).Output("x"), &Limits::tensor_bytes, 400, "tensor_bytes");
  CheckEdge(GraphProto().Input("x", Ints{2}).Node("Neg", {"x"}, {"a"}).Node("Exp", {"a"}, {"y"}).Output("y"),
            &Limits::nodes, 2, "nodes");
  CheckError(kInvalidArgument, {"rank is 9", "at most 8"},
             [] { ReadUnder(Expanding({1}).File(), {.rank = 9}); });
}

TEST_CASE("the limit on tensors holds for constants wherever they are, and for inputs of open size") {
  const onnx::TensorProto table = onnx::FloatTensor({100}, Floats(100, 1));
  CheckEdge(GraphProto().Initializer("w", table).Output("w"), &Limits::tensor_bytes, 400, "tensor_bytes");
  const GraphProto branch =
      GraphProto().Initializer("w", table).Node("ReduceSum", {"w"}, {"sum"}).Output("sum");
  CheckEdge(GraphProto()
                .Input("c", Ints{}, onnx::kBool)
                .Node("If", {"c"}, {"y"}, {{"then_branch", branch}, {"else_branch", branch}})
                .Output("y"),
            &Limits::tensor_bytes, 400, "tensor_bytes");

  const Network network(
      GraphProto().Input("x", Ints{-1}).Node("ReduceSum", {"x"}, {"y"}).Output("y").Import(),
      {.limits = {.tensor_bytes = 400}});
  CHECK_NOTHROW(network.Run(Inputs(RandomTensor({100}))));
  CheckError(kOverLimit, {"f32[101]", "tensor_bytes"}, [&] { network.Run(Inputs(RandomTensor({101}))); });
}

TEST_CASE("a constant that is too large is known by a node that reads it") {
  GraphBuilder b;
  b.Output("y", b.Op("Gather", {b.Ints(Ints(100)), b.Input("index", kI64, {1})}, {}, "lookup"));
  CheckError(kOverLimit, {"a constant of node \"lookup\"", "i64[100]"},
             [&] { Network(b.Build(), {.limits = {.tensor_bytes = 100}}); });
}

TEST_CASE("the limit on nesting can be lowered and raised") {
  const size_t depth = GENERATE(2, 80);
  const GraphProto leaf = GraphProto().Output("c");
  GraphProto graph = leaf;
  for (size_t level = 0; level < depth; ++level) {
    graph =
        GraphProto().Node("If", {"c"}, {"y"}, {{"then_branch", graph}, {"else_branch", leaf}}).Output("y");
  }
  CheckEdge(graph.Input("c", Ints{}, onnx::kBool), &Limits::nesting, depth, "nesting");
}

TEST_CASE("the limit on weights counts all that reading makes") {
  const onnx::TensorProto weights = onnx::TypedFloatTensor({100}, Floats(100, 1), /*packed=*/true);
  const std::string file =
      GraphProto().Initializer("a", weights).Initializer("b", weights).Output("a").Output("b").File();
  CHECK_NOTHROW(ReadUnder(file, {.reading_bytes = 800}));
  CheckError(kOverLimit, {"the limit reading_bytes is 799"},
             [&] { ReadUnder(file, {.reading_bytes = 799}); });
}

TEST_CASE("a small file that asks for terabytes is refused at load, or else by the plan") {
  CheckError(kOverLimit, {"f32[1000000,1000000]", "Expand", "tensor_bytes"}, [] {
    Expanding({1'000'000, 1'000'000}).Import();
  });

  GraphBuilder b;
  b.Output("y", b.Op("ReduceSum", {b.Op("Expand", {b.Scalar(1), b.Input("shape", kI64, {2})})}));
  const Network network(b.Build());
  CheckError(kOverLimit, {"f32[1000000,1000000]", "Expand", "tensor_bytes"}, [&] {
    network.Run(Inputs(IntTensor({2}, {1'000'000, 1'000'000})));
  });
  CHECK(network.allocator->working_bytes < 1000);
  CHECK(FloatsOf(network.Run(Inputs(IntTensor({2}, {2, 3})))[0]) == Floats{6});
}

TEST_CASE("a branch that is too large is an error only if it is taken") {
  GraphBuilder b;
  const auto sum_of = [&](int64_t count) {
    return [&b, count] {
      return Values{b.Op("ReduceSum", {b.Op("Expand", {b.Scalar(1), b.Ints({count})})})};
    };
  };
  b.Output("y", b.If(b.Input("flag", DataType::kBool, {}), sum_of(int64_t{1} << 40), sum_of(3))[0]);
  const Network network(b.Build());
  CHECK(FloatsOf(network.Run(Inputs(BoolScalar(false)))[0]) == Floats{3});
  CheckError(kOverLimit, {"tensor_bytes"}, [&] { network.Run(Inputs(BoolScalar(true))); });
}

TEST_CASE("constants that double in each step stop being folded, and a load does not wait for them") {
  GraphBuilder b;
  Value list = b.Op("Expand", {b.Scalar(1), b.Ints({1000})});
  for (int step = 0; step < 23; ++step) {
    list = b.Op("Concat", {list, b.Op("Neg", {list})});
  }
  b.Output("y", list);
  const Network network(b.Build(), {.limits = {.folding_steps = 100'000}});
  CHECK(network.Info().weight_bytes < 1'000'000);
}

TEST_CASE("small constants that would take long to compute are not folded") {
  GraphBuilder b;
  const auto ones = [&](const Ints& shape) { return b.Op("Expand", {b.Scalar(1), b.Ints(shape)}); };
  b.Output("pooled", b.Op("RoiPool", {ones({1, 2, 2, 1}), ones({1, 4}), b.Ints({0})},
                          {{"height", 2}, {"width", 2}, {"samples", 1000}}));
  b.Output("determinant", b.Op("Det", {ones({200, 200})}));
  // These share their elements, and so add to the allowance only once.
  const std::shared_ptr<const std::byte> zeros = AllocateBytes(1000);
  for (int copy = 0; copy < 300; ++copy) {
    b.Output("copy" + std::to_string(copy), b.Constant(DataType::kUInt8, {1000}, zeros));
  }
  const std::string ops = Network(b.Build(), {.limits = {.folding_steps = 1'000'000}}).Ops();
  CHECK(ops.find("RoiPool") != ops.npos);
  CHECK(ops.find("Det") != ops.npos);
}

TEST_CASE("RoiPool gives the same for channels that it cuts into pieces") {
  GraphBuilder b;
  const Value boxes = b.Constant(FloatTensor({2, 4}, {0, 0, 2, 1, -9, -9, 40, 40}).View());
  b.Output("y", b.Op("RoiPool", {b.Input("x", kF32, {1, 3, 3, 2050}), boxes, b.Ints({0, 0})},
                     {{"height", 2}, {"width", 3}}));
  const Model model = b.Build();
  const Tensors x = Inputs(RandomTensor({1, 3, 3, 2050}));
  CHECK(Distance(Network(model).Run(x), Network(model, Plainly()).Run(x)) < 1e-6);
}

TEST_CASE("what is left unfolded is reported, and gives the same result") {
  GraphBuilder b;
  const Value square = b.Op("Expand", {b.Scalar(0.5), b.Ints({64, 64})});
  b.Output("y", b.Op("ReduceMax", {b.Op("MatMul", {square, square})}));
  const Model model = b.Build();
  const bool has_room = GENERATE(true, false);
  std::string reports;
  const Network network(model, {.limits = {.folding_steps = has_room ? 300'000U : 100'000U}},
                        {.diagnostics = [&](std::string_view message) { reports += message; }});
  CHECK(network.Ops().empty() == has_room);
  CHECK((reports.find("folding_steps is 100000") == reports.npos) == has_room);
  CHECK(FloatsOf(network.Run({})[0]) == Floats{16});
}

TEST_CASE("a deadline ends an endless Loop, whether or not it works or grows") {
  const std::string op = GENERATE("Identity", "Neg", "Concat");
  const LoadOptions options = GENERATE(LoadOptions(), Plainly());
  GraphBuilder b;
  const Value yes = b.Scalar(1, DataType::kBool);
  const Value x = b.Input("x", kF32, {1});
  const auto round = [&](const Values& carried) {
    return Values{yes, b.Op(op, op == "Concat" ? Values{carried[0], x} : carried)};
  };
  b.Output("y", b.Loop(yes, {x}, round)[0]);
  const Network network(b.Build(), options);
  CheckError(kDeadline, {}, [&] {
    network.Run(Inputs(FloatTensor({1}, {1})), {.deadline = Clock::now() + std::chrono::milliseconds(20)});
  });
}

TEST_CASE("a deadline ends one workload that would take hours") {
  const LoadOptions options = GENERATE(LoadOptions(), LoadOptions{.threads = 2}, Plainly());
  GraphBuilder b;
  const Value boxes = b.Constant(FloatTensor({1, 4}, {0, 0, 1, 1}).View());
  b.Output("y", b.Op("RoiPool", {b.Input("x", kF32, {1, 2, 2, 1}), boxes, b.Ints({0})},
                     {{"height", 1000}, {"width", 1000}, {"samples", 300}}));
  const Network network(b.Build(), options);
  CheckError(kDeadline, {}, [&] {
    network.Run(Inputs(RandomTensor({1, 2, 2, 1})),
                {.deadline = Clock::now() + std::chrono::milliseconds(50)});
  });
}

}  // namespace
}  // namespace plait::test

// Deep graphs, from the first node to the last destructor, on a small stack.
#include <functional>
#include <future>

#include <pthread.h>

#include "formats/files.hpp"
#include "formats/onnx_writer.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

using onnx::GraphProto;

// A sanitiser's frames are several times as large.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define PLAIT_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define PLAIT_SANITIZED
#endif
#endif

#ifdef PLAIT_SANITIZED
constexpr size_t kStackBytes = 2 << 20;
#else
constexpr size_t kStackBytes = 256 << 10;
#endif

/// Any recursion over this many nodes would overflow 256 KiB, as a frame takes at least 16 bytes.
constexpr int kChainLength = 20'001;

/// Catch2's checks are for the main thread, so `work` returns what is to be checked.
std::vector<Floats> OnSmallStack(const std::function<std::vector<Floats>()>& work) {
  std::packaged_task<std::vector<Floats>()> task(work);
  const auto start = [](void* argument) -> void* {
    (*static_cast<decltype(task)*>(argument))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  REQUIRE(pthread_attr_init(&attributes) == 0);
  REQUIRE(pthread_attr_setstacksize(&attributes, kStackBytes) == 0);
  REQUIRE(pthread_create(&thread, &attributes, start, &task) == 0);
  REQUIRE(pthread_join(thread, nullptr) == 0);
  pthread_attr_destroy(&attributes);
  return task.get_future().get();
}

/// The output of the model as it is, and after its conversion.
std::vector<Floats> RunAndConvert(const Model& model) {
  const Tensors inputs = Inputs(FloatTensor({2}, {3, -5}));
  static_cast<void>(model.Print());
  return {FloatsOf(Network(model).Run(inputs)[0]),
          FloatsOf(Network(ReadBytes(Serialize(model.Optimize()))).Run(inputs)[0])};
}

TEST_CASE("a deep chain needs no deep stack") {
  const std::vector<Floats> results = OnSmallStack([] {
    GraphBuilder b;
    Value x = b.Input("x", kF32, {2});
    for (int node = 0; node < kChainLength; ++node) {
      x = b.Op("Neg", {x});
    }
    b.Output("y", x);
    return RunAndConvert(b.Build());
  });
  CHECK(results == std::vector<Floats>(2, {-3, 5}));
}

TEST_CASE("a deep chain that an ONNX file lists backwards needs no deep stack") {
  GraphProto graph;
  graph.Input("0", Ints{2}).Output(std::to_string(kChainLength));
  for (int node = kChainLength; node > 0; --node) {
    graph.Node("Neg", {std::to_string(node - 1)}, {std::to_string(node)});
  }
  CHECK(OnSmallStack([&] { return RunAndConvert(graph.Import()); }) == std::vector<Floats>(2, {-3, 5}));
}

enum class Nest { kIfs, kLoops, kBoth };

bool IsLoop(Nest nest, size_t level) {
  return nest == Nest::kLoops || (nest == Nest::kBoth && level % 2 == 0);
}

/// Negates `x` inside all the levels. The conditions come from data, so no level is folded away.
Value Nested(GraphBuilder& b, Nest nest, size_t levels, Value x, Value yes, Value no) {
  if (levels == 0) {
    return b.Op("Neg", {x});
  }
  const auto inner = [&](Value v) { return Nested(b, nest, levels - 1, v, yes, no); };
  if (IsLoop(nest, levels)) {
    return b.Loop(yes, {x}, [&](const Values& carried) { return Values{no, inner(carried[0])}; })[0];
  }
  return b.If(
      yes, [&] { return Values{inner(x)}; }, [&] { return Values{x}; })[0];
}

TEST_CASE("graphs nest up to the limit on a small stack") {
  const Nest nest = GENERATE(Nest::kIfs, Nest::kLoops, Nest::kBoth);
  const std::vector<Floats> results = OnSmallStack([&] {
    GraphBuilder b;
    const Value x = b.Input("x", kF32, {2});
    const Value yes = b.Op("Less", {b.Scalar(0), b.Op("ReduceMax", {x})});
    b.Output("y", Nested(b, nest, Limits().nesting, x, yes, b.Op("Not", {yes})));
    return RunAndConvert(b.Build());
  });
  CHECK(results == std::vector<Floats>(2, {-3, 5}));
}

/// The same in ONNX, where each level reads "x" from the outermost graph.
GraphProto NestedOnnx(Nest nest, size_t levels) {
  GraphProto graph = GraphProto().Node("Neg", {"x"}, {"y0"});
  for (size_t level = 1; level <= levels; ++level) {
    const auto name = [&](const char* stem) { return stem + std::to_string(level); };
    const std::string result = "y" + std::to_string(level - 1);
    GraphProto outer;
    if (IsLoop(nest, level)) {
      graph.Input(name("round"), Ints{}, onnx::kInt64)
          .Input(name("on"), Ints{}, onnx::kBool)
          .Input(name("carried"), Ints{2});
      graph.Node("Not", {"yes"}, {name("no")}).Output(name("no")).Output(result);
      outer.Node("Loop", {"", "yes", "x"}, {name("y")}, {{"body", graph}});
    } else {
      const GraphProto other = GraphProto().Node("Abs", {"x"}, {name("z")}).Output(name("z"));
      outer.Node("If", {"yes"}, {name("y")}, {{"then_branch", graph.Output(result)}, {"else_branch", other}});
    }
    graph = outer;
  }
  return graph.Input("x", Ints{2})
      .Initializer("zero", onnx::FloatTensor({}, {0}))
      .Node("ReduceMax", {"x"}, {"largest"}, {{"keepdims", 0}})
      .Node("Less", {"zero", "largest"}, {"yes"})
      .Output("y" + std::to_string(levels));
}

TEST_CASE("ONNX graphs nest up to the limit on a small stack, and no further") {
  const Nest nest = GENERATE(Nest::kIfs, Nest::kLoops, Nest::kBoth);
  const auto run = [&](size_t levels) {
    const GraphProto graph = NestedOnnx(nest, levels);
    return OnSmallStack([&] { return RunAndConvert(graph.Import()); });
  };
  CHECK(run(Limits().nesting) == std::vector<Floats>(2, {-3, 5}));
  CheckError(ErrorCode::kOverLimit, {"nesting"}, [&] { run(Limits().nesting + 1); });
}

}  // namespace
}  // namespace plait::test

// Otherwise the header needs a locale from the flatbuffers library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0

#include <flatbuffers/flexbuffers.h>

#include <plait/custom_operator.hpp>

#include "formats/files.hpp"
#include "formats/onnx_writer.hpp"
#include "samples/custom_operator/snake.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"
#include "tflite_generated.h"

namespace plait::test {
namespace {

using enum ErrorCode;

Tensors Given() {
  return Inputs(FloatTensor({3}, {0, 1, -2}));
}

bool IsSnakeOfGiven(const Tensors& actual, float alpha) {
  Floats expected = FloatsOf(Given()[0]);
  for (float& x : expected) {
    x += (1 - std::cos(2 * alpha * x)) / (2 * alpha);
  }
  return Distance(actual, Inputs(FloatTensor({3}, expected))) < 1e-6;
}

Model OneNode(const std::shared_ptr<const CustomOperator>& op, const Attributes& attributes = {},
              DataType type = kF32) {
  GraphBuilder b;
  b.Output("y", b.Node(op, {b.Input("x", type, {kAny})}, attributes, "the node")[0]);
  return b.Build();
}

template <class Change>
std::shared_ptr<const CustomOperator> ChangedSnake(const Change& change) {
  auto op = std::make_shared<CustomOperator>(*snake::Create());
  change(*op);
  return op;
}

std::string OnnxFile(const std::string& op, const std::vector<onnx::Attribute>& attributes) {
  return onnx::GraphProto().Input("x", Ints{-1}).Node(op, {"x"}, {"y"}, attributes).Output("y").File();
}

Tensors LoadAndRun(const std::string& file, const CustomOperators& operators) {
  const auto runtime = IRuntime::Create({.custom_operators = operators});
  return runtime->Execute(runtime->LoadNetwork(std::as_bytes(std::span(file))), ViewsOf(Given()));
}

TEST_CASE("a custom operator runs with its attributes or their defaults, after its model is gone") {
  const LoadOptions options = GENERATE(LoadOptions{.allow_fallback = false}, Plainly());
  const Network plain(OneNode(snake::Create()), options);
  const Network steep(OneNode(snake::Create(), {{"alpha", 3.0}}), options);
  CHECK(IsSnakeOfGiven(plain.Run(Given()), 1));
  CHECK(IsSnakeOfGiven(steep.Run(Given()), 3));
  CHECK(plain.Ops() == "custom:com.example.Snake");
}

TEST_CASE("a custom operator comes from ONNX, and goes before the importer's own") {
  CHECK(IsSnakeOfGiven(LoadAndRun(OnnxFile("com.example::Snake", {{"alpha", 2.0}}), {snake::Create()}), 2));
  const std::string graph =
      onnx::GraphProto().Input("x", Ints{3}).Node("com.example::Snake", {"x"}, {"y"}).Output("y").Bytes();
  REQUIRE(graph.size() < 128);
  // The version of the format, and the graph.
  const std::string without_opset = "\x08\x08\x3a" + std::string(1, static_cast<char>(graph.size())) + graph;
  CHECK(IsSnakeOfGiven(LoadAndRun(without_opset, {snake::Create()}), 1));
  const auto as_relu = ChangedSnake([](CustomOperator& op) { op.name = "Relu"; });
  CHECK(IsSnakeOfGiven(LoadAndRun(OnnxFile("Relu", {}), {as_relu}), 1));

  const auto refused = [](ErrorCode code, std::string_view part, const onnx::Attribute& attribute) {
    CheckError(code, {part},
               [&] { LoadAndRun(OnnxFile("com.example::Snake", {attribute}), {snake::Create()}); });
  };
  refused(kUnsupported, "beta", {"beta", 2.0});
  refused(kMalformedModel, "alpha", {"alpha", "text"});
  refused(kUnsupported, "an alpha other than 0", {"alpha", 0.0});
  CheckError(kUnsupported, {"com.example.Snake"}, [] { LoadAndRun(OnnxFile("com.example::Snake", {}), {}); });
}

/// A model of one node, whose options are the map that `fill` writes.
template <class Fill>
std::string TfliteFile(const char* op, const Fill& fill) {
  namespace schema = tflite::schema;
  flexbuffers::Builder options;
  options.Map([&] { fill(options); });
  options.Finish();
  flatbuffers::FlatBufferBuilder b;
  const std::vector<int32_t> shape = {3};
  const std::vector<int32_t> x = {0};
  const std::vector<int32_t> y = {1};
  const std::vector tensors = {schema::CreateTensorDirect(b, &shape, {}, 0, "x"),
                               schema::CreateTensorDirect(b, &shape, {}, 0, "y")};
  const std::vector nodes = {schema::CreateOperatorDirect(b, 0, &x, &y, {}, {}, &options.GetBuffer())};
  const std::vector codes = {
      schema::CreateOperatorCodeDirect(b, static_cast<int8_t>(schema::Builtin::CUSTOM), op)};
  const std::vector subgraphs = {schema::CreateSubgraphDirect(b, &tensors, &x, &y, &nodes)};
  schema::FinishModelBuffer(b, schema::CreateModelDirect(b, 3, &codes, &subgraphs));
  return {reinterpret_cast<const char*>(b.GetBufferPointer()), b.GetSize()};
}

TEST_CASE("a custom operator comes from TFLite, even under a primitive's name") {
  Attributes seen;
  const auto spy = [&](const Attributes& declared) {
    return ChangedSnake([&](CustomOperator& op) {
      op.name = "Atan";
      op.attributes = declared;
      op.infer = [&](const Attributes& given, std::span<const Operand> inputs) {
        return snake::Infer(seen = given, inputs);
      };
    });
  };
  const std::string file = TfliteFile("Atan", [](flexbuffers::Builder& map) {
    map.Float("alpha", 2);
    map.Int("count", -7);
    map.String("mode", "fast");
    map.Vector("sizes", [&] { map.Int(5); });
  });
  const auto op = spy({{"alpha", 1.0}, {"count", 0}, {"mode", ""}, {"sizes", Ints()}, {"absent", 9}});
  CHECK(IsSnakeOfGiven(LoadAndRun(file, {op}), 2));
  CHECK(seen ==
        Attributes{{"alpha", 2.0}, {"count", -7}, {"mode", "fast"}, {"sizes", Ints{5}}, {"absent", 9}});
  CHECK(IsSnakeOfGiven(LoadAndRun(file, {spy({{"alpha", 3.0}, {"custom_options", ""}})}), 3));
  CHECK(seen.String("custom_options").find("fast") != std::string::npos);
  CheckError(kUnsupported, {"no attribute \"count\""}, [&] { LoadAndRun(file, {spy({{"alpha", 1.0}})}); });
  CheckError(kMalformedModel, {"alpha must be a text"}, [&] { LoadAndRun(file, {spy({{"alpha", ""}})}); });
}

TEST_CASE("a .plait file has a custom operator by name and version") {
  const TemporaryFolder folder;
  OneNode(snake::Create(), {{"alpha", 2.0}}).Optimize().Write(folder / "m.plait");
  CHECK(IsSnakeOfGiven(
      Network(Model::Read(folder / "m.plait", {.custom_operators = {snake::Create()}})).Run(Given()), 2));
  CheckError(kUnsupported, {"custom:com.example.Snake"}, [&] { Model::Read(folder / "m.plait"); });
  const auto newer = ChangedSnake([](CustomOperator& op) { op.version = 2; });
  CheckError(kUnsupported, {"version 1", "version 2"},
             [&] { Model::Read(folder / "m.plait", {.custom_operators = {newer}}); });
}

TEST_CASE("a custom operator runs on constants, on views, inlined and in a branch") {
  GraphBuilder b;
  const Model inner = OneNode(snake::Create());
  const Value reversed = b.Input("reversed", kF32, {3});
  const Value view = b.Op("Slice", {reversed, b.Ints({-1}), b.Ints({-4}), b.Ints({0}), b.Ints({-1})});
  b.Output("y", b.If(
                    b.Input("choice", DataType::kBool, {}),
                    [&] {
                      return b.Inline(inner, {{"x", view}});
                    },
                    [&] {
                      return b.Inline(inner, {{"x", b.Constant(Given()[0].View())}});
                    })[0]);
  const Network network(b.Build());
  CHECK(IsSnakeOfGiven(network.Run(Inputs(FloatTensor({3}, {-2, 1, 0}), BoolScalar(true))), 1));
  CHECK(IsSnakeOfGiven(network.Run(Inputs(FloatTensor({3}, {9, 9, 9}), BoolScalar(false))), 1));
}

/// Gives the first `count` bytes of its input, and then the others.
class Split final : public IWorkload {
 public:
  std::string_view Kernel() const override { return "split"; }
  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& /*context*/) const override {
    const auto* next = tensors.Input(0).As<const std::byte>();
    for (const PlannedTensor* output : tensors.outputs) {
      const size_t bytes = ByteSize(output->type, output->shape);
      std::copy_n(std::exchange(next, next + bytes), bytes, output->As<std::byte>());
    }
  }
};

std::shared_ptr<const CustomOperator> SplitOperator() {
  const auto infer = [](const Attributes& /*attributes*/, std::span<const Operand> inputs) {
    const DataType type = inputs[0].type->element;
    const Dim size = inputs[0].type->dims.value()[0];
    const auto* given = inputs.size() > 1 ? static_cast<const int64_t*>(inputs[1].constant) : nullptr;
    const Dim count = inputs.size() == 1 ? Dim(1) : given != nullptr ? Dim(*given) : kAny;
    const Dim rest = size.IsKnown() && count.IsKnown() ? Dim(size.Size() - count.Size()) : kAny;
    return std::vector<ValueType>{{type, Dims{count}}, {type, Dims{rest}}};
  };
  return std::make_shared<CustomOperator>(CustomOperator{
      .name = "Split",
      .optional_inputs = 1,
      .outputs = 2,
      .shape_inputs = {1},
      .infer = infer,
      .cpu = [](const NodeInfo& /*node*/, ILoadContext& /*context*/) { return std::make_unique<Split>(); }});
}

TEST_CASE("a custom operator's shapes may follow data, and it sees the types that the model has") {
  GraphBuilder b;
  const auto op = SplitOperator();
  const Value half =
      b.Op("Cast", {b.Input("x", kF32, {kAny})}, {{"to", static_cast<int64_t>(DataType::kFloat16)}});
  const Value rest = b.Node(op, {b.Node(op, {half, b.Input("count", kI64, {1})})[1]})[1];
  b.Output("y", b.Op("Cast", {rest}, {{"to", static_cast<int64_t>(kF32)}}));
  const Network network(b.Build());
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({5}), IntTensor({1}, {1})))[0]) == Floats{2, 3, 4});
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({5}), IntTensor({1}, {3})))[0]) == Floats{4});
  CHECK(!network.handle->GetRequiredMemory({{"x", {5}}}).IsExact());
  for (const WorkloadInfo& workload : network.Info().workloads) {
    CHECK((workload.op != "custom:Split" || workload.outputs[0].element == DataType::kFloat16));
  }
  CheckError(kInvalidArgument, {"custom:Split"},
             [&] { network.Run(Inputs(CountingTensor({5}), IntTensor({1}, {9}))); });
}

TEST_CASE("a shape function must keep what it said at load") {
  const auto refused = [](std::string_view part, ValueType (*infer)(Dim size)) {
    const auto op = ChangedSnake([&](CustomOperator& changed) {
      changed.infer = [=](const Attributes&, std::span<const Operand> inputs) {
        return std::vector{infer(inputs[0].type->dims.value()[0])};
      };
    });
    CheckError(kInternal, {"the node", part}, [&] { Network(OneNode(op)).Run(Given()); });
  };
  refused("at load: f32[0]", [](Dim size) { return ValueType{kF32, Dims{size.Size() / 2}}; });
  refused("gives i64[3]", [](Dim size) {
    return size.IsKnown() ? ValueType{kI64, Dims{size}} : ValueType();
  });
  refused("gives f32[1]", [](Dim size) { return ValueType{kF32, Dims{size.IsKnown() ? 1 : size}}; });
  refused("threw \"a flaw\"", [](Dim size) {
    return size.IsKnown() ? throw std::logic_error("a flaw") : ValueType{kF32, Dims{size}};
  });
}

/// Gives its constant second input times a factor, which it packs at load.
class Scaled final : public IWorkload {
 public:
  Scaled(const NodeInfo& node, ILoadContext& context, float factor)
      : packed_(context.Pack(node.inputs[1].constant, "scaled", kBytes, [&](void* to) {
          const auto* from = static_cast<const float*>(node.inputs[1].constant);
          std::transform(from, from + 3, static_cast<float*>(to), [&](float x) { return factor * x; });
        })) {}

  std::string_view Kernel() const override { return "scaled"; }
  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& /*context*/) const override {
    std::memcpy(tensors.Output().data, packed_, kBytes);
  }

 private:
  static constexpr size_t kBytes = 3 * sizeof(float);
  const void* packed_;
};

TEST_CASE("what a custom operator packs is its own, and is never cached") {
  const auto scaling = [](const char* name, float factor) {
    return ChangedSnake([=](CustomOperator& op) {
      op.name = name;
      op.inputs = 2;
      op.cpu = [=](const NodeInfo& node, ILoadContext& context) {
        return std::make_unique<Scaled>(node, context, factor);
      };
    });
  };
  GraphBuilder b;
  const Values inputs = {b.Input("x", kF32, {3}), b.Constant(Given()[0].View())};
  b.Output("y", b.Op("Add", {b.Node(scaling("a", 1), inputs)[0], b.Node(scaling("b", 1), inputs)[0]}));
  const TemporaryFolder folder;
  b.Build().Write(folder / "m.plait");
  for (const float factor : {10.0F, 100.0F}) {
    const auto runtime = IRuntime::Create(
        {.cache_folder = folder.Path(), .custom_operators = {scaling("a", 1), scaling("b", factor)}});
    const NetworkId id = runtime->LoadNetwork(folder / "m.plait", {.cache_weights = true});
    CHECK(FloatsOf(runtime->Execute(id, ViewsOf(Given()))[0]) == Floats{0, 1 + factor, -2 - 2 * factor});
  }
}

TEST_CASE("a custom node that is refused leaves nothing in the builder") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {3});
  CheckError(kUnsupported, {"alpha"}, [&] { b.Node(snake::Create(), {x}, {{"alpha", 0.0}}); });
  b.Output("y", b.Node(snake::Create(), {x})[0]);
  CHECK(IsSnakeOfGiven(Network(b.Build()).Run(Given()), 1));
}

TEST_CASE("a flawed custom operator is an error that names the flaw") {
  const auto refused = [](std::string_view part, void (*change)(CustomOperator&)) {
    CheckError(kInvalidArgument, {part},
               [&] { IRuntime::Create({.custom_operators = {ChangedSnake(change)}}); });
    CheckError(kInvalidArgument, {part}, [&] { OneNode(ChangedSnake(change)); });
  };
  refused("no name", [](CustomOperator& op) { op.name.clear(); });
  refused("no shape function", [](CustomOperator& op) { op.infer = nullptr; });
  refused("from 1 to 32 inputs", [](CustomOperator& op) { op.inputs = 0; });
  refused("from 1 to 32 inputs", [](CustomOperator& op) { op.optional_inputs = SIZE_MAX; });
  refused("no input 1", [](CustomOperator& op) { op.shape_inputs = {1}; });
  CheckError(kInvalidArgument, {"null"}, [] { IRuntime::Create({.custom_operators = {nullptr}}); });
  CheckError(kInvalidArgument, {"two custom operators"}, [] {
    IRuntime::Create({.custom_operators = {snake::Create(), snake::Create()}});
  });

  const auto no_kernel = ChangedSnake([](CustomOperator& op) { op.cpu = nullptr; });
  CheckError(kUnsupported, {"the node", "no kernel"}, [&] { Network(OneNode(no_kernel)).Run(Given()); });
  const auto two_outputs = ChangedSnake([](CustomOperator& op) { op.outputs = 2; });
  CheckError(kInternal, {"1 types for 2 outputs"}, [&] { OneNode(two_outputs); });
  const auto vague = ChangedSnake([](CustomOperator& op) {
    op.infer = [](const Attributes&, std::span<const Operand>) { return std::vector<ValueType>(1); };
  });
  CheckError(kInternal, {"the node", "f32[...]"}, [&] { Network(OneNode(vague)).Run(Given()); });
}

}  // namespace
}  // namespace plait::test

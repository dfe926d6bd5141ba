// The .plait format: what a round trip keeps, and what the reader refuses.
#include <cmath>

#include <plait/graph_builder.hpp>

#include "formats/examples.hpp"
#include "formats/files.hpp"
#include "graph/graph.hpp"
#include "src/formats/plait_generated.h"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;

TEST_CASE("a round trip keeps names, types, attributes, nested graphs and metadata") {
  const Model original = ReadBytes(ExampleOnnx());
  const std::string file = Serialize(original);
  const Model loaded = ReadBytes(file);
  const ModelData& data = ModelData::Of(loaded);
  CHECK(NamesOf(loaded.Inputs()) == std::vector<std::string>{"x", "flag"});
  CHECK(NamesOf(loaded.Outputs()) == std::vector<std::string>{"y", "steps"});
  CHECK(data.metadata.at("labels") == "cat\ndog");
  CHECK(ToString(data.graph.values[data.graph.inputs[0]].type) == "f32[?,1,4]");
  CHECK(ToString(data.graph.values[data.graph.inputs[1]].type) == "bool[...]");
  REQUIRE(data.graph.nodes.size() == ModelData::Of(original).graph.nodes.size());
  for (size_t index = 0; index < data.graph.nodes.size(); ++index) {
    const GraphNode& node = data.graph.nodes[index];
    const GraphNode& expected = ModelData::Of(original).graph.nodes[index];
    CHECK(Describe(data.graph, node) == Describe(ModelData::Of(original).graph, expected));
    CHECK(node.attributes == expected.attributes);
    CHECK(node.bodies.size() == expected.bodies.size());
  }
  CHECK(Serialize(loaded) == file);
  CHECK(Serialize(ReadBytes(ExampleOnnx())) == file);
}

TEST_CASE("float attributes keep their bits") {
  GraphBuilder builder;
  const Value x = builder.Input("x", DataType::kFloat32, {});
  builder.Output("y", builder.Op("Clip", {x}, {{"alpha", -0.0}, {"beta", 0.1}}));
  const Model loaded = ReadBytes(Serialize(builder.Build()));
  const Attributes& attributes = ModelData::Of(loaded).graph.nodes.at(0).attributes;
  CHECK(std::signbit(attributes.Float("alpha")));
  CHECK(attributes.Float("beta") == 0.1);
}

TEST_CASE("equal constants are stored once, aligned, and unused ones not at all") {
  const std::vector<float> weights(1000, 1.5F);
  const std::vector<float> unused(1000, 2.5F);
  GraphBuilder builder;
  builder.Constant(TensorView::Of("", {1000}, unused));
  builder.Output("odd", builder.Scalar(1, DataType::kUInt8));
  builder.Output("a", builder.Constant(TensorView::Of("", {1000}, weights)));
  builder.Output("b", builder.Constant(TensorView::Of("", {10, 100}, weights)));
  builder.Output("empty", builder.Ints({}));
  const std::string file = Serialize(builder.Build());
  CHECK(file.size() < 2 * weights.size() * sizeof(float));

  const Model loaded = ReadBytes(file);
  const Graph& graph = ModelData::Of(loaded).graph;
  const GraphValue& a = graph.values[graph.outputs[1]];
  const GraphValue& b = graph.values[graph.outputs[2]];
  CHECK(ToString(b.type) == "f32[10,100]");
  CHECK(a.data == b.data);
  CHECK(reinterpret_cast<uintptr_t>(a.data.get()) % native::kBufferAlignment == 0);
  CHECK(std::memcmp(a.data.get(), weights.data(), weights.size() * sizeof(float)) == 0);
  CHECK(graph.values[graph.outputs[3]].IsConstant());
}

TEST_CASE("a newer format is refused by its number") {
  std::string file = Serialize(ReadBytes(ExampleOnnx()));
  file[offsetof(native::Header, format_version)] = 7;
  CheckError(kUnsupported, {"format version 7", "reads version 1"}, [&] { ReadBytes(file); });
}

/// The parts of a file that negates a constant. A test spoils one of them.
struct Forgery {
  std::vector<std::pair<std::string, uint32_t>> operators = {{"Neg", 1}};
  std::vector<std::pair<uint64_t, uint64_t>> buffers = {{0, 8}};
  int element = static_cast<int>(schema::ElementType::Float32);
  std::vector<int64_t> dims = {2};
  uint32_t buffer = 0;
  uint32_t op = 0;
  std::string name = "negate";
  std::vector<int32_t> inputs = {0};
  uint32_t output_count = 1;
  uint32_t input_count = 0;
  size_t repeats = 1;  ///< How many times each graph lists its one node.
  size_t nesting = 0;

  Model Read() const {
    flatbuffers::FlatBufferBuilder out;
    const auto type = schema::CreateTypeDirect(out, static_cast<schema::ElementType>(element), &dims);
    const std::vector constants = {schema::CreateConstant(out, type, buffer)};
    const std::vector<flatbuffers::Offset<schema::Attribute>> attributes;
    const std::vector<int32_t> outputs = {1};
    std::vector<flatbuffers::Offset<schema::Graph>> graphs;
    for (size_t depth = 0; depth <= nesting; ++depth) {
      const std::vector nodes(repeats, schema::CreateNodeDirect(out, op, name.c_str(), &inputs, output_count,
                                                                &attributes, &graphs));
      graphs = {schema::CreateGraphDirect(out, input_count, &constants, &nodes, &outputs)};
    }
    std::vector<flatbuffers::Offset<schema::Operator>> stored_operators;
    stored_operators.reserve(operators.size());
    for (const auto& [op_name, version] : operators) {
      stored_operators.push_back(schema::CreateOperatorDirect(out, op_name.c_str(), version));
    }
    std::vector<flatbuffers::Offset<schema::Buffer>> stored_buffers;
    stored_buffers.reserve(buffers.size());
    for (const auto& [offset, size] : buffers) {
      stored_buffers.push_back(schema::CreateBuffer(out, offset, size));
    }
    const std::vector<flatbuffers::Offset<schema::Input>> no_inputs;
    const std::vector<flatbuffers::Offset<schema::Metadata>> no_metadata;
    const std::vector names = {schema::CreateOutputDirect(out, "y")};
    schema::FinishModelBuffer(out, schema::CreateModelDirect(out, &stored_operators, graphs[0], &no_inputs,
                                                             &names, &no_metadata, &stored_buffers));

    const TemporaryFolder folder;
    const std::vector weights(128, std::byte{2});
    native::WriteContainer(folder / "forged.plait",
                           std::as_bytes(std::span(out.GetBufferPointer(), out.GetSize())), {weights});
    return Model::Read(folder / "forged.plait");
  }
};

TEST_CASE("the reader checks every number in the file") {
  REQUIRE(ModelData::Of(Forgery().Read()).graph.nodes.size() == 1);
  struct Case {
    Forgery file;
    ErrorCode code;
    const char* cause;
  };
  const std::vector<Case> cases = {
      {{.operators = {{"Warp", 1}, {"Neg", 9}, {"Weft", 1}}},
       kUnsupported,
       R"("Warp", "Neg" version 9 (it has version 1), "Weft")"},
      {{.buffers = {{128, 8}}}, kMalformedModel, "outside the file"},
      {{.buffers = {{64, UINT64_MAX - 8}}}, kMalformedModel, "outside the file"},
      {{.buffers = {{uint64_t{1} << 32, 8}}}, kMalformedModel, "outside the file"},
      {{.buffers = {{4, 8}}}, kMalformedModel, "not aligned"},
      {{.buffers = {{0, 8}, {0, 8}}}, kMalformedModel, "starts before"},
      {{.buffers = {{0, 4}}}, kMalformedModel, "f32[2] has a buffer of 4 bytes"},
      {{.element = 99}, kUnsupported, "element type 99"},
      {{.element = static_cast<int>(schema::ElementType::Bool), .dims = {8}},
       kMalformedModel,
       "neither 0 nor 1"},
      {{.dims = {-1}}, kMalformedModel, "cannot be of type f32[?]"},
      {{.dims = {-2}}, kMalformedModel, "size -2"},
      {{.dims = {1, 1, 1, 1, 1, 1, 1, 1, 2}}, kUnsupported, "rank 9"},
      {{.dims = {INT64_MAX, 2}}, kMalformedModel, "64 bits"},
      {{.buffer = 1}, kMalformedModel, "buffer 1"},
      {{.op = 1}, kMalformedModel, "operator 1"},
      {{.inputs = {1}}, kMalformedModel, "cycle"},
      {{.inputs = {5}}, kMalformedModel, "value 5"},
      {{.output_count = UINT32_MAX}, kMalformedModel, "more than its size can hold"},
      {{.input_count = UINT32_MAX}, kMalformedModel, "more than its size can hold"},
      {{.input_count = 1}, kMalformedModel, "1 inputs"},
      {{.name = std::string(10000, 'n'), .repeats = 100}, kMalformedModel, "more than its size can hold"},
      {{.repeats = 2, .nesting = 40}, kMalformedModel, "repeats its tables"},
      {{.nesting = Limits().nesting + 1}, kOverLimit, "the limit nesting is 64"},
      {{.nesting = 10000}, kMalformedModel, "nests"},
  };
  for (const Case& forged : cases) {
    CheckError(forged.code, {"forged.plait: ", forged.cause}, [&] { forged.file.Read(); });
  }
}

}  // namespace
}  // namespace plait::test

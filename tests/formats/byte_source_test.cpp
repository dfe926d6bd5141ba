// Loading takes its memory from a source that may count it and refuse it.
#include <map>
#include <memory>

#include "backends/ref/backend.hpp"
#include "formats/files.hpp"
#include "formats/model_io.hpp"
#include "formats/onnx_writer.hpp"
#include "passes/passes.hpp"
#include "support/catch.hpp"

namespace plait::test::onnx {
namespace {

using enum ErrorCode;

constexpr int64_t kCount = 512;

struct CountingSource {
  ByteSource Source() {
    return [this](size_t size) {
      if (requests++ == refuse_at) {
        refuse();
      }
      const std::shared_ptr<std::byte> block = AllocateBytes(size);
      blocks[block.get()] = size;
      return std::shared_ptr<std::byte>(block.get(), [this, block](std::byte* data) { blocks.erase(data); });
    };
  }

  bool Holds(const std::byte* data, size_t size) const {
    return std::ranges::any_of(blocks, [&](const auto& block) {
      return std::greater_equal()(data, block.first) &&
             std::less_equal()(data + size, block.first + block.second);
    });
  }

  std::map<const std::byte*, size_t> blocks;
  size_t requests = 0;
  size_t refuse_at = SIZE_MAX;
  std::function<void()> refuse;
};

/// Each way in which a weight gets into a model or is computed from others.
GraphProto ManyWeights() {
  const Floats floats(kCount, 2);
  const std::vector<std::byte> bytes(kCount, std::byte{3});
  GraphProto branch;
  branch.Initializer("inner", TypedFloatTensor({kCount}, floats, true)).Node("Neg", {"inner"}, {"negated"});
  branch.Node("Add", {"x", "negated"}, {"sum"}).Output("sum");
  GraphProto graph;
  graph.Input("x", Ints{1, kCount}).Input("flag", Ints{}, kBool);
  // Names of each length put raw data at each alignment.
  for (const std::string name : {"a", "ab", "abc", "abcd"}) {
    graph.Initializer(name, FloatTensor({kCount}, floats)).Output(name);
  }
  return graph.Initializer("packed", TypedFloatTensor({kCount}, floats, true))
      .Initializer("apart", TypedFloatTensor({2, kCount / 2}, floats, false))
      .Initializer("narrow", IntTensor({kCount}, Ints(kCount, 5), kInt8))
      .Initializer("mask", RawTensor(kBool, {kCount}, bytes))
      .Initializer("outside", ExternalTensor({kCount}, {{"location", "data"}}))
      .Initializer("nibbles", RawTensor(kUInt8, {2, 1, kCount / 2}, bytes))
      .Initializer("scales", FloatTensor({2}, {1, 2}))
      .Node("Constant", {}, {"floats"}, {{"value_floats", floats}})
      .Node("Constant", {}, {"ints"}, {{"value_ints", Ints(kCount, 7)}})
      .Node("Mul", {"packed", "outside"}, {"product"})
      .Node("Transpose", {"apart"}, {"turned"})
      .Node("com.microsoft::MatMulNBits", {"x", "nibbles", "scales"}, {"quantized"},
            {{"K", int{kCount}}, {"N", 2}, {"block_size", int{kCount}}})
      .Node("If", {"flag"}, {"chosen"}, {{"then_branch", branch}, {"else_branch", branch}})
      .Output("narrow")
      .Output("mask")
      .Output("floats")
      .Output("ints")
      .Output("product")
      .Output("turned")
      .Output("quantized")
      .Output("chosen");
}

/// Returns how many there are.
size_t CheckWeights(const Graph& graph, const CountingSource& source) {
  size_t count = 0;
  for (const GraphValue& value : graph.values) {
    if (value.IsConstant() && value.AsTensor().shape.Elements() >= kCount) {
      INFO(ToString(value.type));
      CHECK(source.Holds(value.data.get(), ByteSize(value.type.element, value.AsTensor().shape)));
      ++count;
    }
  }
  for (const GraphNode& node : graph.nodes) {
    for (const Graph& body : node.bodies) {
      count += CheckWeights(body, source);
    }
  }
  return count;
}

ModelData Optimized(const Model& model, const ByteSource& source) {
  ModelData data = ModelData::Of(model);
  RunPasses(data, {.folder = *ref::CreateBackend(), .bytes = source});
  return data;
}

struct Files {
  Files() {
    folder.Put("data", std::string(kCount * sizeof(float), 'A'));
    Model::Read(folder.Put("model.onnx", ManyWeights().File())).Write(folder / "model.plait");
  }

  Model Read(const std::string& name, bool by_path, const ByteSource& source) const {
    const std::string file = ContentOf(folder / name);
    return by_path ? ReadModel(folder / name, {{}, source})
                   : ReadModel(std::as_bytes(std::span(file)), {{.data_folder = folder.Path()}, source});
  }

  TemporaryFolder folder;
};

TEST_CASE_METHOD(Files, "a source holds every weight, and has all back when the model is gone") {
  const std::string name = GENERATE("model.onnx", "model.plait");
  const bool by_path = GENERATE(false, true);
  CountingSource source;
  {
    const Model model = Read(name, by_path, source.Source());
    CHECK(CheckWeights(ModelData::Of(model).graph, source) >= 14);
    CHECK(CheckWeights(Optimized(model, source.Source()).graph, source) >= 10);
  }
  CHECK(source.blocks.empty());
}

TEST_CASE_METHOD(Files, "what a source throws comes through from each allocation") {
  struct Foreign {};
  const std::string name = GENERATE("model.onnx", "model.plait");
  const bool by_path = GENERATE(false, true);
  CountingSource source;
  const auto load = [&] {
    source.requests = 0;
    Optimized(Read(name, by_path, source.Source()), source.Source());
  };
  load();
  const size_t requests = source.requests;
  REQUIRE(requests > 4);
  for (source.refuse_at = 0; source.refuse_at < requests; ++source.refuse_at) {
    for (const ErrorCode code : {kBudgetBusy, kNeverFits, kOutOfMemory, kCancelled}) {
      source.refuse = [code] { throw Error(code, "no room"); };
      CheckError(code, {"no room"}, load);
    }
    source.refuse = [] { throw Foreign(); };
    CHECK_THROWS_AS(load(), Foreign);
    CHECK(source.blocks.empty());
  }
}

TEST_CASE("folding takes a kernel's scratch from the source") {
  constexpr int64_t kSide = 16;
  const Model model = GraphProto()
                          .Initializer("w", FloatTensor({kSide, kSide}, Floats(kSide * kSide, 1)))
                          .Node("Det", {"w"}, {"y"})
                          .Output("y")
                          .Import();
  size_t largest = 0;
  Optimized(model, [&](size_t size) {
    largest = std::max(largest, size);
    return AllocateBytes(size);
  });
  CHECK(largest >= kSide * kSide * sizeof(double));
}

TEST_CASE("an unsupported operator does not hide what a source throws") {
  const std::string file =
      GraphProto().Initializer("w", IntTensor({1}, {1})).Node("Unheard", {"w"}, {"y"}).Output("y").File();
  CountingSource source{.refuse_at = 1, .refuse = [] { throw Error(kBudgetBusy, "no room"); }};
  CheckError(kBudgetBusy, {"no room"}, [&] {
    ReadModel(std::as_bytes(std::span(file)), {{}, source.Source()});
  });
}

}  // namespace
}  // namespace plait::test::onnx

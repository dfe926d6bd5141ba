// A file is read in pieces, so that a load does not hold its weights twice.
#include <plait/runtime.hpp>

#include "formats/files.hpp"
#include "formats/model_io.hpp"
#include "formats/onnx_writer.hpp"
#include "graph/graph.hpp"
#include "support/catch.hpp"

namespace plait::test::onnx {
namespace {

constexpr int64_t kSide = 128;
constexpr int kLayers = 16;
constexpr size_t kLayerBytes = kSide * kSide * sizeof(float);

/// Layer i multiplies by i + 1. Names of each length put the weights at each alignment in the file, and every
/// other one is transposed at load.
std::string Layers(bool in_nodes) {
  GraphProto graph;
  std::string last = "x";
  graph.Input(last, Ints{1, kSide});
  for (int layer = 0; layer < kLayers; ++layer) {
    Floats diagonal(kSide * kSide);
    for (int64_t i = 0; i < kSide; ++i) {
      diagonal[i * (kSide + 1)] = static_cast<float>(layer + 1);
    }
    const std::string name(layer + 1, 'w');
    const TensorProto weights = FloatTensor({kSide, kSide}, diagonal);
    in_nodes ? graph.Node("Constant", {}, {name}, {{"value", weights}}) : graph.Initializer(name, weights);
    graph.Node("Gemm", {last, name}, {name + "x"}, {{"transB", layer % 2}});
    last = name + "x";
  }
  return graph.Output(last).File();
}

StoredFile Stored(const std::string& file) {
  return {file.size(), [&](size_t offset, std::span<std::byte> to) {
            REQUIRE(offset + to.size() <= file.size());
            file.copy(reinterpret_cast<char*>(to.data()), to.size(), offset);
          }};
}

TEST_CASE("a load needs little more than its weights") {
  const TemporaryFolder folder;
  Model::Read(folder.Put("model.onnx", Layers(GENERATE(false, true)))).Write(folder / "model.plait");
  const std::filesystem::path path = folder / GENERATE("model.onnx", "model.plait");
  const std::string bytes = ContentOf(path);
  const auto runtime = IRuntime::Create({.budgets = {{"cpu", (kLayers + 2) * kLayerBytes}}});
  const LoadOptions options{.sparse_weights = SparseWeights::kNever};
  const NetworkId id = GENERATE(false, true) ? runtime->LoadNetwork(path, options)
                                             : runtime->LoadNetwork(std::as_bytes(std::span(bytes)), options);
  CHECK(runtime->GetNetworkInfo(id).weight_bytes == kLayers * kLayerBytes);

  const Floats ones(kSide, 1);
  const std::vector<Tensor> outputs = runtime->Execute(id, std::array{TensorView::Of("x", {1, kSide}, ones)});
  const float factorial = 20922789888000.0F;
  CHECK(std::abs(static_cast<const float*>(outputs[0].Data())[kSide - 1] / factorial - 1) < 1e-6);
}

TEST_CASE("the pieces of a file are that file, and its identity is that of the whole") {
  const std::string file = Layers(false);
  const FilePieces pieces(Stored(file), plait::onnx::CutsOf(Stored(file)), AllocateBytes);
  CHECK(pieces.Spans().size() > kLayers);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(file));
  CHECK(DigestOf(pieces.Spans()) == DigestOf(bytes));
  CHECK(ModelData::Of(Model::Read(bytes)).identity == DigestOf(bytes));
}

TEST_CASE("an ONNX file that is cut short, or has two graphs, is read whole") {
  const std::string file = GraphProto().Initializer("w", FloatTensor({32}, Floats(32, 1))).Output("w").File();
  CHECK(!plait::onnx::CutsOf(Stored(file)).empty());
  CHECK(plait::onnx::CutsOf(Stored(file + file)).empty());
  CHECK(plait::onnx::CutsOf(Stored(file.substr(0, file.size() / 2))).empty());
}

TEST_CASE("a part across two pieces is an error, since only a file that changes asks for one") {
  const std::string file(256, 'x');
  const FilePieces pieces(Stored(file), std::array{Cut{64}, Cut{256}}, AllocateBytes);
  CHECK(pieces.OffsetOf(pieces.Part(70, 186).data.get()) == 70);
  CHECK(pieces.Part(256, 0).data != nullptr);
  CheckError(ErrorCode::kFileAccess, {"changed"}, [&] { pieces.Part(60, 5); });
}

}  // namespace
}  // namespace plait::test::onnx

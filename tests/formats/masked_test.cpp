// Constants that are mostly one value take little room in a .plait file, and keep their bits.
#include "formats/native/masked.hpp"

#include <cmath>
#include <random>

#include <plait/sparse.hpp>

#include "core/element.hpp"
#include "formats/files.hpp"
#include "formats/model_io.hpp"
#include "graph/graph.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using enum DataType;

/// Random bits, NaNs among them, and with this probability one of the `fills` instead.
Tensor Pruned(DataType type, int64_t count, double share, const std::vector<double>& fills) {
  std::mt19937_64 engine(count);
  Tensor tensor({}, type, {count});
  std::generate_n(static_cast<uint8_t*>(tensor.Data()), tensor.Bytes(),
                  [&] { return engine() % (type == kBool ? 2 : 256); });
  for (int64_t index = 0; index < count; ++index) {
    if (std::bernoulli_distribution(share)(engine)) {
      StoreFloat(type, tensor.Data(), index, fills[engine() % fills.size()]);
    }
  }
  return tensor;
}

std::string FileOf(const Tensor& tensor) {
  GraphBuilder builder;
  builder.Output("y", builder.Constant(tensor.View()));
  return Serialize(builder.Build());
}

/// Returns the size of the file.
size_t CheckRoundTrip(const Tensor& tensor) {
  const std::string file = FileOf(tensor);
  const Model loaded = ReadBytes(file);
  const Graph& graph = ModelData::Of(loaded).graph;
  CHECK(std::memcmp(graph.values[graph.outputs[0]].data.get(), tensor.Data(), tensor.Bytes()) == 0);
  CHECK((Serialize(loaded) == file));
  return file.size();
}

TEST_CASE("at 90% zeros weights take at most a quarter of their size") {
  const std::vector<std::pair<DataType, std::vector<double>>> cases = {{kFloat32, {0.0}},
                                                                       {kFloat32, {-0.0}},
                                                                       {kFloat32, {0.0, -0.0}},
                                                                       {kFloat64, {0.0, -0.0}},
                                                                       {kFloat16, {0.0, -0.0}},
                                                                       {kBFloat16, {0.0, -0.0}},
                                                                       {kInt8, {0}},
                                                                       {kInt8, {-128}},
                                                                       {kUInt8, {131}},
                                                                       {kInt64, {-1}},
                                                                       {kFloat32, {-INFINITY}},
                                                                       {kBool, {1}}};
  for (const auto& [type, fills] : cases) {
    INFO(ToString(type) << " " << fills.back());
    const Tensor tensor = Pruned(type, 100'003, 0.9, fills);
    CHECK(CheckRoundTrip(tensor) <= tensor.Bytes() / 4);
  }
}

TEST_CASE("each channel may have another zero point, along the first axis or the last") {
  const Shape shape = {300, 3, 401};
  const bool is_first = GENERATE(false, true);
  Tensor weights({}, kUInt8, shape);
  std::minstd_rand engine;
  for (int64_t index = 0; uint8_t & weight : weights.As<uint8_t>()) {
    const int64_t channel = is_first ? index++ / (3 * int64_t{401}) : index++ % 401;
    weight = engine() % 10 == 0 ? engine() : 37 * channel;
  }
  CHECK(CheckRoundTrip(weights) <= weights.Bytes() / 4);
}

TEST_CASE("any length and any share of zeros keeps its bits, and is never larger for it") {
  for (const DataType type : {kFloat32, kFloat16, kInt8, kInt64}) {
    for (const int64_t count : {0, 1, 17, 63, 64, 65, 128, 1025}) {
      const size_t plain = CheckRoundTrip(Pruned(type, count, 0, {}));
      for (const double share : {0.2, 0.5, 0.99, 1.0}) {
        CHECK(CheckRoundTrip(Pruned(type, count, share, {0.0, -0.0})) <= plain + native::kBufferAlignment);
      }
    }
  }
  const Tensor half = Pruned(kFloat32, 100'000, 0.5, {0.0});
  CHECK(CheckRoundTrip(half) < half.Bytes() * 55 / 100);
}

TEST_CASE("an expanded constant takes its memory from the load's source") {
  const Tensor tensor = Pruned(kFloat32, 10'000, 0.9, {0.0});
  const std::string file = FileOf(tensor);
  std::vector<size_t> requests;
  ReadModel(std::as_bytes(std::span(file)), {{}, [&](size_t size) {
                                               requests.push_back(size);
                                               return AllocateBytes(size);
                                             }});
  CHECK(requests.back() == tensor.Bytes());
  CHECK(std::ranges::count_if(requests, [&](size_t size) { return size > file.size(); }) == 1);
}

TEST_CASE("the numbers of a masked buffer are checked before anything is allocated") {
  struct Case {
    native::Masking masking;
    std::vector<uint64_t> words;
    const char* cause;
  };
  const std::vector<Case> cases = {
      {{8, 0, 3}, {0}, "cannot have 3 bytes"},
      {{8, 0, 0}, {0}, "cannot have 0 bytes"},
      {{65, 0, 4}, {0}, "too few for the mask"},
      {{UINT64_MAX, 0, 8, true}, {0}, "too few for the mask"},
      {{8, 0, 4, true}, {0}, "too few for the mask"},
      {{8, 256, 1}, {0}, "wider than its elements"},
      {{8, 0, 4}, {0x100, 0}, "marks more than its 8 elements"},
      {{8, 0, 4, true}, {0, 0x100}, "marks more than its 8 elements"},
      {{8, 0, 1, false, 2, 0}, {0, 0}, "no whole runs of 0"},
      {{8, 0, 1, false, 2, 3}, {0, 0}, "no whole runs of 3"},
      {{8, 0, 1, false, UINT64_MAX, 1}, {0}, "no whole runs of 1"},
      {{8, 0, 1, false, 2, 4}, {0}, "has 8 bytes, but its mask calls for 16"},
      {{8, 0, 4}, {0b111, 0}, "has 16 bytes, but its mask calls for 24"},
      {{8, 0, 4}, {0, 0}, "has 16 bytes, but its mask calls for 8"},
  };
  for (const Case& forged : cases) {
    CheckError(ErrorCode::kMalformedModel, {forged.cause},
               [&] { native::Unmask(forged.masking, std::as_bytes(std::span(forged.words)), nullptr); });
  }
}

TEST_CASE("a sparse constant takes the room of its entries") {
  constexpr int64_t kSize = 1'000'000;
  const std::vector<float> values = {1, 2};
  const std::vector<int32_t> places = {0, kSize - 1};
  GraphBuilder builder;
  const SparseValue a =
      SparseConstant(builder, SparseView::Of(SparseFormat::kCoo, kSize, kSize, values, places, places));
  builder.Output("y", SpMV(builder, a, builder.Input("x", kFloat32, {kSize})));
  const std::string file = Serialize(builder.Build().Optimize());
  CHECK(file.size() < 2048);
  CHECK(ToString(ReadBytes(file).Outputs()[0].type) == "f32[1000000]");
}

}  // namespace
}  // namespace plait::test

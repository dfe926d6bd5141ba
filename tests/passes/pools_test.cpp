#include "passes/fuse_for_backend.hpp"

namespace plait::test {
namespace {

struct Stem {
  int64_t channels = 3;
  Dim side = kAny;
  Attributes pool = {{"kernel", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}};
  bool has_residual = false;
  bool shows_inner = false;
};

Model ModelOf(const Stem& stem) {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {1, stem.side, stem.side, stem.channels});
  Value inner =
      b.Op("Conv", {x, RandomWeights(b, {stem.channels, 3, 3, stem.channels})}, {{"auto_pad", "same_upper"}});
  inner = b.Op("Add", {inner, stem.has_residual ? x : RandomWeights(b, {stem.channels})});
  inner = b.Op("HardSwish", {inner});
  if (stem.shows_inner) {
    b.Output("inner", inner);
  }
  b.Output("y", b.Op("MaxPool", {inner}, stem.pool));
  return b.Build();
}

/// Returns the operators that are left, having checked the results.
std::string Fused(const Stem& stem, const TakesNode& takes = TakesAll) {
  const Model model = ModelOf(stem);
  const Model fused = FusedFor(takes, model);
  const Tensors inputs = Inputs(RandomTensor({1, 12, 12, stem.channels}));
  CHECK(Distance(RunPlainly(fused, inputs), RunPlainly(model, inputs)) < 1e-6);
  return OpsOf(ModelData::Of(fused).graph);
}

TEST_CASE("a picture's convolution takes the pool after it") {
  CHECK(Fused({}) == "PooledConv");
  CHECK(Fused({.pool = {{"kernel", Ints{2, 3}}}}) == "PooledConv");
  CHECK(Fused({.pool = {{"kernel", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"ceil_mode", 1}}}) == "PooledConv");
}

TEST_CASE("near misses of a pooled convolution stay apart") {
  const std::string apart = "Conv MaxPool";
  CHECK(Fused({.channels = 5}) == apart);
  CHECK(Fused({.side = 12}) == apart);
  CHECK(Fused({.pool = {{"kernel", Ints{1, 2}}}}) == apart);
  CHECK(Fused({.pool = {{"kernel", Ints{5, 5}}}}) == apart);
  CHECK(Fused({.pool = {{"kernel", Ints{2, 2}}, {"dilations", Ints{1, 2}}}}) == apart);
  CHECK(Fused({.pool = {{"kernel", Ints{2, 2}}, {"auto_pad", "same_upper"}}}) == apart);
  CHECK(Fused({.has_residual = true}) == apart);
  CHECK(Fused({.shows_inner = true}) == apart);
  CHECK(Fused({}, [](const NodeInfo& node) { return node.op != "PooledConv"; }) == apart);
}

TEST_CASE("a pooled convolution has its density, and ends at a deadline even inside one line") {
  // A line alone is 2^41 products, which would outlast the test runner's patience.
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {1, 2, 1 << 19, 4});
  b.Output("y", b.Op("PooledConv", {x, RandomWeights(b, {4, 1, 1 << 18, 4})},
                     {{"auto_pad", "same_upper"},
                      {"pool_kernel", Ints{2, 2}},
                      {"pool_strides", Ints{2, 2}},
                      {"pool_pads", Ints{0, 0, 0, 0}}}));
  const Network network(b.Build());
  CHECK(network.Info().workloads[0].density > 0.99);
  const Tensors inputs = Inputs(RandomTensor({1, 2, 1 << 19, 4}));
  CheckError(ErrorCode::kDeadline, {"PooledConv"},
             [&] { network.Run(inputs, {.deadline = Clock::now() + std::chrono::milliseconds(300)}); });
}

TEST_CASE("a handle needs no room for the result that a pool takes in") {
  const auto bytes = [](const LoadOptions& options) {
    return Network(ModelOf({.side = 256}), options).handle->GetRequiredMemory({}).TotalBytes();
  };
  CHECK(bytes({.disabled_passes = {"pools"}}) >= size_t{256} * 256 * 3 * sizeof(float));
  CHECK(bytes({}) < size_t{8} * 256 * 3 * sizeof(float));
}

}  // namespace
}  // namespace plait::test

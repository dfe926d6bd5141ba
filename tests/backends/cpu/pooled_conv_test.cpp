/// The edges of the groups of lines and of the bands, which the operator suite's small images do not reach.
#include "backends/cpu/probe.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using Ints = std::vector<int64_t>;

Node PooledConvOf(const Shape& x, const Shape& weights, int64_t kernel, int64_t stride, int64_t pad) {
  return {"PooledConv",
          {Wholes(x), Wholes(weights), Wholes({weights[0]})},
          {{"auto_pad", "same_upper"},
           {"pool_kernel", Ints{kernel, 2}},
           {"pool_strides", Ints{stride, 4}},
           {"pool_pads", Ints{pad, 1, pad, 0}}}};
}

void Check(const Node& node) {
  CheckKernel("conv.pooled", node);
  CheckKernel("conv.pooled", node, kVariants[kThreeWorkers]);
}

TEST_CASE("a pool's windows may overlap, skip lines or lie in the padding, wherever the groups end") {
  const int64_t width = GENERATE(20, 49, 260);
  for (const auto& [kernel, stride, pad] : {std::array{3, 2, 1}, {4, 1, 0}, {1, 3, 0}, {2, 2, 4}}) {
    Check(PooledConvOf({2, 11, width, 1}, {2, 2, 1, 1}, kernel, stride, pad));
  }
}

TEST_CASE("a tall image is cut into bands for the workers") {
  Check(PooledConvOf({1, 51, 50, 1}, {1, 3, 1, 1}, 3, 2, 1));
  Check(PooledConvOf({1, 27, 96, 1}, {1, 1, 1, 1}, 3, 4, 4));
}

TEST_CASE("a pooled convolution covers several panels, and several blocks of depth") {
  Check(PooledConvOf({1, 5, 6, 3}, {270, 3, 3, 3}, 2, 2, 0));
  Check(PooledConvOf({1, 3, 3, 200}, {3, 3, 3, 200}, 2, 2, 0));
}

TEST_CASE("a pool's padding gives results even for an empty image") {
  Check(PooledConvOf({1, 3, 0, 1}, {2, 1, 1, 1}, 2, 2, 1));
  Check(PooledConvOf({1, 0, 3, 1}, {2, 1, 1, 1}, 2, 2, 1));
}

}  // namespace
}  // namespace plait::test

/// The edges of Winograd's tiles, blocks and slices, and what it leaves to the direct convolution.
#include <cmath>

#include "backends/cpu/probe.hpp"
#include "backends/sweeps.hpp"
#include "core/element.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using Ints = std::vector<int64_t>;

constexpr std::string_view kWinograd = "conv.winograd";
constexpr Variant kGuardedAtStart{
    .name = "guarded at the start", .constants = Constants::kAllButFirst, .flush_at_start = true};

/// The bound of docs/cpu.md, for inputs and weights of at most 1.
Tolerance BoundFor(const Node& node) {
  const Shape& weights = node.inputs[1]->shape;
  return {.absolute =
              1e-5 * std::sqrt(static_cast<double>(weights.Elements()) / static_cast<double>(weights[0]))};
}

Node ConvOf(const Shape& x, const Shape& weights,
            const Attributes& attributes = {{"auto_pad", "same_upper"}}) {
  Random random(x.Elements());
  return {"Conv", {random.Uniform(x), random.Uniform(weights)}, attributes};
}

void Check(const Node& node, std::string_view kernel = kWinograd) {
  CheckKernel(kernel, node, kConstantWeights, BoundFor(node));
  CheckKernel(kernel, node, kGuardedAtStart, BoundFor(node));
}

TEST_CASE("Winograd's method covers every remainder of a tile, with any padding") {
  for (int64_t extra = 0; extra < 4; ++extra) {
    Check(ConvOf({1, 11 + extra, 12, 48}, {48, 3, 3, 48}));
    Check(ConvOf({1, 12, 11 + extra, 48}, {48, 3, 3, 48}));
    Check(ConvOf({2, 10, 10, 48}, {48, 3, 3, 48}, {{"pads", Ints{extra, 0, 2, 3 - extra}}}));
  }
  Check(ConvOf({1, 8, 8, 32}, {48, 3, 3, 32}, {{"pads", Ints{7, 7, 1, 1}}}));
}

TEST_CASE("Winograd's method covers every remainder of channels, and several blocks") {
  for (const int64_t channels : {31, 33, 50, 65}) {
    Check(ConvOf({1, 8, 8, channels}, {49, 3, 3, channels}));
  }
  for (const int64_t columns : {29, 33, 41, 64, 65, 97}) {
    Check(ConvOf({1, 8, 8, 40}, {columns, 3, 3, 40}));
  }
  Check(ConvOf({3, 20, 16, 24}, {32, 3, 3, 24}));
}

TEST_CASE("four tiles, which have a kernel of their own, may be cut short or span images") {
  Check(ConvOf({1, 7, 7, 96}, {80, 3, 3, 96}));
  Check(ConvOf({4, 4, 4, 64}, {48, 3, 3, 64}));
  Check(ConvOf({1, 4, 15, 64}, {48, 3, 3, 64}));
}

TEST_CASE("Winograd's method takes windows of five, and lines") {
  Check(ConvOf({1, 9, 8, 48}, {48, 5, 5, 48}));
  Check(ConvOf({2, 63, 64}, {64, 3, 64}));
  Check(ConvOf({1, 121, 96}, {96, 5, 96}));
  Check(ConvOf({1, 3, 16, 64}, {64, 1, 3, 64}));
  Check(ConvOf({2, 31, 1, 64}, {64, 3, 1, 64}, {{"pads", Ints{2, 0, 1, 0}}}));
}

TEST_CASE("other windows, and few pixels, are convolved directly") {
  Check(ConvOf({1, 8, 8, 40}, {40, 3, 3, 40}, {{"strides", Ints{1, 2}}}), "conv.direct");
  Check(ConvOf({1, 8, 8, 40}, {40, 3, 3, 40}, {{"dilations", Ints{2, 1}}}), "conv.direct");
  Check(ConvOf({1, 8, 8, 40}, {40, 3, 5, 40}), "conv.direct");
  Check(ConvOf({1, 8, 8, 40}, {40, 3, 1, 40}), "conv.direct");
  Check(ConvOf({1, 8, 8, 80}, {80, 3, 3, 40}, {{"groups", 2}}), "conv.direct");
  Check(ConvOf({1, 2, 2, 40}, {40, 3, 3, 40}), "conv.direct");
}

TEST_CASE("Winograd's method applies the epilogue once") {
  for (const char* activation : {"Relu", "LeakyRelu"}) {
    for (const Shape& residual : {Shape{2, 7, 11, 41}, Shape{2, 7, 11, 1}, Shape{41}}) {
      Node node = ConvOf({2, 7, 11, 40}, {41, 3, 3, 40});
      node.inputs.insert(node.inputs.end(), {Wholes({41}), Wholes(residual)});
      node.attributes.Set("activation", activation);
      node.attributes.Set("alpha", 0.5);
      Check(node);
    }
  }
}

TEST_CASE("filters of one sign count exactly, and give exact zeros") {
  for (const double sign : {1, -1}) {
    Node node = ConvOf({1, 16, 16, 32}, {32, 3, 3, 32});
    Array& x = *node.inputs[0];
    Array& weights = *node.inputs[1];
    for (int64_t i = 0; i < x.shape.Elements(); ++i) {
      StoreFloat(x.type, x.bytes.data(), i, i / 32 % 16 == 5 ? 1 : 0);
    }
    for (int64_t i = 0; i < weights.shape.Elements(); ++i) {
      StoreFloat(weights.type, weights.bytes.data(), i, i % 7 == 0 ? 0 : sign);
    }
    CheckKernel("conv.direct", node);
  }
}

TEST_CASE("one filter that counts is enough, and one that is nearly empty is not") {
  for (const int64_t kept : {8, 9}) {
    Node node = ConvOf({1, 16, 16, 32}, {32, 3, 3, 32});
    Array& weights = *node.inputs[1];
    for (int64_t i = 0; i < int64_t{9} * 32; ++i) {
      StoreFloat(weights.type, weights.bytes.data(), i, i < kept ? 1 : 0);
    }
    Check(node, kept < 9 ? kWinograd : "conv.direct");
  }
}

TEST_CASE("an input that is huge or not finite reaches only the windows that have it") {
  // Without padding, the corners are in one window each.
  for (const int64_t pixel : {0, 9, 45, 90, 99}) {
    for (const double value : {std::nan(""), HUGE_VAL, -1e9, 1e4}) {
      Node node = ConvOf({1, 10, 10, 40}, {41, 3, 3, 40}, {});
      node.inputs.insert(node.inputs.end(), {Wholes({41}), Wholes({1, 8, 8, 41})});
      StoreFloat(DataType::kFloat32, node.inputs[0]->bytes.data(), pixel * 40 + 37, value);
      CheckKernel(kWinograd, node, kConstantWeights, OfSum(360));
    }
  }
}

TEST_CASE("an axis that happens to have one pixel brings no scratch that a larger one lacks") {
  constexpr Variant kOpen{.name = "open", .constants = Constants::kAllButFirst, .dynamic_sizes = true};
  for (const Subject& table : Tables()) {
    CHECK(Observe(table, ConvOf({1, 64, 1, 64}, {64, 3, 1, 64}), kOpen).scratch_bytes == 0);
    CHECK(Observe(table, ConvOf({1, 1, 8, 8, 32}, {32, 1, 3, 3, 32}), kOpen).scratch_bytes == 0);
  }
}

TEST_CASE("Winograd's bits do not depend on the workers") {
  const Node node = ConvOf({1, 12, 12, 40}, {150, 3, 3, 40});
  for (const Subject& table : Tables()) {
    const Observation alone = Observe(table, node, kConstantWeights);
    CHECK(alone.kernel.starts_with(kWinograd));
    CHECK(Observe(table, node, kVariants[kThreeWorkers]).outputs[0].bytes == alone.outputs[0].bytes);
  }
}

}  // namespace
}  // namespace plait::test

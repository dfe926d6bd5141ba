/// Convolution as a matrix product: pixels by taps and input channels, times the weights.
#pragma once

#include "backends/cpu/gemm.hpp"
#include "graph/ops/window.hpp"

namespace plait::cpu {

struct ConvProduct {
  enum class Kind { kPointwise, kRows, kDirect };

  Kind kind;
  Patches patches;  ///< Without the input.
  GemmShape shape;  ///< Its depth alone.
};

ConvProduct ProductOf(const Window& window, int64_t channels, int64_t groups);

/// Null if they are not constant, or are empty.
const float* PackConvWeights(const Offer& offer);

}  // namespace plait::cpu

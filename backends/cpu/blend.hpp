/// Weighted sums of pixels. Finding and fetching the pixels takes most of the time, so the baseline's vectors
/// are enough.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "graph/ops/sampling.hpp"

namespace plait::cpu {

using Quad = float __attribute__((vector_size(16)));

/// Takes as many blocks of `Count` quads or floats as fit from channel `first` on, and returns where they
/// end.
template <class Part, int Count>
inline int64_t BlendBlocks(const float* x, std::span<const Tap> taps, int64_t first, int64_t channels,
                           bool accumulate, float* y) {
  constexpr int64_t kLanes = std::is_same_v<Part, Quad> ? 4 : 1;
  for (; first + Count * kLanes <= channels; first += Count * kLanes) {
    Part sums[Count] = {};
    const auto add = [&](const float* pixel, float weight) {
#pragma GCC unroll 4
      for (int i = 0; i < Count; ++i) {
        Part part;
        std::memcpy(&part, pixel + first + i * kLanes, sizeof(part));
        sums[i] += weight * part;
      }
    };
    if (accumulate) {
      add(y, 1);
    }
    for (const Tap& tap : taps) {
      add(x + tap.offset, static_cast<float>(tap.weight));
    }
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      const Part sum = sums[i];
      std::memcpy(y + first + i * kLanes, &sum, sizeof(sum));
    }
  }
  return first;
}

/// y[i] = the sum of weight * x[offset + i] over the taps, and of y[i] too with `accumulate`.
inline void Blend(const float* x, std::span<const Tap> taps, int64_t channels, bool accumulate, float* y) {
  int64_t done = BlendBlocks<Quad, 4>(x, taps, 0, channels, accumulate, y);
  done = BlendBlocks<Quad, 1>(x, taps, done, channels, accumulate, y);
  BlendBlocks<float, 1>(x, taps, done, channels, accumulate, y);
}

}  // namespace plait::cpu

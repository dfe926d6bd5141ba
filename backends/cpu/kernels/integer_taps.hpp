/// Where the windows of a quantised image read it.
#pragma once

#include "backends/cpu/kernels/integer_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

/// Like ForEachVector(), but a ragged end is a whole vector that overlaps the one before, where there is one.
template <class Body>
PLAIT_INLINE void ForEachChannelVector(int64_t channels, const Body& body) {
  if (channels < kWidth) {
    return body(0, SomeLanes{channels});
  }
  for (int64_t next = 0; next < channels; next += kWidth) {
    body(Least(next, channels - kWidth), AllLanes{});
  }
}

/// The address of the input pixel that each tap of each output pixel reads.
struct TapTable {
  const uint64_t* addresses;
  int64_t stride;
  int64_t taps;
  int64_t pixels;
  int64_t channels;

  template <class T>
  PLAIT_INLINE const T* At(int64_t tap, int64_t pixel) const {
    return reinterpret_cast<const T*>(addresses[tap * stride + pixel]);  // NOLINT(performance-no-int-to-ptr)
  }
};

inline constexpr int kAddressLanes = kWidth / 2;
static_assert(kAddressLanes <= kTapSlack);
using Addresses = VectorOf<uint64_t, kAddressLanes>;

/// The taps of `count` pixels of one line, from output column `column` on, along one input line. A `length`
/// of 0 makes that line padding. Positions are unsigned, so that one comparison finds both of its ends.
PLAIT_INLINE void ListLine(const SlidingAxis& width, uint64_t line, uint64_t length, uint64_t pixel_bytes,
                           uint64_t padding, Addresses positions, Addresses offsets, int64_t count,
                           uint64_t* to, int64_t stride) {
  const uint64_t step = width.stride * kAddressLanes;
  for (int64_t tap = 0; tap < width.kernel; ++tap, to += stride) {
    const uint64_t shift = tap * width.dilation;
    Addresses position = positions + shift;
    Addresses address = offsets + (line + shift * pixel_bytes);
    for (int64_t i = 0; i < count; i += kAddressLanes, position += step, address += step * pixel_bytes) {
      const Addresses chosen = position < length ? address : Addresses{} + padding;
      __builtin_memcpy(to + i, &chosen, sizeof(chosen));
    }
  }
}

PLAIT_KERNEL inline TapTable ListTaps(const IntegerWindows& windows) {
  const SlidingAxis depth = windows.axes[0];
  const SlidingAxis height = windows.axes[1];
  const SlidingAxis width = windows.axes[2];
  const int64_t pixels = windows.pixels;
  const int64_t stride = pixels + kTapSlack;
  const uint64_t pixel_bytes = windows.channels * (windows.type == IntegerType::kInt16 ? 2 : 1);
  const auto x = reinterpret_cast<uint64_t>(windows.x);
  const auto padding = reinterpret_cast<uint64_t>(windows.padding);
  auto* table = static_cast<uint64_t*>(windows.scratch);
  Addresses lanes{};
  for (int lane = 0; lane < kAddressLanes; ++lane) {
    lanes[lane] = lane * width.stride;
  }
  int64_t column = windows.first_pixel % width.output;
  int64_t row = windows.first_pixel / width.output % height.output;
  int64_t plane = windows.first_pixel / width.output / height.output;
  for (int64_t done = 0; done < pixels; plane += 1, row = 0) {
    const int64_t image = plane / depth.output;
    for (; row < height.output && done < pixels; ++row, done += width.output - column, column = 0) {
      const Addresses positions = lanes + static_cast<uint64_t>(column * width.stride - width.pad);
      const Addresses offsets = positions * pixel_bytes;
      uint64_t* to = table + done;
      for (int64_t i = 0; i < depth.kernel; ++i) {
        const int64_t z = (plane - image * depth.output) * depth.stride - depth.pad + i * depth.dilation;
        for (int64_t j = 0; j < height.kernel; ++j, to += width.kernel * stride) {
          const int64_t y = row * height.stride - height.pad + j * height.dilation;
          const bool is_inside = z >= 0 && z < depth.input && y >= 0 && y < height.input;
          const uint64_t line = is_inside ? ((image * depth.input + z) * height.input + y) * width.input : 0;
          ListLine(width, x + line * pixel_bytes, is_inside ? width.input : 0, pixel_bytes, padding,
                   positions, offsets, Least(width.output - column, pixels - done), to, stride);
        }
      }
    }
  }
  return {table, stride, depth.kernel * height.kernel * width.kernel, pixels, windows.channels};
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// The usual depthwise convolutions, whose windows are 3, 5 or 7 pixels wide. Neighbouring pixels share most
/// of their inputs, so a tile of them loads each input once, and treats the padding on its way.
#include "backends/cpu/kernels/epilogue.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// `begin` and `end` bound the tile's inputs that lie inside the line.
template <int Taps, int Stride, int Pixels, class Lanes>
PLAIT_INLINE void AddRow(Vector (&sums)[Pixels][1], uintptr_t x, const float* weights, int64_t channels,
                         int64_t begin, int64_t end, Lanes lanes) {
  constexpr int kInputs = (Pixels - 1) * Stride + Taps;
  Vector factors[Taps];
  PLAIT_UNROLL
  for (int tap = 0; tap < Taps; ++tap) {
    factors[tap] = lanes.Read(weights + tap * channels);
  }

#pragma GCC unroll 32
  for (int input = 0; input < kInputs; ++input, x += channels * sizeof(float)) {
    // Or GCC keeps an offset for each input, on the stack.
    asm("" : "+r"(x));
    if (__builtin_expect((input < Taps - 1 && input < begin) || (input > kInputs - Taps && input >= end),
                         false)) {
      continue;
    }
    const Vector value = lanes.Read(reinterpret_cast<const float*>(x));
    PLAIT_UNROLL
    for (int tap = input % Stride; tap < Taps; tap += Stride) {
      if (const int pixel = (input - tap) / Stride; pixel >= 0 && pixel < Pixels) {
        sums[pixel][0] = AddProduct(sums[pixel][0], value, factors[tap]);
      }
    }
  }
}

/// All the channels of the pixels from `first` on.
template <int Taps, int Stride, int Pixels>
PLAIT_INLINE void ConvolveTile(const WindowLine& line, int64_t first) {
  const int64_t channels = line.y.columns;
  const int64_t origin = first * Stride - line.width.pad;
  const UnaryFunction& activation = line.epilogue.activation;
  ForEachVector(channels, [&](int64_t channel, auto lanes) {
    const Vector bias = line.epilogue.bias != nullptr ? lanes.Read(line.epilogue.bias + channel) : Vector{};
    Vector sums[Pixels][1];
    FillTile(sums, 0);
    UpdateTile(sums, lanes, [=](Vector, int, int, auto) { return bias; });
    // An integer, since it may lie before the input.
    uintptr_t x = reinterpret_cast<uintptr_t>(line.input) + (origin * channels + channel) * sizeof(float);
    const float* weights = line.weights + channel;
    for (int64_t row = 0; row < line.lines;
         ++row, x += line.line_stride * sizeof(float), weights += Taps * channels) {
      AddRow<Taps, Stride>(sums, x, weights, channels, -origin, line.width.input - origin, lanes);
    }
    if (activation.op == UnaryOp::kClip) {
      UpdateTile(sums, lanes,
                 [=](Vector sum, int, int, auto) { return Clip(sum, activation.alpha, activation.beta); });
    }
    float* y = line.y.data + first * line.y.row_stride + channel;
    PLAIT_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel, y += line.y.row_stride) {
      asm("" : "+r"(y));
      lanes.Write(y, sums[pixel][0]);
    }
  });
}

/// The last tile may overlap the one before it. The line comes by value, so that the compiler need not fear
/// that a store changes it.
template <int Taps, int Stride, int Pixels>
PLAIT_KERNEL void ConvolveTiles(const WindowLine line) {
  for (int64_t first = 0; first < line.width.output; first += Pixels) {
    ConvolveTile<Taps, Stride, Pixels>(line, Least(first, line.width.output - Pixels));
  }
}

template <int Taps, int Stride>
bool ConvolveLine(const WindowLine& line) {
  // Each costs about one pixel more than it has.
  const auto cost = [&](int64_t pixels) { return (line.width.output + pixels - 1) / pixels * (pixels + 1); };
  const int64_t pixels = line.width.output;
  if (pixels >= 8 && cost(8) <= cost(7) && cost(8) <= cost(5)) {
    ConvolveTiles<Taps, Stride, 8>(line);
  } else if (pixels >= 7 && cost(7) <= cost(5)) {
    ConvolveTiles<Taps, Stride, 7>(line);
  } else if (pixels >= 5) {
    ConvolveTiles<Taps, Stride, 5>(line);
  }
  return pixels >= 5;
}

}  // namespace

bool ConvolveDepthwise(const WindowLine& line) {
  const SlidingAxis& width = line.width;
  const bool windows_meet_input = width.pad >= 0 && width.pad < width.kernel &&
                                  (width.output - 1) * width.stride - width.pad < width.input;
  if (line.group > 1 || line.planes != 1 || width.dilation != 1 || width.stride > 2 || !windows_meet_input ||
      line.epilogue.residual.data != nullptr) {
    return false;
  }
  if (width.kernel == 3) {
    return width.stride == 1 ? ConvolveLine<3, 1>(line) : ConvolveLine<3, 2>(line);
  }
  if (constexpr int kPixels = 7; width.kernel == 7 && width.stride == 1 && width.output >= kPixels) {
    ConvolveTiles<7, 1, kPixels>(line);
    return true;
  }
  return width.kernel == 5 && (width.stride == 1 ? ConvolveLine<5, 1>(line) : ConvolveLine<5, 2>(line));
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

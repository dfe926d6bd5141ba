/// Pooling, and convolutions that are depthwise or in small groups: vectors run along the channels, and a
/// tile is a few neighbouring pixels.
#include "backends/cpu/kernels/epilogue.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

constexpr int kTilePixels = 8;

struct TapRange {
  int64_t begin;
  int64_t end;
};

/// The taps of output `pixel` that read positions in [low, high).
TapRange TapsWithin(const SlidingAxis& axis, int64_t pixel, int64_t low, int64_t high) {
  const int64_t origin = pixel * axis.stride - axis.pad;
  const auto taps_below = [&](int64_t position) {
    const int64_t distance = Greatest(0, position - origin);
    return Least(axis.kernel, axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation);
  };
  return {taps_below(low), taps_below(high)};
}

/// A line as the tiles see it. Its pixels may be vectors of the real ones: see SlideFlat().
struct TiledLine : WindowLine {
  int64_t tap_stride;  ///< In the input.
  bool has_one_channel;
};

template <WindowOp Op, int Pixels, class Lanes>
PLAIT_INLINE void AddTap(Vector (&sums)[Pixels][1], const float* x, int64_t pixel_stride, Vector factor,
                         Lanes lanes) {
  PLAIT_UNROLL
  for (int pixel = 0; pixel < Pixels; ++pixel) {
    const Vector value = lanes.Read(x + pixel * pixel_stride);
    Vector& sum = sums[pixel][0];
    if constexpr (Op == WindowOp::kDepthwise) {
      sum = MulAdd(value, factor, sum);
    } else if constexpr (Op == WindowOp::kMax) {
      sum = Maximum::Apply(sum, value);
    } else {
      sum += value;
    }
  }
}

/// `first` is the place in the input of the first tap's line, and `weight` that among the weights.
template <WindowOp Op, int Pixels, class Lanes>
PLAIT_INLINE void AddTaps(Vector (&sums)[Pixels][1], const TiledLine& line, int64_t first, int64_t weight,
                          TapRange taps, Lanes lanes) {
  const int64_t pixel_stride = line.width.stride * line.y.columns;
  const int64_t weight_stride = line.has_one_channel ? 1 : line.y.columns;
  for (int64_t plane = 0; plane < line.planes; ++plane) {
    for (int64_t row = 0; row < line.lines; ++row) {
      int64_t x = plane * line.plane_stride + row * line.line_stride + first + taps.begin * line.tap_stride;
      int64_t at =
          weight + plane * line.weight_plane_stride + (row * line.width.kernel + taps.begin) * weight_stride;
      for (int64_t tap = taps.begin; tap < taps.end; ++tap, x += line.tap_stride, at += weight_stride) {
        Vector factor{};
        if constexpr (Op == WindowOp::kDepthwise) {
          factor = line.has_one_channel ? Splat(line.weights[at]) : lanes.Read(line.weights + at);
        }
        AddTap<Op>(sums, line.input + x, pixel_stride, factor, lanes);
      }
    }
  }
}

/// Takes the sums from the lanes of one round's outputs to those of the next, as in a Gray code, and at last
/// home.
template <int Pixels>
PLAIT_INLINE void EndRound(Vector (&sums)[Pixels][1], int64_t round, int64_t group) {
  const int64_t distance = Least((round + 1) & ~round, group / 2);
  if (distance == 1) {
    UpdateTile(sums, AllLanes{}, [](Vector sum, int, int, auto) { return SwapLanes<1>(sum); });
  } else if (kWidth > 4 && distance == 2) {
    UpdateTile(sums, AllLanes{}, [](Vector sum, int, int, auto) { return SwapLanes<2>(sum); });
  } else if (kWidth > 8 && distance == 4) {
    UpdateTile(sums, AllLanes{}, [](Vector sum, int, int, auto) { return SwapLanes<4 % kWidth>(sum); });
  }
}

/// One vector of channels of `Pixels` pixels, all of which have these taps inside the input.
template <WindowOp Op, int Pixels, class Lanes>
PLAIT_INLINE void SlideTile(const TiledLine& line, int64_t pixel, int64_t channel, TapRange taps,
                            float divisor, Lanes lanes) {
  const int64_t first = (pixel * line.width.stride - line.width.pad) * line.y.columns + channel;
  Vector sums[Pixels][1];
  FillTile(sums, Op == WindowOp::kMax ? -kInfinity : 0);
  const int64_t rounds = Op == WindowOp::kDepthwise ? Greatest(line.group, 1) : 1;
  for (int64_t round = 0; round < rounds; ++round) {
    AddTaps<Op>(sums, line, first, round * line.weight_round_stride + channel, taps, lanes);
    EndRound(sums, round, rounds);
  }
  if constexpr (Op == WindowOp::kAverage) {
    UpdateTile(sums, lanes, [=](Vector sum, int, int, auto) { return sum / divisor; });
  }
  StoreTile(sums, Op == WindowOp::kDepthwise ? line.epilogue : Epilogue{}, line.y, pixel, channel, lanes);
}

/// As many whole tiles as fit from `pixel` to `end`.
template <WindowOp Op, int Pixels>
PLAIT_KERNEL void SlideTiles(const TiledLine line, int64_t pixel, int64_t end, TapRange taps, float divisor) {
  for (; pixel + Pixels <= end; pixel += Pixels) {
    ForEachVector(line.y.columns, [&](int64_t channel, auto lanes) {
      SlideTile<Op, Pixels>(line, pixel, channel, taps, divisor, lanes);
    });
  }
}

/// With nothing to count the sum is zero, and any divisor will do.
float DivisorOf(const WindowLine& line, TapRange counted) {
  const float taps = static_cast<float>(line.counted_lines) * static_cast<float>(counted.end - counted.begin);
  return taps > 0 ? taps : 1;
}

/// Pixels from `pixel` to `end`, whose windows lie inside the line, in the widest tiles that fit.
template <WindowOp Op, int Pixels = kTilePixels>
void SlideInside(const TiledLine& line, int64_t pixel, int64_t end) {
  const TapRange taps{0, line.width.kernel};
  if (pixel + Pixels <= end) {
    SlideTiles<Op, Pixels>(line, pixel, end, taps, DivisorOf(line, taps));
  }
  if constexpr (Pixels > 1) {
    SlideInside<Op, Pixels / 2>(line, end - (end - pixel) % Pixels, end);
  }
}

/// Whether neighbouring pixels can share a vector that their own channels would leave mostly idle.
bool IsFlat(const WindowLine& line) {
  const int64_t most_channels = line.op == WindowOp::kDepthwise ? 1 : kWidth / 2;
  return line.y.columns <= most_channels && line.width.stride == 1 && line.y.row_stride == line.y.columns &&
         (line.epilogue.residual.data == nullptr || line.epilogue.residual.row_stride == 1);
}

/// The same for a flat line. Each vector of its elements passes for a pixel, and so does the rest.
template <WindowOp Op>
void SlideFlat(const TiledLine& line, int64_t pixel, int64_t end) {
  const int64_t channels = line.y.columns;
  const Vector bias = line.epilogue.bias != nullptr ? Splat(*line.epilogue.bias) : Vector{};
  const auto slide = [&](int64_t first, int64_t pixels, int64_t width) {
    TiledLine flat = line;
    flat.input += first - line.width.pad * channels;
    flat.width.pad = 0;
    flat.y = {line.y.data + first, pixels, width, width};
    flat.has_one_channel = true;
    flat.epilogue.bias = reinterpret_cast<const float*>(&bias);
    if (line.epilogue.residual.data != nullptr) {
      flat.epilogue.residual = {line.epilogue.residual.data + first, width, 1};
    }
    SlideInside<Op>(flat, 0, pixels);
  };
  const int64_t elements = (end - pixel) * channels;
  const int64_t rest = elements % kWidth;
  slide(pixel * channels, elements / kWidth, kWidth);
  slide(end * channels - rest, rest > 0 ? 1 : 0, rest);
}

template <WindowOp Op>
void SlideLine(const WindowLine& given) {
  const TiledLine line{given, given.width.dilation * given.y.columns, false};
  const SlidingAxis& width = line.width;
  const int64_t last_origin = width.input + width.pad - 1 - (width.kernel - 1) * width.dilation;
  const int64_t inside_end = last_origin < 0 ? 0 : Least(width.output, last_origin / width.stride + 1);
  for (int64_t pixel = 0; pixel < width.output;) {
    if (pixel * width.stride >= width.pad && pixel < inside_end) {
      (IsFlat(line) ? SlideFlat<Op> : SlideInside<Op>)(line, pixel, inside_end);
      pixel = inside_end;
    } else {
      const TapRange counted = TapsWithin(width, pixel, line.counted_begin, line.counted_end);
      SlideTiles<Op, 1>(line, pixel, pixel + 1, TapsWithin(width, pixel, 0, width.input),
                        DivisorOf(line, counted));
      ++pixel;
    }
  }
}

void ConvolveLine(const WindowLine& line) {
  if (IsFlat(line) || !ConvolveDepthwise(line)) {
    SlideLine<WindowOp::kDepthwise>(line);
  }
  ActivateRows(line.epilogue.activation, line.y, 0, line.y.rows);
}

}  // namespace

void Slide(const WindowLine& line) {
  switch (line.op) {
    case WindowOp::kDepthwise:
      return ConvolveLine(line);
    case WindowOp::kMax:
      return SlideLine<WindowOp::kMax>(line);
    case WindowOp::kAverage:
      return SlideLine<WindowOp::kAverage>(line);
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// The first layer of a network on a picture whose channels are planes. It has few inputs and few outputs, so
/// a strip would load about once for each multiplication. Here neighbouring pixels lie along the lanes, and
/// the picture need not be transposed first.
#include "backends/cpu/kernels/epilogue.hpp"
#include "backends/cpu/kernels/shuffle.hpp"

#if PLAIT_VECTOR_WIDTH == 16

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

constexpr int kPixelVectors = 2;
constexpr int kPixels = kPixelVectors * kWidth;
constexpr int kOutputs = 8;
/// The inputs of a span of pixels that have the same remainder by the stride. Later taps read on into a
/// further vector.
constexpr int kPhaseVectors = kPixelVectors + 1;
using Phase = float[kPhaseVectors * kWidth];
using Phases = Phase[kMostPlanarTaps][kMostPlanarChannels][2];

/// One vector of a line, which may reach into the padding.
class PaddedVector {
 public:
  PaddedVector() = default;
  PLAIT_INLINE PaddedVector(int64_t first, int64_t size)
      : first_(first), inside_(Below(size - first) & ~Below(-first)) {}

  PLAIT_INLINE BitVector Read(const float* line) const {
#if PLAIT_AVX512
    // An integer, since it may lie outside the input.
    const uintptr_t address = reinterpret_cast<uintptr_t>(line) + first_ * sizeof(float);
    return BitsOf(_mm512_maskz_loadu_ps(inside_, reinterpret_cast<const void*>(address)));
#else
    Vector x{};
    for (int lane = 0; lane < kWidth; ++lane) {
      x[lane] = (inside_ >> lane & 1) != 0 ? line[first_ + lane] : 0;
    }
    return BitsOf(x);
#endif
  }

 private:
  PLAIT_INLINE static uint32_t Below(int64_t lane) {
    return (1U << Least(Greatest(lane, 0), kWidth)) - 1;
  }

  int64_t first_;
  uint16_t inside_;
};

template <int Stride>
PLAIT_KERNEL void ReadPhases(const PlanarLine line, int64_t pixel, Phases& phases) {
  PaddedVector places[kPhaseVectors][Stride];
  PLAIT_UNROLL
  for (int i = 0; i < kPhaseVectors * Stride; ++i) {
    places[i / Stride][i % Stride] = {pixel * Stride - line.width.pad + int64_t{i} * kWidth,
                                      line.width.input};
  }
  for (int64_t row = 0; row < line.lines; ++row) {
    for (int64_t channel = 0; channel < line.channels; ++channel) {
      const float* x = line.input + row * line.line_stride + channel * line.channel_stride;
      PLAIT_UNROLL
      for (int64_t v = 0; v < int64_t{kPixelVectors} * Stride; ++v) {
        Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(x) +
                             (line.next + pixel * Stride + v * kWidth) * sizeof(float));
      }
      PLAIT_UNROLL
      for (int v = 0; v < kPhaseVectors; ++v) {
        BitVector parts[Stride];
        PLAIT_UNROLL
        for (int part = 0; part < Stride; ++part) {
          parts[part] = places[v][part].Read(x);
        }
        Unzip(parts);
        PLAIT_UNROLL
        for (int part = 0; part < Stride; ++part) {
          Store(phases[row][channel][part] + int64_t{v} * kWidth, FromBits(parts[part]));
        }
      }
    }
  }
}

/// The outputs from `first` on, each as a row of pixels. The terms are in the order of a strip's.
PLAIT_KERNEL void SumOutputs(const PlanarLine& line, const Phases& phases, int64_t first,
                             float (*results)[kPixels]) {
  Vector sums[kOutputs][kPixelVectors];
  FillTile(sums, 0);
  const int64_t weight_stride = Padded(line.y.columns, kWidth);
  const int64_t shift = line.width.stride - 1;
  const float* weights = line.weights + first;
  for (int64_t row = 0; row < line.lines; ++row) {
    for (int64_t tap = 0; tap < line.width.kernel; ++tap) {
      for (int64_t channel = 0; channel < line.channels; ++channel, weights += weight_stride) {
        const float* from = phases[row][channel][tap & shift] + (tap >> shift);
        const Vector x[kPixelVectors] = {Load(from), Load(from + kWidth)};
        UpdateTile(sums, AllLanes{}, [=](Vector sum, int output, int pixel, auto) {
          return AddProduct(sum, x[pixel / kWidth], Splat(weights[output]));
        });
      }
    }
  }
  const Epilogue& given = line.epilogue;
  float bias[kOutputs] = {};
  for (int64_t output = 0; given.bias != nullptr && output < Least(kOutputs, line.y.columns - first);
       ++output) {
    bias[output] = given.bias[first + output];
  }
  StoreTile(sums, {nullptr, {bias, 1, 0}, given.activation}, {results[0], kOutputs, kPixels, kPixels}, 0, 0,
            AllLanes{});
}

/// Eight outputs are half a vector, so two pixels share one.
PLAIT_KERNEL void StoreEight(const float (*results)[kPixels], float* y) {
  PLAIT_UNROLL
  for (int pixel = 0; pixel < kPixels; pixel += kWidth) {
    BitVector outputs[kOutputs];
    PLAIT_UNROLL
    for (int output = 0; output < kOutputs; ++output) {
      outputs[output] = BitsOf(Load(results[output] + pixel));
    }
    Zip(outputs);
    PLAIT_UNROLL
    for (int64_t v = 0; v < kOutputs; ++v) {
      Store(y + int64_t{pixel} * kOutputs + v * kWidth, FromBits(outputs[v]));
    }
  }
}

}  // namespace

void ConvolvePlanar(const PlanarLine& line) {
  alignas(kCacheLine) Phases phases;
  alignas(kCacheLine) float results[kMostPlanarOutputs][kPixels];
  const Destination& y = line.y;
  for (int64_t pixel = 0; pixel < y.rows; pixel += kPixels) {
    (line.width.stride == 1 ? ReadPhases<1> : ReadPhases<2>)(line, pixel, phases);
    for (int64_t first = 0; first < y.columns; first += kOutputs) {
      SumOutputs(line, phases, first, results + first);
    }
    const Destination span{y.data + pixel * y.columns, Least(kPixels, y.rows - pixel), y.columns, y.columns};
    if (span.columns == kOutputs && span.rows == kPixels) {
      StoreEight(results, span.data);
    } else {
      Transpose(results[0], kPixels, span);
    }
  }
  ActivateRows(line.epilogue.activation, y, 0, y.rows);
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

#endif

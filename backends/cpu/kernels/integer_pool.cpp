/// Pools, means and resizing of quantised images, with vectors along the channels.
#include "backends/cpu/kernels/integer_entries.hpp"
#include "backends/cpu/kernels/integer_taps.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// The most 16-bit elements whose sum surely fits in 32 bits.
constexpr int64_t kMostTerms = 1 << 15;

template <class T>
PLAIT_KERNEL void MaxOfTaps(TapTable table, T* y) {
  ForEachOverlapping<kVectorBytes / sizeof(T)>(table.channels, [&]<int Count>(int64_t channel, Piece<Count>) {
    for (int64_t pixel = 0; pixel < table.pixels; ++pixel) {
      const auto read = [&](int64_t tap) {
        return LoadAs<VectorOf<T, Count>>(table.At<T>(tap, pixel) + channel);
      };
      auto largest = read(0);
      for (int64_t tap = 1; tap < table.taps; ++tap) {
        const auto x = read(tap);
        largest = x > largest ? x : largest;
      }
      __builtin_memcpy(y + pixel * table.channels + channel, &largest, sizeof(largest));
    }
  });
}

/// A sum of more bits than a lane has.
class Total {
 public:
  PLAIT_INLINE void Add(IntVector part) { total_ += __builtin_convertvector(part, VectorOf<double>); }

  /// Puts the sum of all the lanes into the first.
  PLAIT_INLINE void Fold() {
    for (int lane = 1; lane < kWidth; ++lane) {
      total_[0] += total_[lane];
    }
  }

  /// For a sum of `terms` elements.
  PLAIT_INLINE IntVector Mean(int64_t terms, double divisor, const Rescaling& rescaling) const {
    const auto offset = static_cast<double>(terms * rescaling.x_zero_point);
    return Rounder(rescaling.rounding)(__builtin_convertvector((total_ - offset) / divisor, Vector) *
                                       rescaling.scale);
  }

 private:
  VectorOf<double> total_{};
};

/// The sum of `read(i)` for i below `count`.
template <class Read>
PLAIT_INLINE Total TotalOf(int64_t count, const Read& read) {
  Total total;
  for (int64_t first = 0; first < count; first += kMostTerms) {
    IntVector part{};
    for (int64_t i = first, end = Least(count, first + kMostTerms); i < end; ++i) {
      part += read(i);
    }
    total.Add(part);
  }
  return total;
}

template <class T>
PLAIT_KERNEL void AverageTaps(TapTable table, const double* divisors, Rescaling rescaling, T* y) {
  ForEachChannelVector(table.channels, [&](int64_t channel, auto lanes) {
    for (int64_t pixel = 0; pixel < table.pixels; ++pixel) {
      const Total total = TotalOf(
          table.taps, [&](int64_t tap) { return ReadIntegers(table.At<T>(tap, pixel) + channel, lanes); });
      WriteIntegers(y + pixel * table.channels + channel, total.Mean(table.taps, divisors[pixel], rescaling),
                    lanes);
    }
  });
}

template <class T>
PLAIT_KERNEL void MeanOfRows(const T* x, int64_t rows, int64_t stride, int64_t columns, Rescaling rescaling,
                             T* y) {
  const auto divisor = static_cast<double>(Greatest(rows, 1));
  if (stride == 1) {
    Total total = TotalOf(rows / kWidth, [&](int64_t i) { return ReadIntegers(x + i * kWidth, AllLanes{}); });
    total.Add(ReadIntegers(x + rows / kWidth * kWidth, SomeLanes{rows % kWidth}));
    total.Fold();
    return WriteIntegers(y, total.Mean(rows, divisor, rescaling), SomeLanes{1});
  }
  ForEachChannelVector(columns, [&](int64_t column, auto lanes) {
    const Total total =
        TotalOf(rows, [&](int64_t row) { return ReadIntegers(x + row * stride + column, lanes); });
    WriteIntegers(y + column, total.Mean(rows, divisor, rescaling), lanes);
  });
}

template <class T>
PLAIT_KERNEL void BlendLines(IntegerBlend blend, Rescaling rescaling, T* y) {
  const Rounder round(rescaling.rounding);
  ForEachChannelVector(blend.chunk, [&](int64_t index, auto lanes) {
    for (int64_t position = 0; position < blend.tap_count; ++position) {
      const LinearTap tap = blend.taps[position];
      Vector sum{};
      for (int64_t line = 0; line < blend.line_count; ++line) {
        const T* x = static_cast<const T*>(blend.lines[line]) + index;
        const IntVector low = ReadIntegers(x + tap.low, lanes);
        const Vector rise = ToFloats(ReadIntegers(x + tap.high, lanes) - low);
        sum += blend.weights[line] * (ToFloats(low - rescaling.x_zero_point) + tap.fraction * rise);
      }
      WriteIntegers(y + position * blend.chunk + index, round(sum * rescaling.scale), lanes);
    }
  });
}

}  // namespace

void MaxPool(const IntegerWindows& windows, void* y) {
  WithType(windows.type, [&]<class T>(T) { MaxOfTaps(ListTaps(windows), static_cast<T*>(y)); });
}

void AveragePool(const IntegerWindows& windows, const double* divisors, const Rescaling& rescaling, void* y) {
  WithType(windows.type,
           [&]<class T>(T) { AverageTaps(ListTaps(windows), divisors, rescaling, static_cast<T*>(y)); });
}

void Mean(const void* x, int64_t rows, int64_t stride, int64_t columns, const Rescaling& rescaling, void* y) {
  WithType(rescaling.rounding.type, [&]<class T>(T) {
    MeanOfRows(static_cast<const T*>(x), rows, stride, columns, rescaling, static_cast<T*>(y));
  });
}

void Blend(const IntegerBlend& blend, const Rescaling& rescaling, void* y) {
  WithType(rescaling.rounding.type, [&]<class T>(T) { BlendLines(blend, rescaling, static_cast<T*>(y)); });
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// Depthwise convolutions of quantised images, with vectors along the channels.
#include "backends/cpu/kernels/integer_end.hpp"
#include "backends/cpu/kernels/integer_entries.hpp"
#include "backends/cpu/kernels/integer_taps.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// Enough sums in flight to hide the latency of the multiplier.
constexpr int kGroupPixels = 8;

/// One vector of channels of a depthwise convolution.
template <class T, class Lanes>
class Filter {
 public:
  /// A lane holds a weight in its low half and zero in its high one, so the pairs' product is the plain one.
  PLAIT_INLINE Filter(const TapTable& table, const DepthwiseWeights& weights, const ProductEnd& end,
                      int64_t channel, Lanes lanes)
      : table_(table),
        channel_(channel),
        lanes_(lanes),
        weights_(static_cast<BitVector*>(weights.scratch)),
        affine_(Affine::Of(end, channel, lanes)) {
    const BitVector zero_points = ReadZeroPoints(weights.type, weights.zero_points, channel, lanes);
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      const IntVector stored = ReadIntegers(weights.weights + tap * table.channels + channel, lanes);
      const BitVector weight = reinterpret_cast<BitVector>(stored) - zero_points;
      start_ -= weight;
      weights_[tap] = weight & 0xffff;
    }
    start_ *= static_cast<uint32_t>(weights.x_zero_point);
  }

  /// Takes `Pixels` at a time from `pixel` on, and returns the first that is left.
  template <int Pixels, bool kIsPlain>
  PLAIT_INLINE int64_t Apply(const ProductEnd& end, int64_t pixel) const {
    const Rounder round(end.rounding);
    const Affine plain = kIsPlain ? affine_.Times(RowScale(end, 0)) : affine_;
    for (; pixel + Pixels <= table_.pixels; pixel += Pixels) {
      BitVector sums[Pixels];
      Sum(sums, pixel);
      PLAIT_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        if constexpr (kIsPlain) {
          WriteIntegers(static_cast<int8_t*>(end.y) + (pixel + p) * end.y_stride + channel_,
                        round(plain(SumToFloats(sums[p]))), lanes_);
        } else {
          Finish(end, sums[p], SumToFloats(sums[p]), affine_, pixel + p, channel_, lanes_);
        }
      }
    }
    return pixel;
  }

 private:
  template <int Pixels>
  PLAIT_INLINE void Sum(BitVector (&sums)[Pixels], int64_t pixel) const {
    PLAIT_UNROLL
    for (BitVector& sum : sums) {
      sum = start_;
    }
    for (int64_t tap = 0; tap < table_.taps; ++tap) {
      const BitVector weight = weights_[tap];
      PLAIT_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        const IntVector x = ReadIntegers(table_.template At<T>(tap, pixel + p) + channel_, lanes_);
        sums[p] = AddPairProducts(sums[p], reinterpret_cast<BitVector>(x), weight);
      }
    }
  }

  TapTable table_;
  int64_t channel_;
  Lanes lanes_;
  BitVector* weights_;
  BitVector start_{};
  Affine affine_;
};

/// `end` comes by value, so that the compiler need not fear that a store changes it.
template <class T, bool kIsPlain>
PLAIT_KERNEL void FilterChannels(const TapTable& table, const DepthwiseWeights& weights, ProductEnd end) {
  ForEachChannelVector(table.channels, [&]<class Lanes>(int64_t channel, Lanes lanes) {
    const Filter<T, Lanes> filter(table, weights, end, channel, lanes);
    constexpr int kGroup = kIsPlain ? kGroupPixels : 2;
    filter.template Apply<1, kIsPlain>(end, filter.template Apply<kGroup, kIsPlain>(end, 0));
  });
}

}  // namespace

void Depthwise(const IntegerWindows& windows, const DepthwiseWeights& weights, const ProductEnd& end) {
  WithType(windows.type, [&]<class T>(T) {
    if (sizeof(T) == 1 && IsPlain(end)) {
      FilterChannels<T, sizeof(T) == 1>(ListTaps(windows), weights, end);
    } else {
      FilterChannels<T, false>(ListTaps(windows), weights, end);
    }
  });
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

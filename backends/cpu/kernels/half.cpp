/// Conversions between f32 and the two 16-bit floats, in integer arithmetic that every instruction set has.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/math.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

using ShortVector = uint16_t __attribute__((vector_size(kWidth * sizeof(uint16_t))));

/// The bits of an f32's mantissa that an f16 lacks.
constexpr int kDropped = 13;
/// The difference of the two exponent biases, in its place in an f32.
constexpr uint32_t kRebias = (kExponentBias - 15) << kMantissaBits;
constexpr uint32_t kHalfInfinity = 0x7c00;
constexpr uint32_t kHalfNan = 0x7e00;
constexpr uint32_t kBrainNan = 0x7fc0;
constexpr float kSmallestNormalHalf = 0x1p-14F;

PLAIT_INLINE BitVector SplatBits(uint32_t bits) {
  return BitVector{} + bits;
}

/// Shifts right, rounding to nearest and ties to even. A full mantissa carries into the exponent.
PLAIT_INLINE BitVector RoundOff(BitVector bits, int count) {
  return (bits + ((1U << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

PLAIT_INLINE Vector FromHalf(BitVector half) {
  const BitVector bits = ((half & 0x7fff) << kDropped) + kRebias;
  const Vector normal = FromBits(bits);
  // Read as a normal number, a denormal gains a leading one that is worth half the smallest normal.
  const Vector finite = normal < kSmallestNormalHalf ? 2 * normal - kSmallestNormalHalf : normal;
  return FromBits((normal < 0x1p16F ? BitsOf(finite) : bits + kRebias) | (half >> 15 << 31));
}

PLAIT_INLINE BitVector ToHalf(Vector x) {
  const Vector t = Abs(x);
  // The last place of 0.5 is that of a denormal f16, so this sum does the rounding.
  const BitVector denormal = BitsOf(t + 0.5F) - BitsOf(Splat(0.5F));
  const BitVector finite = t < kSmallestNormalHalf ? denormal : RoundOff(BitsOf(t) - kRebias, kDropped);
  const BitVector beyond = t >= 0x1p16F ? SplatBits(kHalfInfinity) : SplatBits(kHalfNan);
  return (t < 0x1p16F ? finite : beyond) | (BitsOf(x) >> 31 << 15);
}

/// Denormals count as zero. It goes by the bits, since a compiler does not know that they compare equal to
/// it.
PLAIT_INLINE Vector Flush(Vector x) {
  return (BitsOf(x) & BitsOf(Splat(kInfinity))) == 0 ? FromBits(BitsOf(x) & kSignBit) : x;
}

PLAIT_INLINE BitVector ToBrain(Vector x) {
  return Abs(x) <= kInfinity ? RoundOff(BitsOf(Flush(x)), 16) : BitsOf(x) >> 16 | kBrainNan;
}

template <class Convert>
PLAIT_KERNEL void WidenWith(const uint16_t* x, float* y, int64_t count, Convert convert) {
  ForEachVector(count, [&](int64_t i, auto lanes) {
    ShortVector bits{};
    __builtin_memcpy(&bits, x + i, lanes.count * sizeof(uint16_t));
    lanes.Write(y + i, convert(__builtin_convertvector(bits, BitVector)));
  });
}

template <class Convert>
PLAIT_KERNEL void NarrowWith(const float* x, uint16_t* y, int64_t count, Convert convert) {
  ForEachVector(count, [&](int64_t i, auto lanes) {
    const ShortVector bits = __builtin_convertvector(convert(lanes.Read(x + i)), ShortVector);
    __builtin_memcpy(y + i, &bits, lanes.count * sizeof(uint16_t));
  });
}

}  // namespace

void Widen(HalfType type, const uint16_t* x, float* y, int64_t count) {
  if (type == HalfType::kFloat16) {
    WidenWith(x, y, count, [](BitVector bits) { return FromHalf(bits); });
  } else {
    WidenWith(x, y, count, [](BitVector bits) { return Flush(FromBits(bits << 16)); });
  }
}

void Narrow(HalfType type, const float* x, uint16_t* y, int64_t count) {
  if (type == HalfType::kFloat16) {
    NarrowWith(x, y, count, [](Vector v) { return ToHalf(v); });
  } else {
    NarrowWith(x, y, count, [](Vector v) { return ToBrain(v); });
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

#include "core/element.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace plait {
namespace {

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;

/// For a normal result. Folding passes every weight of a half-precision model through here, where std::ldexp
/// would take most of the time.
double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleFraction);
}

/// A 16-bit binary floating-point format.
struct ShortFloat {
  int fraction_bits;
  int bias;

  uint16_t Infinity() const { return static_cast<uint16_t>((2 * bias + 1) << fraction_bits); }

  double Decode(uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    const int exponent = magnitude >> fraction_bits;
    const int significand =
        (magnitude & ((1 << fraction_bits) - 1)) | (exponent > 0 ? 1 << fraction_bits : 0);
    double value = significand * PowerOfTwo(std::max(exponent, 1) - bias - fraction_bits);
    if (magnitude >= Infinity()) {
      value = magnitude == Infinity() ? INFINITY : NAN;
    }
    return std::bit_cast<double>(std::bit_cast<uint64_t>(value) | uint64_t{bits} >> 15 << 63);
  }

  /// Rounds to nearest, ties to even. A significand that rounds up carries into the exponent by itself.
  uint16_t Encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const double size = std::abs(value);
    if (!(size < PowerOfTwo(bias + 1))) {
      return static_cast<uint16_t>(sign | Infinity() | (std::isnan(value) ? 1 << (fraction_bits - 1) : 0));
    }
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<uint64_t>(size) >> kDoubleFraction) - kDoubleBias, 1 - bias);
    // A sum this large has no fraction, so the addition does the rounding.
    const double whole = size * PowerOfTwo(fraction_bits - exponent) + PowerOfTwo(kDoubleFraction);
    const auto significand = static_cast<int>(whole - PowerOfTwo(kDoubleFraction));
    return static_cast<uint16_t>(sign | (((exponent + bias - 1) << fraction_bits) + significand));
  }
};

constexpr ShortFloat kHalf{.fraction_bits = 10, .bias = 15};
constexpr ShortFloat kBrain{.fraction_bits = 7, .bias = 127};

template <class T>
const T& At(const void* data, int64_t index) {
  return static_cast<const T*>(data)[index];
}

template <class T, class From>
void Put(void* data, int64_t index, From value) {
  static_cast<T*>(data)[index] = static_cast<T>(value);
}

int NibbleShift(int64_t index) {
  return (index & 1) != 0 ? 4 : 0;
}

int64_t Saturate(double value, DataType type) {
  if (std::isnan(value)) {
    return 0;
  }
  const int bits = static_cast<int>(BitsOf(type)) - (IsUnsigned(type) ? 0 : 1);
  const uint64_t largest = std::numeric_limits<uint64_t>::max() >> (64 - bits);
  const double limit = std::ldexp(1.0, bits);
  if (value >= limit) {
    return static_cast<int64_t>(largest);
  }
  if (IsUnsigned(type)) {
    return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  }
  return static_cast<int64_t>(std::max(value, -limit));
}

}  // namespace

double LoadFloat(DataType type, const void* data, int64_t index) {
  switch (type) {
    case DataType::kFloat32:
      return At<float>(data, index);
    case DataType::kFloat64:
      return At<double>(data, index);
    case DataType::kFloat16:
      return kHalf.Decode(At<uint16_t>(data, index));
    case DataType::kBFloat16:
      return kBrain.Decode(At<uint16_t>(data, index));
    case DataType::kUInt64:
      return static_cast<double>(At<uint64_t>(data, index));
    default:
      return static_cast<double>(LoadInt(type, data, index));
  }
}

int64_t LoadInt(DataType type, const void* data, int64_t index) {
  switch (type) {
    case DataType::kBool:
      return At<uint8_t>(data, index) != 0 ? 1 : 0;
    case DataType::kInt8:
      return At<int8_t>(data, index);
    case DataType::kInt16:
      return At<int16_t>(data, index);
    case DataType::kInt32:
      return At<int32_t>(data, index);
    case DataType::kUInt8:
      return At<uint8_t>(data, index);
    case DataType::kUInt16:
      return At<uint16_t>(data, index);
    case DataType::kUInt32:
      return At<uint32_t>(data, index);
    case DataType::kInt64:
    case DataType::kUInt64:
      return At<int64_t>(data, index);
    case DataType::kUInt4:
      return (At<uint8_t>(data, index >> 1) >> NibbleShift(index)) & 0xf;
    case DataType::kInt4:
      return (LoadInt(DataType::kUInt4, data, index) ^ 8) - 8;
    default:
      return Saturate(LoadFloat(type, data, index), DataType::kInt64);
  }
}

void StoreFloat(DataType type, void* data, int64_t index, double value) {
  switch (type) {
    case DataType::kFloat32:
      return Put<float>(data, index, value);
    case DataType::kFloat64:
      return Put<double>(data, index, value);
    case DataType::kFloat16:
      return Put<uint16_t>(data, index, kHalf.Encode(value));
    case DataType::kBFloat16:
      return Put<uint16_t>(data, index, kBrain.Encode(value));
    case DataType::kBool:
      return Put<uint8_t>(data, index, value != 0);
    default:
      return StoreInt(type, data, index, Saturate(value, type));
  }
}

void StoreInt(DataType type, void* data, int64_t index, int64_t value) {
  if (IsFloat(type)) {
    return StoreFloat(type, data, index, static_cast<double>(value));
  }
  switch (BitsOf(type)) {
    case 4: {
      // The spare half of a last, odd byte is cleared when its low half is written, so that equal tensors
      // have equal bytes. Elements are therefore written in order.
      const int kept = NibbleShift(index) == 0 ? 0 : At<uint8_t>(data, index >> 1) & 0xf;
      return Put<uint8_t>(data, index >> 1, kept | ((value & 0xf) << NibbleShift(index)));
    }
    case 8:
      return Put<uint8_t>(data, index, type == DataType::kBool ? int64_t{value != 0} : value);
    case 16:
      return Put<uint16_t>(data, index, value);
    case 32:
      return Put<uint32_t>(data, index, value);
    default:
      return Put<int64_t>(data, index, value);
  }
}

}  // namespace plait

/// Single elements of any type, read and written through the two wide types double and int64_t.
#pragma once

#include <cstdint>

#include <plait/tensor.hpp>

namespace plait {

inline constexpr auto kLastDataType = DataType::kUInt4;

constexpr bool IsFloat(DataType type) {
  return type <= DataType::kBFloat16;
}
constexpr bool IsInteger(DataType type) {
  return type > DataType::kBool;
}
constexpr bool IsUnsigned(DataType type) {
  return (type >= DataType::kUInt8 && type <= DataType::kUInt64) || type == DataType::kUInt4;
}

/// 0 for the types that are narrower than a byte.
inline int64_t ElementBytes(DataType type) {
  return static_cast<int64_t>(BitsOf(type) / 8);
}

inline bool IsAligned(const void* data, DataType type) {
  return BitsOf(type) <= 8 || reinterpret_cast<uintptr_t>(data) % (BitsOf(type) / 8) == 0;
}

// `index` counts elements from `data`, and may be negative. Where the kinds differ these convert as Cast
// does: a float becomes an integer by truncation, saturating, with NaN as 0; an integer wraps into a narrower
// one; anything but zero is true. A u64 travels through int64_t as its bits.
double LoadFloat(DataType type, const void* data, int64_t index);
int64_t LoadInt(DataType type, const void* data, int64_t index);
void StoreFloat(DataType type, void* data, int64_t index, double value);
void StoreInt(DataType type, void* data, int64_t index, int64_t value);

}  // namespace plait

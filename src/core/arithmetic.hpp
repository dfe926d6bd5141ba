/// Integer arithmetic on sizes.
#pragma once

#include <cstdint>

namespace plait {

/// Throws ErrorCode::kInvalidArgument.
[[noreturn]] void FailOverflow();

template <class T>
T CheckedAdd(T a, T b) {
  T sum;
  if (__builtin_add_overflow(a, b, &sum)) {
    FailOverflow();
  }
  return sum;
}

template <class T>
T CheckedMultiply(T a, T b) {
  T product;
  if (__builtin_mul_overflow(a, b, &product)) {
    FailOverflow();
  }
  return product;
}

/// For a >= 0 and b > 0.
template <class T>
constexpr T DivideUp(T a, T b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class T>
constexpr T RoundUp(T a, T multiple) {
  return DivideUp(a, multiple) * multiple;
}

}  // namespace plait

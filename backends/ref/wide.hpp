/// Arithmetic in the three wide types that stand for all element types: double, int64_t and uint64_t.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <plait/execution.hpp>

#include "core/element.hpp"

namespace plait::ref {

template <class T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T>;

/// Calls `body` with a zero of the wide type that holds every value of `type`.
template <class Body>
void WithWideType(DataType type, const Body& body) {
  if (IsFloat(type)) {
    body(double{0});
  } else if (IsUnsigned(type)) {
    body(uint64_t{0});
  } else {
    body(int64_t{0});
  }
}

// f32 is inline in these two, since folding passes every weight of a model through them.

template <class T = double>
T Load(const PlannedTensor& tensor, int64_t offset) {
  if constexpr (kIsFloat<T>) {
    return tensor.type == DataType::kFloat32 ? tensor.As<const float>()[offset]
                                             : LoadFloat(tensor.type, tensor.data, offset);
  } else {
    return static_cast<T>(LoadInt(tensor.type, tensor.data, offset));
  }
}

/// Four-bit elements must be stored in order.
template <class T>
void Store(const PlannedTensor& tensor, int64_t offset, T value) {
  if constexpr (!kIsFloat<T>) {
    StoreInt(tensor.type, tensor.data, offset, static_cast<int64_t>(value));
  } else if (tensor.type == DataType::kFloat32) {
    tensor.As<float>()[offset] = static_cast<float>(value);
  } else {
    StoreFloat(tensor.type, tensor.data, offset, value);
  }
}

/// `value` in a type whose overflow is defined. An integer wraps again when it is stored in a narrower type.
template <class T>
auto Wrapping(T value) {
  return static_cast<std::conditional_t<kIsFloat<T>, double, uint64_t>>(value);
}

inline constexpr auto kAdd = []<class T>(T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); };
inline constexpr auto kSubtract = []<class T>(T a, T b) { return static_cast<T>(Wrapping(a) - Wrapping(b)); };
inline constexpr auto kMultiply = []<class T>(T a, T b) { return static_cast<T>(Wrapping(a) * Wrapping(b)); };

// Unlike std::min and std::max, these give NaN for a NaN on either side.
inline constexpr auto kMinimum = []<class T>(T a, T b) { return a < b || std::isnan(a) ? a : b; };
inline constexpr auto kMaximum = []<class T>(T a, T b) { return a > b || std::isnan(a) ? a : b; };

}  // namespace plait::ref

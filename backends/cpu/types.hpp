/// Choosing a workload by element type, and arithmetic that means the same for integers and floats.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include <plait/backend.hpp>

namespace plait::cpu {

/// Calls `make(T())` for the one of `Types` that is `type`, if any.
template <class... Types, class Make>
std::unique_ptr<IWorkload> ForType(DataType type, const Make& make) {
  std::unique_ptr<IWorkload> workload;
  ((type == DataTypeOf<Types>() ? void(workload = make(Types())) : void()), ...);
  return workload;
}

/// The same with the unsigned integer of `type`'s width, for workloads that only move elements.
template <class Make>
std::unique_ptr<IWorkload> ForWidth(DataType type, const Make& make) {
  using enum DataType;
  for (const DataType carrier : {kUInt8, kUInt16, kUInt32, kUInt64}) {
    if (BitsOf(carrier) == BitsOf(type)) {
      return ForType<uint8_t, uint16_t, uint32_t, uint64_t>(carrier, make);
    }
  }
  return nullptr;
}

/// A bool is read as its byte, since a caller's may hold any value.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// Integers go through an unsigned type, where overflow wraps.
template <class Function>
struct Wrapping {
  template <class... T>
  auto operator()(T... operands) const {
    using Result = std::common_type_t<T...>;
    using Bits = std::conditional_t<sizeof(Result) == sizeof(uint64_t), uint64_t, uint32_t>;
    using Wide = std::conditional_t<std::is_floating_point_v<Result>, Result, Bits>;
    return static_cast<Result>(Function()(static_cast<Wide>(operands)...));
  }
};

using Plus = Wrapping<std::plus<>>;
using Times = Wrapping<std::multiplies<>>;

// Unlike std::min and std::max, these give NaN for a NaN on either side.
struct Least {
  template <class T>
  T operator()(T a, T b) const {
    return a < b || std::isnan(a) ? a : b;
  }
};
struct Greatest {
  template <class T>
  T operator()(T a, T b) const {
    return a > b || std::isnan(a) ? a : b;
  }
};

}  // namespace plait::cpu

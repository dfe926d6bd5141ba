/// The part of CUDA C++ that our kernels use, for a host compiler. It is included before a kernel's source.
#pragma once

#include "tests/backends/cuda/stand_in/half.hpp"
#include "tests/backends/cuda/stand_in/kernel_interface.hpp"

// NOLINTBEGIN(*-reserved-*identifier, bugprone-macro-parentheses, readability-identifier-naming)
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// All threads of a block are fibers of one host thread, and the driver poisons the module's thread-local
// block.
#define __shared__ __attribute__((used)) thread_local

using size_t = decltype(sizeof(0));

namespace plait::stand_in {

inline KernelState state;

template <typename T>
T Exchange(unsigned mask, T value, unsigned source) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = state.exchange(mask, bits, source);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

inline unsigned Lane() {
  return ((state.thread.z * state.block_size.y + state.thread.y) * state.block_size.x + state.thread.x) % 32;
}

/// Only GCC compiles kernels that are run. Clang merely checks them, and lacks the builtin.
template <typename Parameter>
void ClearPadding([[maybe_unused]] void* parameter) {
#ifndef __clang__
  __builtin_clear_padding(static_cast<Parameter*>(parameter));
#endif
}

template <auto kKernel, typename Parameter>
constexpr KernelEntry EntryOf(void (* /*kernel*/)(Parameter)) {
  return {[](const void* parameter) { kKernel(*static_cast<const Parameter*>(parameter)); },
          sizeof(Parameter), ClearPadding<Parameter>};
}

}  // namespace plait::stand_in

inline constexpr const plait::stand_in::Index& threadIdx = plait::stand_in::state.thread;
inline constexpr const plait::stand_in::Index& blockIdx = plait::stand_in::state.block;
inline constexpr const plait::stand_in::Index& blockDim = plait::stand_in::state.block_size;
inline constexpr const plait::stand_in::Index& gridDim = plait::stand_in::state.grid_size;
inline constexpr int warpSize = 32;

// clang-format off
#define PLAIT_VECTORS(name, T)                              \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };        \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };  \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PLAIT_VECTORS(float, float)
PLAIT_VECTORS(int, int)
PLAIT_VECTORS(uint, unsigned)
PLAIT_VECTORS(ushort, unsigned short)

inline void __syncthreads(int line = __builtin_LINE()) { plait::stand_in::state.barrier(line); }
inline void __syncwarp(unsigned mask = ~0U) { plait::stand_in::Exchange(mask, 0, 0); }
inline void __threadfence() {}
inline void __threadfence_system() {}
inline void __trap() { plait::stand_in::state.fault(plait::stand_in::KernelFault::kTrap); }

// A lane whose source is outside its group of `width` keeps its own value.
#define PLAIT_SHUFFLE(name, source)                                             \
  template <typename T>                                                         \
  T name(unsigned mask, T value, unsigned operand, unsigned width = 32) {       \
    const unsigned lane = plait::stand_in::Lane();                              \
    return plait::stand_in::Exchange(mask, value, source);                      \
  }
PLAIT_SHUFFLE(__shfl_sync, lane / width * width + operand % width)
PLAIT_SHUFFLE(__shfl_xor_sync, (lane ^ operand) / width > lane / width ? lane : lane ^ operand)
PLAIT_SHUFFLE(__shfl_down_sync, lane % width + operand < width ? lane + operand : lane)
PLAIT_SHUFFLE(__shfl_up_sync, lane % width >= operand ? lane - operand : lane)

inline int atomicCAS(int* address, int expected, int value) { return __sync_val_compare_and_swap(address, expected, value); }
inline int atomicAdd(int* address, int value) { return __sync_fetch_and_add(address, value); }
inline unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) { return __sync_fetch_and_add(address, value); }
// Fibers take turns only at barriers and shuffles.
inline long long atomicMin(long long* address, long long value) { const long long old = *address; *address = value < old ? value : old; return old; }
template <typename T> T __ldg(const T* address) { return *address; }

#define PLAIT_BIT_CAST(name, To, From) inline To name(From value) { return __builtin_bit_cast(To, value); }
PLAIT_BIT_CAST(__float_as_uint, unsigned, float)
PLAIT_BIT_CAST(__uint_as_float, float, unsigned)
PLAIT_BIT_CAST(__float_as_int, int, float)
PLAIT_BIT_CAST(__int_as_float, float, int)
PLAIT_BIT_CAST(__double_as_longlong, long long, double)
PLAIT_BIT_CAST(__longlong_as_double, double, long long)
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }

#define PLAIT_MATHS(name, parameters, arguments)                                  \
  inline float name##f parameters(float) { return __builtin_##name##f arguments; } \
  inline float name parameters(float) { return __builtin_##name##f arguments; }    \
  inline double name parameters(double) { return __builtin_##name arguments; }
#define PLAIT_ONE(T) (T x)
#define PLAIT_TWO(T) (T x, T y)
#define PLAIT_THREE(T) (T x, T y, T z)
#define PLAIT_UNARY(name) PLAIT_MATHS(name, PLAIT_ONE, (x))
#define PLAIT_BINARY(name) PLAIT_MATHS(name, PLAIT_TWO, (x, y))
// In a namespace, so that they do not replace the C library's, which they call.
namespace plait::stand_in::maths {
PLAIT_UNARY(exp) PLAIT_UNARY(exp2) PLAIT_UNARY(expm1) PLAIT_UNARY(log) PLAIT_UNARY(log2) PLAIT_UNARY(log1p)
PLAIT_UNARY(sqrt) PLAIT_UNARY(erf) PLAIT_UNARY(erfc) PLAIT_UNARY(sin) PLAIT_UNARY(cos) PLAIT_UNARY(tan)
PLAIT_UNARY(asin) PLAIT_UNARY(acos) PLAIT_UNARY(atan) PLAIT_UNARY(sinh) PLAIT_UNARY(cosh) PLAIT_UNARY(tanh)
PLAIT_UNARY(asinh) PLAIT_UNARY(acosh) PLAIT_UNARY(atanh) PLAIT_UNARY(floor) PLAIT_UNARY(ceil) PLAIT_UNARY(trunc)
PLAIT_UNARY(rint) PLAIT_UNARY(nearbyint) PLAIT_UNARY(round) PLAIT_UNARY(fabs)
PLAIT_BINARY(pow) PLAIT_BINARY(fmod) PLAIT_BINARY(fmin) PLAIT_BINARY(fmax) PLAIT_BINARY(copysign) PLAIT_BINARY(atan2)
PLAIT_MATHS(fma, PLAIT_THREE, (x, y, z))
inline float rsqrtf(float x) { return 1 / sqrt(x); }
inline float rsqrt(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
template <typename T> bool isnan(T x) { return __builtin_isnan(x); }
template <typename T> bool isinf(T x) { return __builtin_isinf(x); }
template <typename T> bool isfinite(T x) { return __builtin_isfinite(x); }
inline float __expf(float x) { return exp(x); }
inline float __fdividef(float x, float y) { return x / y; }
#define PLAIT_ROUNDED(name, operation)                                    \
  inline float __f##name##_rn(float x, float y) { return x operation y; } \
  inline double __d##name##_rn(double x, double y) { return x operation y; }
PLAIT_ROUNDED(add, +) PLAIT_ROUNDED(sub, -) PLAIT_ROUNDED(mul, *) PLAIT_ROUNDED(div, /)
#define PLAIT_EXTREMES(T)                          \
  inline T min(T x, T y) { return x < y ? x : y; } \
  inline T max(T x, T y) { return x < y ? y : x; }
PLAIT_EXTREMES(int) PLAIT_EXTREMES(unsigned) PLAIT_EXTREMES(long long) PLAIT_EXTREMES(unsigned long long)
template <typename T> requires(T(0.5) != 0) T min(T x, T y) { return fmin(x, y); }
template <typename T> requires(T(0.5) != 0) T max(T x, T y) { return fmax(x, y); }
}  // namespace plait::stand_in::maths
using namespace plait::stand_in::maths;
// clang-format on
// NOLINTEND(*-reserved-*identifier, bugprone-macro-parentheses, readability-identifier-naming)

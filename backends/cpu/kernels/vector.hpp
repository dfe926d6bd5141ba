/// The vector type of one instruction set, and the few operations that cannot be written portably.
///
/// Each file of this folder is compiled once for each instruction set, with PLAIT_ISA_NAMESPACE naming it and
/// PLAIT_VECTOR_WIDTH giving its lanes. Such a file may use nothing inline from outside that namespace, the
/// standard library included; table.hpp gives the reason.
#pragma once

#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "backends/cpu/kernels/table.hpp"

// Arrays of vectors stay in registers only if every loop over them is unrolled and every callee inlined.
// Under a sanitizer they do not anyway, and each copy of its checks takes long to compile.
#ifdef PLAIT_SANITIZED
#define PLAIT_UNROLL
#else
#define PLAIT_UNROLL _Pragma("GCC unroll 16")
#endif
#define PLAIT_INLINE inline __attribute__((always_inline))
#define PLAIT_KERNEL __attribute__((flatten, noinline))

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

inline constexpr int kWidth = PLAIT_VECTOR_WIDTH;

// A tile of a product takes kTileRows x kTileVectors registers for its sums, kTileVectors for B and one for
// A.
inline constexpr int kTileRows = 6;
#if PLAIT_VECTOR_WIDTH == 16 || defined(__aarch64__)
inline constexpr int kTileVectors = 4;  // 29 of 32 registers
#else
inline constexpr int kTileVectors = 2;  // 15 of 16 registers
#endif
inline constexpr int kPanelWidth = kTileVectors * kWidth;

inline constexpr int kCacheLine = 64;
inline constexpr float kInfinity = __builtin_inff();

using Vector = float __attribute__((vector_size(kWidth * sizeof(float))));
// NOLINTNEXTLINE(modernize-use-using): clang ignores the alignment on an alias.
typedef Vector UnalignedVector __attribute__((aligned(alignof(float))));
using IntVector = int32_t __attribute__((vector_size(kWidth * sizeof(float))));
using BitVector = uint32_t __attribute__((vector_size(kWidth * sizeof(float))));

PLAIT_INLINE int64_t Least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

PLAIT_INLINE int64_t Greatest(int64_t a, int64_t b) {
  return a > b ? a : b;
}

PLAIT_INLINE BitVector BitsOf(Vector x) {
  return reinterpret_cast<BitVector>(x);
}

PLAIT_INLINE Vector FromBits(BitVector bits) {
  return reinterpret_cast<Vector>(bits);
}

/// Subtracting zero, unlike adding it, changes no value, so only the broadcast is left.
PLAIT_INLINE Vector Splat(float x) {
  return x - Vector{};
}

PLAIT_INLINE Vector Load(const float* from) {
  return *reinterpret_cast<const UnalignedVector*>(from);
}

PLAIT_INLINE void Store(float* to, Vector x) {
  *reinterpret_cast<UnalignedVector*>(to) = x;
}

/// The values are __builtin_prefetch()'s. kOnce is for what should not stay in the outer caches.
enum class Cache { kOnce = 0, kL2 = 2, kL1 = 3 };

/// The address is an integer, since it may lie outside any operand.
template <Cache Into>
PLAIT_INLINE void Prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(Into));
}

/// All bits set in the first `count` lanes.
PLAIT_INLINE IntVector FirstLanes(int64_t count) {
  IntVector lanes{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) {
    lanes[lane] = lane;
  }
  return lanes < static_cast<int32_t>(count);
}

/// Fills the first `count` lanes from any stride, and the others with zeros.
inline Vector LoadStrided(const float* from, int64_t stride, int64_t count) {
  Vector x{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) {
    x[lane] = lane < count ? from[lane * stride] : 0;
  }
  return x;
}

/// Reads `count` elements, at most kWidth, and touches no memory after them. The other lanes are zero.
PLAIT_INLINE Vector LoadFirst(const float* from, int64_t count) {
#if PLAIT_VECTOR_WIDTH == 16 && defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
#elif PLAIT_VECTOR_WIDTH == 8 && defined(__AVX2__)
  return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(FirstLanes(count)));
#else
  return LoadStrided(from, 1, count);
#endif
}

/// Writes `count` elements, at most kWidth.
PLAIT_INLINE void StoreFirst(float* to, Vector x, int64_t count) {
#if PLAIT_VECTOR_WIDTH == 16 && defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), x);
#else
  // In pieces, since AVX2's masked store is microcoded on AMD processors.
  float lanes[kWidth];
  Store(lanes, x);
  int64_t done = 0;
  PLAIT_UNROLL
  for (int shift = __builtin_ctz(kWidth); shift >= 0; --shift) {
    const int piece = 1 << shift;
    if ((count & piece) != 0) {
      __builtin_memcpy(to + done, lanes + done, piece * sizeof(float));
      done += piece;
    }
  }
#endif
}

/// a * b + c. Contraction is turned off, so that an element's bits are the same on every path to it.
PLAIT_INLINE Vector MulAdd(Vector a, Vector b, Vector c) {
#if PLAIT_VECTOR_WIDTH == 16 && defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif PLAIT_VECTOR_WIDTH == 8 && defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#elif PLAIT_VECTOR_WIDTH == 4 && defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

/// MulAdd() for a running sum. Given the choice of which operand to overwrite, GCC moves the sums of an
/// unrolled loop from register to register, and spills some.
PLAIT_INLINE Vector AddProduct(Vector sum, Vector a, Vector b) {
#if defined(__AVX512F__) || (PLAIT_VECTOR_WIDTH == 8 && defined(__FMA__))
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return MulAdd(a, b, sum);
#endif
}

/// The lanes of a whole vector. Code that is a template over this and SomeLanes serves a row and its end.
struct AllLanes {
  static constexpr int64_t count = kWidth;

  PLAIT_INLINE Vector Read(const float* from) const { return Load(from); }
  PLAIT_INLINE void Write(float* to, Vector x) const { Store(to, x); }
  /// `x` in these lanes, and `fill` in the others.
  PLAIT_INLINE Vector Select(Vector x, Vector /*fill*/) const { return x; }
};

struct SomeLanes {
  int64_t count;

  PLAIT_INLINE Vector Read(const float* from) const { return LoadFirst(from, count); }
  PLAIT_INLINE void Write(float* to, Vector x) const { StoreFirst(to, x, count); }
  PLAIT_INLINE Vector Select(Vector x, Vector fill) const { return FirstLanes(count) ? x : fill; }
};

/// Calls `body(index, lanes)` for each vector of a row of `length` elements.
template <class Body>
PLAIT_INLINE void ForEachVector(int64_t length, const Body& body) {
  int64_t index = 0;
  for (; index + kWidth <= length; index += kWidth) {
    body(index, AllLanes{});
  }
  if (index < length) {
    body(index, SomeLanes{length - index});
  }
}

/// Lane i of the result is lane i ^ Distance of `x`.
template <int Distance>
PLAIT_INLINE Vector SwapLanes(Vector x) {
  constexpr int k = Distance;
#if PLAIT_VECTOR_WIDTH == 16
  return __builtin_shufflevector(x, x, 0 ^ k, 1 ^ k, 2 ^ k, 3 ^ k, 4 ^ k, 5 ^ k, 6 ^ k, 7 ^ k, 8 ^ k, 9 ^ k,
                                 10 ^ k, 11 ^ k, 12 ^ k, 13 ^ k, 14 ^ k, 15 ^ k);
#elif PLAIT_VECTOR_WIDTH == 8
  return __builtin_shufflevector(x, x, 0 ^ k, 1 ^ k, 2 ^ k, 3 ^ k, 4 ^ k, 5 ^ k, 6 ^ k, 7 ^ k);
#else
  return __builtin_shufflevector(x, x, 0 ^ k, 1 ^ k, 2 ^ k, 3 ^ k);
#endif
}

/// Combines all the lanes of `x`, pairwise.
template <class Combine, int Distance = kWidth / 2>
PLAIT_INLINE float FoldLanes(Vector x) {
  if constexpr (Distance == 0) {
    return x[0];
  } else {
    return FoldLanes<Combine, Distance / 2>(Combine::Apply(x, SwapLanes<Distance>(x)));
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// Vectors of any element type and length, and the tiles that cover a dense row with them.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/sparse_table.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

template <class T>
inline constexpr int kLanesOf = sizeof(Vector) / sizeof(T);

/// At most 256 bits, for loops that are mostly scalar, whose clock AVX-512 would slow.
template <class T>
inline constexpr int kLightLanesOf = kLanesOf<T> / (kWidth > 8 ? 2 : 1);

/// The shortest vector that has all the instructions.
inline constexpr int kShortVectorBytes = 16;

/// The vectors across a panel of a 2:4 product, and across the widest tile.
inline constexpr int kWideTile = 4;

template <class T, int kLanes>
struct LanesOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores a dependent size on an alias.
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));
};
template <class T>
struct LanesOf<T, 1> {
  using Type = T;
};
template <class T, int kLanes = kLanesOf<T>>
using Lanes = typename LanesOf<T, kLanes>::Type;

template <class V>
PLAIT_INLINE V Read(const void* from) {
  V x;
  __builtin_memcpy(&x, from, sizeof(x));
  return x;
}

template <class V>
PLAIT_INLINE void Write(void* to, V x) {
  __builtin_memcpy(to, &x, sizeof(x));
}

/// sum + a * b, fused where the processor can. T is the type of a lane.
template <class T, class V>
PLAIT_INLINE V PlusProduct(V sum, V a, V b) {
  [[maybe_unused]] constexpr bool kIsSingle = sizeof(T) == sizeof(float);
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == sizeof(__m512) && kIsSingle) {
    return _mm512_fmadd_ps(a, b, sum);
  } else if constexpr (sizeof(V) == sizeof(__m512)) {
    return _mm512_fmadd_pd(a, b, sum);
  }
#endif
#if defined(__AVX2__) && defined(__FMA__)
  if constexpr (sizeof(V) == sizeof(__m256) && kIsSingle) {
    return _mm256_fmadd_ps(a, b, sum);
  } else if constexpr (sizeof(V) == sizeof(__m256)) {
    return _mm256_fmadd_pd(a, b, sum);
  } else if constexpr (sizeof(V) == sizeof(__m128) && kIsSingle) {
    return _mm_fmadd_ps(a, b, sum);
  } else if constexpr (sizeof(V) == sizeof(__m128)) {
    return _mm_fmadd_pd(a, b, sum);
  }
#endif
  return sum + a * b;
}

/// Adds the lanes, half to half.
template <class T, class V>
PLAIT_INLINE T SumOfLanes(V x) {
  constexpr int kBytes = sizeof(V);
  constexpr int kLanes = kBytes / sizeof(T);
  if constexpr (kLanes == 1) {
    return x;
  } else if constexpr (kLanes == 2) {
    return x[0] + x[1];
  } else if constexpr (kLanes == 4) {
    return SumOfLanes<T>(__builtin_shufflevector(x, x, 0, 1) + __builtin_shufflevector(x, x, 2, 3));
  } else if constexpr (kLanes == 8) {
    return SumOfLanes<T>(__builtin_shufflevector(x, x, 0, 1, 2, 3) +
                         __builtin_shufflevector(x, x, 4, 5, 6, 7));
  } else {
    return SumOfLanes<T>(__builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7) +
                         __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15));
  }
}

/// Bit i tells whether a comparison held in lane i.
template <class T, class Mask>
PLAIT_INLINE uint64_t BitOfEachLane(Mask mask) {
  constexpr int kLanes = sizeof(mask) / sizeof(T);
#if defined(__AVX2__)
  static_assert(sizeof(mask) == sizeof(__m256));
  return kLanes == 8 ? _mm256_movemask_ps(reinterpret_cast<__m256>(mask))
                     : _mm256_movemask_pd(reinterpret_cast<__m256d>(mask));
#else
  Mask bits{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    bits[lane] = 1 << lane;
  }
  return SumOfLanes<T>(mask & bits);
#endif
}

/// Whether 0 <= index < limit.
PLAIT_INLINE bool IsBelow(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

/// Whether 0 <= begin <= end <= entries, where `begin` is known not to be negative.
PLAIT_INLINE bool IsSpan(int64_t begin, int64_t end, int64_t entries) {
  return begin <= end && end <= entries;
}

PLAIT_INLINE int64_t IndexAt(Indices indices, int64_t position) {
  return indices.is_wide ? static_cast<const int64_t*>(indices.data)[position]
                         : static_cast<const int32_t*>(indices.data)[position];
}

/// Prefetches `kBytes` from element `row * stride` on. The row may be anything.
template <int kBytes = 1, Cache Into = Cache::kL1, class T>
PLAIT_INLINE void Prefetch(const T* data, int64_t row, int64_t stride = 1) {
  const uintptr_t address =
      reinterpret_cast<uintptr_t>(data) + static_cast<uint64_t>(row) * stride * sizeof(T);
  PLAIT_UNROLL
  for (int offset = 0; offset < kBytes; offset += kCacheLine) {
    Prefetch<Into>(address + offset);
  }
}

/// For the values and indices of a product with a vector, which would otherwise push the vector out of the
/// caches.
template <int kBytes = 1, class T>
PLAIT_INLINE void PrefetchStream(const T* next) {
  constexpr int64_t kBytesAhead = 4096;
  Prefetch<kBytes, Cache::kOnce>(next, kBytesAhead / sizeof(T));
}

/// How many entries ahead the rows of a dense operand are prefetched.
inline constexpr int64_t kEntriesAhead = 16;

/// The same for a vector, whose elements are prefetched only if they are spread over more than an L2 cache
/// keeps.
inline constexpr int64_t kElementsAhead = 64;

template <class T>
PLAIT_INLINE bool IsFar(int64_t spread) {
  constexpr int64_t kCachedElements = (768 << 10) / sizeof(T);
  return spread > kCachedElements;
}

/// Covers `count` columns exactly and without masks, since its last vectors overlap those before them.
template <class T, int kLanes, int kCount>
struct Tile {
  using V = Lanes<T, kLanes>;
  static constexpr int kVectors = kCount;
  static constexpr int kBytes = kVectors * sizeof(V);

  PLAIT_INLINE Tile(int64_t first, int64_t count)
      : column(first), last(count - kLanes), third(Least(int64_t{2} * kLanes, last)) {}

  PLAIT_INLINE int64_t At(int vector) const {
    return vector == kVectors - 1 ? last : vector == 2 ? third : int64_t{vector} * kLanes;
  }
  PLAIT_INLINE void Load(const T* row, V (&to)[kVectors]) const {
    PLAIT_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      to[vector] = Read<V>(row + At(vector));
    }
  }
  PLAIT_INLINE void Store(T* row, const V (&from)[kVectors]) const {
    PLAIT_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      Write(row + At(vector), from[vector]);
    }
  }
  /// sums += value * row
  static PLAIT_INLINE void Add(V (&sums)[kVectors], T value, const V (&row)[kVectors]) {
    PLAIT_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      sums[vector] = PlusProduct<T>(sums[vector], value - V{}, row[vector]);
    }
  }

  int64_t column;
  // From `column` to these vectors.
  int64_t last;
  int64_t third;
};

/// Calls `body` with the best tile of two vectors for this many columns.
template <class T, int kLanes = kLanesOf<T>, class Body>
PLAIT_INLINE bool WithPair(int64_t column, int64_t count, const Body& body) {
  if constexpr (kLanes > 1) {
    if (count < kLanes || (count == kLanes && kLanes * sizeof(T) > kShortVectorBytes)) {
      return WithPair<T, kLanes / 2>(column, count, body);
    }
  }
  return body(Tile<T, kLanes, 2>{column, count});
}

/// Calls `body` with a tile of one vector, if there is one with exactly this width.
template <class T, int kLanes = kLanesOf<T>, class Body>
PLAIT_INLINE bool TryOneVector(int64_t width, const Body& body) {
  if constexpr (kLanes * sizeof(T) >= kShortVectorBytes) {
    return width == kLanes ? body(Tile<T, kLanes, 1>{0, width}) : TryOneVector<T, kLanes / 2>(width, body);
  }
  return false;
}

/// Calls `body` with each tile across `width` columns, until it returns false.
template <class T, int kMostVectors = kWideTile, class Body>
PLAIT_INLINE bool ForEachTile(int64_t width, const Body& body) {
  constexpr int64_t kLanes = kLanesOf<T>;
  bool is_valid = true;
  for (int64_t column = 0; column < width && is_valid; column += kMostVectors * kLanes) {
    const int64_t count = Least(width - column, kMostVectors * kLanes);
    is_valid = count > 2 * kLanes ? body(Tile<T, kLanes, kMostVectors>{column, count})
                                  : WithPair<T>(column, count, body);
  }
  return is_valid;
}

/// ForEachTile(), but with a single vector where one fits exactly.
template <class T, class Body>
PLAIT_INLINE bool ForFewestVectors(int64_t width, const Body& body) {
  bool is_valid = true;
  const auto once = [&](auto tile) {
    is_valid = body(tile);
    return true;
  };
  return TryOneVector<T>(width, once) ? is_valid : ForEachTile<T>(width, body);
}

/// For one index or more.
template <class Index>
PLAIT_INLINE IndexBounds BoundsOf(const Index* indices, int64_t count) {
  constexpr int kLanes = kLightLanesOf<Index>;
  using V = Lanes<Index, kLanes>;
  IndexBounds bounds{indices[0], indices[0]};
  V least = indices[0] - V{};
  V greatest = least;
  int64_t position = 0;
#pragma GCC unroll 4
  for (; position + kLanes <= count; position += kLanes) {
    const V some = Read<V>(indices + position);
    least = some < least ? some : least;
    greatest = some > greatest ? some : greatest;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    bounds = {Least(bounds.least, least[lane]), Greatest(bounds.greatest, greatest[lane])};
  }
  for (; position < count; ++position) {
    bounds = {Least(bounds.least, indices[position]), Greatest(bounds.greatest, indices[position])};
  }
  return bounds;
}

/// Of `count` indices, those that are above the next one, or with `or_equal` not below it.
template <class Index>
PLAIT_INLINE int64_t CountFallsOf(const Index* indices, int64_t count, bool or_equal) {
  constexpr int kLanes = kLightLanesOf<Index>;
  using V = Lanes<Index, kLanes>;
  V in_lanes{};
  int64_t position = 0;
  for (; position + kLanes <= count; position += kLanes) {
    const V own = Read<V>(indices + position);
    const V next = Read<V>(indices + position + 1);
    in_lanes -= or_equal ? own >= next : own > next;
  }
  int64_t falls = SumOfLanes<Index>(in_lanes);
  for (; position < count; ++position) {
    const Index next = indices[position + 1];
    falls += (or_equal ? indices[position] >= next : indices[position] > next) ? 1 : 0;
  }
  return falls;
}

uint32_t WithoutSign(int32_t index);
uint64_t WithoutSign(int64_t index);

/// Whether all are from 0 to below `size`. Without a sign, one comparison tells both.
template <class Index>
PLAIT_INLINE bool AreBelow(const Index* indices, int64_t count, int64_t size) {
  using Unsigned = decltype(WithoutSign(Index{}));
  using V = Lanes<Unsigned, kLightLanesOf<Index>>;
  constexpr int kLanes = kLightLanesOf<Index>;
  V greatest{};
  int64_t position = 0;
#pragma GCC unroll 4
  for (; position + kLanes <= count; position += kLanes) {
    const V some = Read<V>(indices + position);
    greatest = some > greatest ? some : greatest;
  }
  const auto limit =
      static_cast<Unsigned>(sizeof(Index) < sizeof(size) ? Least(size, int64_t{INT32_MAX} + 1) : size);
  bool are_below = position == 0 || SumOfLanes<Index>(greatest >= limit) == 0;
  for (; position < count; ++position) {
    are_below &= IsBelow(indices[position], size);
  }
  return are_below;
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

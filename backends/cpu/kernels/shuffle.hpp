/// Moves elements between the lanes of vectors, in the patterns that every instruction set does in one step.
#pragma once

#include "backends/cpu/kernels/integer_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

template <int... Values>
struct Numbers {};

template <int Count, int... Values>
struct NumbersBelow : NumbersBelow<Count - 1, Count - 1, Values...> {};

template <int... Values>
struct NumbersBelow<0, Values...> : Numbers<Values...> {};

/// How many elements a vector has, and a *quarter*: the 16 bytes within which shuffles are cheapest.
template <class T>
inline constexpr int kLanesOf = kVectorBytes / sizeof(T);
template <class T>
inline constexpr int kQuarterOf = 16 / sizeof(T);

template <class T, class Pattern, int... Lanes>
PLAIT_INLINE BitVector ShuffleLanes(BitVector a, BitVector b, Numbers<Lanes...> /*lanes*/) {
  using Elements = VectorOf<T, kLanesOf<T>>;
  return reinterpret_cast<BitVector>(__builtin_shufflevector(
      reinterpret_cast<Elements>(a), reinterpret_cast<Elements>(b), Pattern::Source(Lanes)...));
}

/// Element i of the result is element `Pattern::Source(i)` of `a` followed by `b`.
template <class T, class Pattern>
PLAIT_INLINE BitVector Shuffle(BitVector a, BitVector b) {
  return ShuffleLanes<T, Pattern>(a, b, NumbersBelow<kLanesOf<T>>());
}

template <class T, int Half>
struct Interleaving {
  static constexpr int Source(int lane) {
    const int inside = lane % kQuarterOf<T>;
    return lane - inside + Half * kQuarterOf<T> / 2 + inside / 2 + lane % 2 * kLanesOf<T>;
  }
};

/// Takes turns between `a` and `b`, in the first or the second half of each quarter.
template <class T, int Half>
PLAIT_INLINE BitVector Interleave(BitVector a, BitVector b) {
  return Shuffle<T, Interleaving<T, Half>>(a, b);
}

template <int Odd>
struct EveryOtherQuarter {
  static constexpr int Source(int lane) { return (lane / 4 * 2 + Odd) * 4 + lane % 4; }
};

/// Exchanges the rows and columns of a square of 32-bit elements.
PLAIT_INLINE void TransposeSquare(BitVector (&x)[kWidth]) {
  PLAIT_UNROLL
  for (int i = 0; i < kWidth; i += 4) {
    const BitVector low01 = Interleave<uint32_t, 0>(x[i], x[i + 1]);
    const BitVector low23 = Interleave<uint32_t, 0>(x[i + 2], x[i + 3]);
    const BitVector high01 = Interleave<uint32_t, 1>(x[i], x[i + 1]);
    const BitVector high23 = Interleave<uint32_t, 1>(x[i + 2], x[i + 3]);
    x[i] = Interleave<uint64_t, 0>(low01, low23);
    x[i + 1] = Interleave<uint64_t, 1>(low01, low23);
    x[i + 2] = Interleave<uint64_t, 0>(high01, high23);
    x[i + 3] = Interleave<uint64_t, 1>(high01, high23);
  }
  PLAIT_UNROLL
  for (int round = 0; round < __builtin_ctz(kWidth / 4); ++round) {
    const int distance = 4 << round;
    PLAIT_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      if ((i & distance) == 0) {
        const BitVector first = x[i];
        x[i] = Shuffle<uint32_t, EveryOtherQuarter<0>>(first, x[i + distance]);
        x[i + distance] = Shuffle<uint32_t, EveryOtherQuarter<1>>(first, x[i + distance]);
      }
    }
  }
}

template <int Half>
struct TakingTurns {
  static constexpr int Source(int lane) { return Half * kWidth / 2 + lane / 2 + lane % 2 * kWidth; }
};

template <int Odd>
struct EveryOther {
  static constexpr int Source(int lane) { return 2 * lane + Odd; }
};

/// Puts the vectors' first elements side by side, then their second ones, and so on. `Count` is a power of
/// two.
template <int Count>
PLAIT_INLINE void Zip(BitVector (&x)[Count]) {
  PLAIT_UNROLL
  for (int round = 0; round < __builtin_ctz(Count); ++round) {
    BitVector from[Count];
    __builtin_memcpy(from, x, sizeof(from));
    PLAIT_UNROLL
    for (int i = 0; i < Count / 2; ++i) {
      x[2 * i] = Shuffle<uint32_t, TakingTurns<0>>(from[i], from[Count / 2 + i]);
      x[2 * i + 1] = Shuffle<uint32_t, TakingTurns<1>>(from[i], from[Count / 2 + i]);
    }
  }
}

/// Undoes Zip().
template <int Count>
PLAIT_INLINE void Unzip(BitVector (&x)[Count]) {
  PLAIT_UNROLL
  for (int round = 0; round < __builtin_ctz(Count); ++round) {
    BitVector from[Count];
    __builtin_memcpy(from, x, sizeof(from));
    PLAIT_UNROLL
    for (int i = 0; i < Count / 2; ++i) {
      x[i] = Shuffle<uint32_t, EveryOther<0>>(from[2 * i], from[2 * i + 1]);
      x[Count / 2 + i] = Shuffle<uint32_t, EveryOther<1>>(from[2 * i], from[2 * i + 1]);
    }
  }
}

template <class Lanes>
PLAIT_INLINE BitVector ReadBits(const float* from, Lanes lanes) {
  return BitsOf(lanes.Read(from));
}

template <class Lanes>
PLAIT_INLINE BitVector ReadBits(const uint8_t* from, Lanes lanes) {
  return reinterpret_cast<BitVector>(ReadIntegers(from, lanes));
}

/// Turns each of up to kWidth columns of x into a vector of up to kWidth rows, whose other lanes are zero.
/// The vectors go `stride` apart, and there must be room for kWidth of them.
template <class T, class Lane>
PLAIT_KERNEL void ReadSquare(const T* x, int64_t row_stride, int64_t column_stride, int64_t rows,
                             int64_t columns, Lane* to, int64_t stride) {
  if (column_stride != 1) {
    for (int64_t column = 0; column < columns; ++column) {
      const T* from = x + column * column_stride;
      T gathered[kWidth];
      for (int64_t row = 0; row_stride != 1 && row < rows; ++row) {
        gathered[row] = from[row * row_stride];
      }
      from = row_stride != 1 ? gathered : from;
      to[column * stride] = reinterpret_cast<Lane>(rows == kWidth ? ReadBits(from, AllLanes{})
                                                                  : ReadBits(from, SomeLanes{rows}));
    }
    return;
  }
  BitVector square[kWidth];
  if (rows == kWidth && columns == kWidth) {
    PLAIT_UNROLL
    for (int row = 0; row < kWidth; ++row) {
      square[row] = ReadBits(x + row * row_stride, AllLanes{});
    }
  } else {
    PLAIT_UNROLL
    for (int row = 0; row < kWidth; ++row) {
      square[row] = row < rows ? ReadBits(x + row * row_stride, SomeLanes{columns}) : BitVector{};
    }
  }
  TransposeSquare(square);
  PLAIT_UNROLL
  for (int column = 0; column < kWidth; ++column) {
    to[column * stride] = reinterpret_cast<Lane>(square[column]);
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// How each instruction set multiplies a few rows of bytes by a bundle: ByteRows, for SumRows().
#pragma once

#include "backends/cpu/kernels/pruned_few.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

#if PLAIT_VECTOR_WIDTH == 16

/// The 64 terms of a step, four for each column.
class ByteStep {
 public:
  using Layout = PrunedWideBytes;
  using Packed = uint8_t;
  using Sum = uint32_t;
  /// All the depths that a byte can name.
  static constexpr int kBlockVectors = (UINT8_MAX + 1) / kVectorBytes;
  using Block = BitVector[kBlockVectors];

  PLAIT_INLINE ByteStep(const uint8_t* depths, BitVector weights)
      : depths_(LoadAs<BitVector>(depths)), weights_(weights) {}

#if PLAIT_AVX512 && __AVX512VBMI__
  /// Each permutation reads half of the block, and leaves the other lanes as they are.
  PLAIT_INLINE BitVector AddTo(BitVector sums, const Block& row) const {
    __m512i x = Raw(depths_);
    const __mmask64 is_late = _mm512_movepi8_mask(x);
    x = _mm512_mask2_permutex2var_epi8(Raw(row[0]), x, _knot_mask64(is_late), Raw(row[1]));
    x = _mm512_mask2_permutex2var_epi8(Raw(row[2]), x, is_late, Raw(row[3]));
    return AddProducts(sums, reinterpret_cast<BitVector>(x), weights_);
  }
#elif PLAIT_AVX512
  PLAIT_INLINE BitVector AddTo(BitVector sums, const Block& row) const {
    const auto depths = reinterpret_cast<Words>(depths_);
    const auto weights = reinterpret_cast<Words>(weights_);
    sums = AddHalf(sums, row, depths & UINT8_MAX, weights & UINT8_MAX);
    return AddHalf(sums, row, depths >> 8, weights >> 8);
  }
#else
  PLAIT_INLINE BitVector AddTo(BitVector sums, const Block& row) const {
    auto x = reinterpret_cast<VectorOf<uint8_t, kVectorBytes> >(depths_);
    for (int lane = 0; lane < kVectorBytes; ++lane) {
      x[lane] = reinterpret_cast<const uint8_t*>(row)[x[lane]];
    }
    return AddProducts(sums, reinterpret_cast<BitVector>(x), weights_);
  }
#endif

 private:
#if PLAIT_AVX512
  using Words = VectorOf<uint16_t, 2 * kWidth>;

  template <class Lanes>
  PLAIT_INLINE static __m512i Raw(Lanes x) {
    return reinterpret_cast<__m512i>(x);
  }

  /// Without VBMI only pairs of bytes can be permuted. So a term looks up the pair that has its depth, and
  /// multiplies the other byte by zero. A single product of bytes does not saturate.
  PLAIT_INLINE static BitVector AddHalf(BitVector sums, const Block& row, Words depths, Words weights) {
    const __m512i half = _mm512_set1_epi16(kVectorBytes);
    __m512i x = Raw(depths >> 1);
    const __mmask32 is_early = _mm512_testn_epi16_mask(x, half);
    const __mmask32 is_late = _mm512_test_epi16_mask(x, half);
    x = _mm512_mask2_permutex2var_epi16(Raw(row[0]), x, is_early, Raw(row[1]));
    x = _mm512_mask2_permutex2var_epi16(Raw(row[2]), x, is_late, Raw(row[3]));
    x = _mm512_maddubs_epi16(x, Raw(weights << (depths << 3 & 8)));
    return AddPairProducts(sums, reinterpret_cast<BitVector>(x), BitVector{} + 0x00010001);
  }
#endif

  BitVector depths_;
  BitVector weights_;
};

template <int Rows>
using ByteRows = HeldRows<ByteStep, Rows>;

inline constexpr int kBytePassRows = 8;
/// Beyond these a tile is faster, on a Zen 5 at 90% zeros.
#if __AVX512VBMI__
inline constexpr int64_t kFewByteRows = 24;
#else
inline constexpr int64_t kFewByteRows = 12;
#endif

#elif PLAIT_AVX2

/// The 32 terms of a step, four for each column. A shuffle looks a depth's low bits up in 16 bytes of the
/// block, and its other bits choose among those results.
class ByteStep {
 public:
  using Layout = PrunedMediumBytes;
  using Packed = uint8_t;
  using Sum = uint32_t;
  /// The block is too large for the registers.
  using Block = const uint8_t*;

  PLAIT_INLINE ByteStep(const uint8_t* depths, BitVector weights)
      : depths_(LoadAs<__m256i>(depths)), weights_(weights) {}

  PLAIT_INLINE BitVector AddTo(BitVector sums, const uint8_t* row) const {
    // Or GCC copies the block to the stack for each bundle.
    asm volatile("" : "+r"(row));
    const auto x = reinterpret_cast<BitVector>(LookUp<kHalf>(row));
    if constexpr (sizeof(Factor) == 1) {
      return AddProducts(sums, x, weights_);
    } else {
      constexpr uint32_t kLowBytes = 0x00ff00ff;
      sums = AddPairProducts(sums, x & kLowBytes,
                             reinterpret_cast<BitVector>(reinterpret_cast<Shorts>(weights_ << 8) >> 8));
      return AddPairProducts(sums, x >> 8 & kLowBytes,
                             reinterpret_cast<BitVector>(reinterpret_cast<Shorts>(weights_) >> 8));
    }
  }

 private:
  static constexpr int kPiece = 16;
  /// A shuffle gives zero for an index from here on.
  static constexpr int kHalf = 128;

  /// Among `kDepths` of each half of the block.
  template <int kDepths>
  PLAIT_INLINE __m256i LookUp(const uint8_t* row) const {
    if constexpr (kDepths == kPiece) {
      const auto piece = [](const uint8_t* from) {
        return _mm256_broadcastsi128_si256(LoadAs<__m128i>(from));
      };
      return _mm256_shuffle_epi8(piece(row), depths_) |
             _mm256_shuffle_epi8(piece(row + kHalf), depths_ ^ _mm256_set1_epi8(INT8_MIN));
    } else {
      const __m256i is_upper = _mm256_slli_epi16(depths_, __builtin_ctz(kHalf / (kDepths / 2)));
      return _mm256_blendv_epi8(LookUp<kDepths / 2>(row), LookUp<kDepths / 2>(row + kDepths / 2), is_upper);
    }
  }

  __m256i depths_;
  BitVector weights_;
};

template <int Rows>
using ByteRows = HeldRows<ByteStep, Rows>;

inline constexpr int kBytePassRows = 1;
/// Beyond these a tile is faster, on a Zen 5 at 90% zeros.
inline constexpr int64_t kFewByteRows = 3;

#else

inline constexpr int kBytePassRows = 1;
inline constexpr int64_t kFewByteRows = 1;

/// The eight terms of a step lie along 128 bits, and give two partial sums for each of its columns.
template <int Rows>
class ByteRows {
 public:
  using Layout = PrunedBytes;
  using Packed = int16_t;
  static constexpr int kPlaces = 1;

  PLAIT_INLINE ByteRows(const Packed* block, int64_t /*row_stride*/) : block_(block) {}

  PLAIT_INLINE const uint8_t* Add(Bundle<Layout> bundle, void* all_sums) const {
    auto* sums = static_cast<uint32_t*>(all_sums);
    StepSums partial{};
    Steps<Layout> step(bundle, 0);
    for (; step.HasMore(); step.Next()) {
      Eight x{};
      PLAIT_UNROLL
      for (int term = 0; term < 8; ++term) {
        x[term] = block_[step.Depths()[term]];
      }
      partial += Multiply(x, step.Weights());
    }
    const StepSums pairs = partial + __builtin_shufflevector(partial, partial, 1, 0, 3, 2);
    sums[bundle->columns[0]] += pairs[0];
    sums[bundle->columns[1]] += pairs[2];
    return step.Depths();
  }

 private:
  using Eight = VectorOf<int16_t, 8>;
  using StepSums = VectorOf<uint32_t, 4>;

  PLAIT_INLINE static StepSums Multiply(Eight x, const int8_t* weights) {
    // A product of bytes fits 16 bits.
    const auto products = reinterpret_cast<VectorOf<int32_t, 4> >(
        x * __builtin_convertvector(LoadAs<VectorOf<int8_t, 8> >(weights), Eight));
    return reinterpret_cast<StepSums>((products >> 16) + (products << 16 >> 16));
  }

  const Packed* block_;
};

#endif

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// The pruned product of bytes. The tile holds x as unsigned Factors. A step interleaves those of its depths,
/// which gives each lane the terms that one instruction multiplies and adds.
#include "backends/cpu/kernels/integer_end.hpp"
#include "backends/cpu/kernels/integer_entries.hpp"
#include "backends/cpu/kernels/pruned_tile.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

constexpr int kSumVectors = 4;
constexpr int kFactorVectors = kSumVectors / kDepthGroup;

/// From kDepthGroup vectors of rows side by side in each lane, to the order that interleaving undoes.
struct RowsInTurn {
  static constexpr int Source(int lane) {
    const int inside = lane % kQuarterOf<Factor>;
    return lane - inside + inside % 4 * kDepthGroup + inside / 4;
  }
};

PLAIT_INLINE BitVector ToFactors(const BitVector* rows, uint32_t sign_bits) {
  BitVector together{};
  PLAIT_UNROLL
  for (int v = 0; v < kDepthGroup; ++v) {
    together |= rows[v] << static_cast<int>(8 * sizeof(Factor)) * v;
  }
  return Shuffle<Factor, RowsInTurn>(together ^ sign_bits, BitVector{});
}

void PackTile(IntegerType type, const AnyMatrix& x, const PrunedTile& tile) {
  const uint32_t sign_bits = type == IntegerType::kInt8 ? kOnes * kUnsignedShift : 0;
  BitVector wide[kWidth * kSumVectors] = {};
  PackBlocks(tile, kFactorVectors, [&](int64_t first, int64_t depths, BitVector* to) {
    for (int64_t row = 0; row < tile.rows; row += kWidth) {
      ReadSquare(static_cast<const uint8_t*>(x.data) + row * x.row_stride + first * x.column_stride,
                 x.row_stride, x.column_stride, Least(kWidth, tile.rows - row), depths, wide + row / kWidth,
                 kSumVectors);
    }
    for (int64_t vector = 0; vector < depths * kFactorVectors; ++vector) {
      to[vector] = ToFactors(wide + vector * kDepthGroup, sign_bits);
    }
  });
}

template <int Vectors>
struct Bytes {
  using Layout = PrunedBytes;
  static constexpr int kStride = kFactorVectors;

  PLAIT_INLINE static BitVector Start(const PrunedStrip& strip, int column, int vector) {
    return LoadAs<BitVector>(strip.zero_points + vector * kWidth) *
           -static_cast<uint32_t>(strip.column_sums[column]);
  }

  /// Adds the first and the second half of each quarter of two depths to two vectors of sums.
  PLAIT_INLINE static void AddHalves(BitVector (&sums)[Vectors], int vector, BitVector a, BitVector b,
                                     BitVector weights) {
    sums[vector] = AddProducts(sums[vector], Interleave<uint16_t, 0>(a, b), weights);
    if constexpr (Vectors > 1) {
      sums[vector + 1] = AddProducts(sums[vector + 1], Interleave<uint16_t, 1>(a, b), weights);
    }
  }

  PLAIT_INLINE static void AddColumn(BitVector (&sums)[Vectors], const BitVector* const (&x)[Layout::kTerms],
                                     BitVector weights) {
    if constexpr (sizeof(Factor) == 1) {
      AddHalves(sums, 0, Interleave<uint8_t, 0>(*x[0], *x[1]), Interleave<uint8_t, 0>(*x[2], *x[3]), weights);
      if constexpr (Vectors > 2) {
        AddHalves(sums, 2, Interleave<uint8_t, 1>(*x[0], *x[1]), Interleave<uint8_t, 1>(*x[2], *x[3]),
                  weights);
      }
    } else {
      const auto even = reinterpret_cast<BitVector>(reinterpret_cast<Shorts>(weights << 8) >> 8);
      const auto odd = reinterpret_cast<BitVector>(reinterpret_cast<Shorts>(weights) >> 8);
      PLAIT_UNROLL
      for (int v = 0; v < Vectors; v += 2) {
        AddHalves(sums, v, x[0][v / 2], x[2][v / 2], even);
        AddHalves(sums, v, x[1][v / 2], x[3][v / 2], odd);
      }
    }
  }

  PLAIT_INLINE static void Add(GroupSums<Layout, Vectors>& sums, const Layout::Step& step,
                               const BitVector* block) {
    PLAIT_UNROLL
    for (int c = 0; c < Layout::kColumns; ++c) {
      const auto depths = LoadAs<uint32_t>(step.depths + c * Layout::kTerms);
      AddColumn(sums[c],
                {DepthAt<kStride>(block, depths, 0), DepthAt<kStride>(block, depths, 1),
                 DepthAt<kStride>(block, depths, 2), DepthAt<kStride>(block, depths, 3)},
                BitVector{} + LoadAs<uint32_t>(step.weights + c * Layout::kTerms));
    }
  }
};

PLAIT_KERNEL void StoreRows(const PrunedStrip& strip, int64_t rows, int64_t vectors) {
  const ProductEnd end = strip.end;
  for (int64_t row = 0; row < rows; row += kWidth) {
    ForEachVector(strip.columns, [&](int64_t column, auto lanes) {
      BitVector square[kWidth];
      ReadSums(strip, vectors, row, column, square);
      const Affine affine = Affine::Of(end, column, lanes);
      for (int64_t r = 0; r < Least(kWidth, rows - row); ++r) {
        Finish(end, square[r], SumToFloats(square[r]), affine, row + r, column, lanes);
      }
    });
  }
}

/// The bias still lies along the strip's columns.
PLAIT_KERNEL void StoreColumns(const PrunedStrip& strip, int64_t rows, int64_t vectors) {
  const ProductEnd end = strip.end;
  const auto* scales = static_cast<const float*>(end.column_scales.data);
  for (int64_t line = 0; line < strip.columns; ++line) {
    const BitVector* sums = reinterpret_cast<const BitVector*>(strip.sums) + line * vectors;
    const Vector bias = end.bias != nullptr ? Splat(end.bias[line]) : Vector{};
    ForEachVector(rows, [&](int64_t row, auto lanes) {
      const BitVector sum = sums[row / kWidth];
      Finish(end, sum, SumToFloats(sum), {lanes.Read(scales + row), bias}, line, row, lanes);
    });
  }
}

void MultiplyTile(const PrunedTile& tile, const PrunedStrip& strip) {
  const int64_t vectors = VectorsOf(tile) > 2 ? kSumVectors : VectorsOf(tile);
  (vectors == 1   ? SumStrip<Bytes<1>, 1>
   : vectors == 2 ? SumStrip<Bytes<2>, 2>
                  : SumStrip<Bytes<kSumVectors>, kSumVectors>)(tile, strip);
  (strip.is_transposed ? StoreColumns : StoreRows)(strip, tile.rows, vectors);
}

/// The eight terms of a step lie along 128 bits, and give two partial sums for each of its columns.
using StepSums = VectorOf<uint32_t, 4>;

#if PLAIT_AVX512
/// Holds a block of the row in registers, where four steps at once look their depths up.
class RowBlock {
 public:
  using Packed = uint8_t;
  static constexpr int kMostRows = 3;

  /// It reads beyond a short block, but a tile's scratch is larger.
  PLAIT_INLINE explicit RowBlock(const Packed* block) {
    PLAIT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      x_[v] = _mm512_loadu_si512(block + v * kVectorBytes);
    }
  }

  PLAIT_INLINE StepSums Sum(const PrunedBytes::Step* steps, int64_t count) const {
    constexpr int kSteps = kVectorBytes / sizeof(*steps);
    BitVector sums{};
    for (; count > 0; count -= kSteps, steps += kSteps) {
      const __m512i some = _mm512_maskz_loadu_epi64(UINT8_MAX >> 2 * Greatest(kSteps - count, 0), steps);
      const __m512i weights = _mm512_srai_epi16(_mm512_unpackhi_epi8(some, some), 8);
      sums = AddPairProducts(sums, reinterpret_cast<BitVector>(LookUp(_mm512_unpacklo_epi8(some, some))),
                             reinterpret_cast<BitVector>(weights));
    }
    const auto halves = __builtin_shufflevector(sums, sums, 0, 1, 2, 3, 4, 5, 6, 7) +
                        __builtin_shufflevector(sums, sums, 8, 9, 10, 11, 12, 13, 14, 15);
    return __builtin_shufflevector(halves, halves, 0, 1, 2, 3) +
           __builtin_shufflevector(halves, halves, 4, 5, 6, 7);
  }

 private:
  static constexpr int kVectors = (UINT8_MAX + 1) / kVectorBytes;

  /// Both bytes of each lane are its depth. Its highest bit picks two vectors, the next six a pair of bytes
  /// in them, and the lowest one of those. To permute bytes would need VBMI.
  PLAIT_INLINE __m512i LookUp(__m512i depths) const {
    const __m512i places = _mm512_srli_epi16(depths, 1);
    const __m512i pairs =
        _mm512_mask_blend_epi16(_mm512_movepi16_mask(depths), _mm512_permutex2var_epi16(x_[0], places, x_[1]),
                                _mm512_permutex2var_epi16(x_[2], places, x_[3]));
    const __mmask32 is_odd = _mm512_test_epi16_mask(depths, _mm512_set1_epi16(1));
    return _mm512_mask_srli_epi16(pairs & _mm512_set1_epi16(UINT8_MAX), is_odd, pairs, 8);
  }

  __m512i x_[kVectors];
};
#else
class RowBlock {
 public:
  using Packed = int16_t;
  static constexpr int kMostRows = 1;

  PLAIT_INLINE explicit RowBlock(const Packed* block) : block_(block) {}

  PLAIT_INLINE StepSums Sum(const PrunedBytes::Step* step, int64_t count) const {
    StepSums sums{};
    for (const auto* end = step + count; step != end; ++step) {
      Eight x{};
      PLAIT_UNROLL
      for (int term = 0; term < 8; ++term) {
        x[term] = block_[step->depths[term]];
      }
      sums += Multiply(x, step->weights);
    }
    return sums;
  }

 private:
  using Eight = VectorOf<int16_t, 8>;

  PLAIT_INLINE static StepSums Multiply(Eight x, const int8_t* weights) {
#if defined(__AVX2__)
    const __m128i wide = _mm_cvtepi8_epi16(_mm_cvtsi64_si128(LoadAs<int64_t>(weights)));
    return reinterpret_cast<StepSums>(_mm_madd_epi16(reinterpret_cast<__m128i>(x), wide));
#else
    // A product of bytes fits 16 bits.
    const auto products = reinterpret_cast<VectorOf<int32_t, 4> >(
        x * __builtin_convertvector(LoadAs<VectorOf<int8_t, 8> >(weights), Eight));
    return reinterpret_cast<StepSums>((products >> 16) + (products << 16 >> 16));
#endif
  }

  const Packed* block_;
};
#endif

struct ByteRow : RowBlock {
  using Layout = PrunedBytes;
  using RowBlock::RowBlock;

  PLAIT_INLINE void AddGroup(const Layout::Group& group, const Layout::Step* steps, uint32_t* sums) const {
    const StepSums partial = Sum(steps, group.steps);
    const StepSums pairs = partial + __builtin_shufflevector(partial, partial, 1, 0, 3, 2);
    sums[group.columns[0]] += pairs[0];
    sums[group.columns[1]] += pairs[2];
  }
};

void PackRow(IntegerType type, const AnyMatrix& x, const PrunedTile& tile) {
  const ByteRow::Packed sign_bit = type == IntegerType::kInt8 ? kUnsignedShift : 0;
  PackRowBlocks<ByteRow::Packed>(static_cast<const uint8_t*>(x.data), x.column_stride, tile,
                                 [=](auto value) { return value ^ sign_bit; });
}

void MultiplyRow(const PrunedTile& tile, const PrunedStrip& strip) {
  auto* sums = reinterpret_cast<uint32_t*>(strip.sums);
  const auto zero_point = static_cast<uint32_t>(strip.zero_points[0]);
  ForEachVector(Padded(strip.columns, PrunedBytes::kColumns), [&](int64_t column, auto lanes) {
    const auto column_sums = reinterpret_cast<BitVector>(ReadIntegers(strip.column_sums + column, lanes));
    const BitVector start = column_sums * -zero_point;
    __builtin_memcpy(sums + column, &start, sizeof(start));
  });
  SumRow<ByteRow>(tile, strip, sums);
  ForEachVector(strip.columns, [&](int64_t column, auto lanes) {
    const BitVector sum = BitsOf(lanes.Read(strip.sums + column));
    Finish(strip.end, sum, SumToFloats(sum), Affine::Of(strip.end, column, lanes), 0, column, lanes);
  });
}

constexpr int64_t kDepthBytes = kFactorVectors * kVectorBytes;

}  // namespace

extern constexpr PrunedKernels kPrunedIntegerKernels{
    kSumVectors * kWidth, MostBlockDepth(kDepthBytes), kDepthBytes, PackTile, MultiplyTile, PackRow,
    MultiplyRow,          ByteRow::kMostRows};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

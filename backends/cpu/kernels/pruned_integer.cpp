/// The pruned product of bytes. The tile holds x as unsigned Factors. A step interleaves those of its depths,
/// which gives each lane the terms that one instruction multiplies and adds.
#include "backends/cpu/kernels/integer_end.hpp"
#include "backends/cpu/kernels/pruned_byte_rows.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

using ByteLayout = ByteRows<1>::Layout;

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
  using Layout = ByteLayout;
  using Sum = uint32_t;
  static constexpr int kStride = kFactorVectors;

  PLAIT_INLINE static BitVector Start(const PrunedStrip& strip, int64_t column, int vector) {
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

  PLAIT_INLINE static void Add(BitVector (&sums)[Layout::kColumns][Vectors], const uint8_t* depths,
                               const int8_t* weights, const BitVector* block) {
    PLAIT_UNROLL
    for (int c = 0; c < Layout::kColumns; ++c) {
      const auto four = LoadAs<uint32_t>(depths + c * Layout::kTerms);
      AddColumn(sums[c],
                {DepthAt<kStride>(block, four, 0), DepthAt<kStride>(block, four, 1),
                 DepthAt<kStride>(block, four, 2), DepthAt<kStride>(block, four, 3)},
                BitVector{} + LoadAs<uint32_t>(weights + c * Layout::kTerms));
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

void PackFew(IntegerType type, const AnyMatrix& x, const PrunedTile& tile) {
  using Packed = ByteRows<1>::Packed;
  const Packed sign_bit = type == IntegerType::kInt8 ? kUnsignedShift : 0;
  PackRowBlocks<Packed, uint8_t>(x, tile, [=](auto value) { return value ^ sign_bit; });
}

/// Finishes `count` rows from `first` on, whose sums lack the part of the zero points.
template <int Places>
PLAIT_KERNEL void StorePassRows(const PrunedStrip& strip, int64_t first, int64_t count) {
  const ProductEnd end = strip.end;
  ForEachVector(strip.columns, [&](int64_t column, auto lanes) {
    BitVector rows[Places];
    ReadPassSums(strip, column, rows);
    const auto column_sums = reinterpret_cast<BitVector>(ReadIntegers(strip.column_sums + column, lanes));
    const Affine affine = Affine::Of(end, column, lanes);
    for (int64_t r = 0; r < Least(count, Places); ++r) {
      const BitVector sum = rows[r] - column_sums * static_cast<uint32_t>(strip.zero_points[first + r]);
      Finish(end, sum, SumToFloats(sum), affine, first + r, column, lanes);
    }
  });
}

/// The same for a transposed result.
PLAIT_KERNEL void StorePassColumns(const PrunedStrip& strip, int64_t first, int64_t count, int64_t stride) {
  const ProductEnd end = strip.end;
  const SomeLanes lanes{count};
  const Vector scales = lanes.Read(static_cast<const float*>(end.column_scales.data) + first);
  const auto zero_points = reinterpret_cast<BitVector>(ReadIntegers(strip.zero_points + first, lanes));
  for (int64_t line = 0; line < strip.columns; ++line) {
    const BitVector sum = BitsOf(lanes.Read(strip.sums + line * stride)) -
                          zero_points * static_cast<uint32_t>(strip.column_sums[line]);
    const Vector bias = end.bias != nullptr ? Splat(end.bias[line]) : Vector{};
    Finish(end, sum, SumToFloats(sum), {scales, bias}, line, first, lanes);
  }
}

void MultiplyFew(const PrunedTile& tile, const PrunedStrip& strip) {
  ForEachPass<kBytePassRows>(tile.rows, [&]<int Rows>(int64_t first, int64_t count, Piece<Rows>) {
    SumRows<ByteRows<Rows>>(tile, first, strip);
    strip.is_transposed ? StorePassColumns(strip, first, count, PlacesFor(Rows))
                        : StorePassRows<PlacesFor(Rows)>(strip, first, count);
  });
}

constexpr int64_t kDepthBytes = kFactorVectors * kVectorBytes;

}  // namespace

extern constexpr PrunedKernels kPrunedIntegerKernels{
    .groups = ByteLayout::kGroups,
    .tile_rows = kSumVectors * kWidth,
    .most_block_depth = MostBlockDepth(kDepthBytes),
    .depth_bytes = kDepthBytes,
    .pack = PackTile,
    .multiply = MultiplyTile,
    .pack_few = PackFew,
    .multiply_few = MultiplyFew,
    .few_rows = kFewByteRows,
    .pass_rows = kBytePassRows,
};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

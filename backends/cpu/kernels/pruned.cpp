/// The pruned product of floats.
#include "backends/cpu/kernels/epilogue.hpp"
#include "backends/cpu/kernels/pruned_few.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

#if PLAIT_VECTOR_WIDTH == 16
using FloatLayout = PrunedWideFloats;
#else
using FloatLayout = PrunedFloats;
#endif

constexpr int64_t kDepthBytes = kPanelWidth * sizeof(float);

template <int Vectors>
struct Floats {
  using Layout = FloatLayout;
  using Sum = float;
  static constexpr int kStride = Vectors;

  PLAIT_INLINE static Vector Start(const PrunedStrip& /*strip*/, int64_t /*column*/, int /*vector*/) {
    return Vector{};
  }

  PLAIT_INLINE static void Add(Vector (&sums)[Layout::kColumns][Vectors], const uint8_t* depths,
                               const float* weights, const BitVector* block) {
    const auto four = LoadAs<uint32_t>(depths);
    PLAIT_UNROLL
    for (int c = 0; c < Layout::kColumns; ++c) {
      const BitVector* x = DepthAt<kStride>(block, four, c);
      PLAIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums[c][v] = MulAdd(Splat(weights[c]), FromBits(x[v]), sums[c][v]);
      }
    }
  }
};

void PackTile(IntegerType /*type*/, const AnyMatrix& x, const PrunedTile& tile) {
  const int64_t vectors = VectorsOf(tile);
  // The processor can follow a vector of rows through memory, but not a whole tile of them.
  const int64_t at_once = x.column_stride == 1 ? kWidth : tile.rows;
  for (int64_t top = 0; top < tile.rows; top += at_once) {
    PackBlocks(tile, vectors, [&](int64_t first, int64_t depths, BitVector* to) {
      for (int64_t row = top; row < top + at_once; row += kWidth) {
        ReadSquare(static_cast<const float*>(x.data) + row * x.row_stride + first * x.column_stride,
                   x.row_stride, x.column_stride, Least(kWidth, tile.rows - row), depths, to + row / kWidth,
                   vectors);
      }
    });
  }
}

template <int Vectors = kTileVectors>
void SumTile(const PrunedTile& tile, const PrunedStrip& strip) {
  if (VectorsOf(tile) == Vectors) {
    SumStrip<Floats<Vectors>, Vectors>(tile, strip);
  } else if constexpr (Vectors > 1) {
    SumTile<Vectors - 1>(tile, strip);
  }
}

template <class Lanes>
PLAIT_INLINE void StoreOne(BitVector sum, const Epilogue& epilogue, const Destination& y, int64_t row,
                           int64_t column, Lanes lanes) {
  Vector one[1][1] = {{FromBits(sum)}};
  StoreTile(one, epilogue, y, row, column, lanes);
}

/// A whole square of results, which stays in registers.
PLAIT_KERNEL void StoreSquare(const PrunedStrip& strip, int64_t vectors, int64_t row, int64_t column) {
  BitVector square[kWidth];
  ReadSums(strip, vectors, row, column, square);
  Vector sums[kWidth][1];
  PLAIT_UNROLL
  for (int r = 0; r < kWidth; ++r) {
    sums[r][0] = FromBits(square[r]);
  }
  StoreTile(sums, strip.epilogue, strip.y, row, column, AllLanes{});
}

PLAIT_KERNEL void StoreEdge(const PrunedStrip& strip, int64_t vectors, int64_t row, int64_t column) {
  const Epilogue epilogue = strip.epilogue;
  const Destination y = strip.y;
  BitVector square[kWidth];
  ReadSums(strip, vectors, row, column, square);
  for (int64_t r = 0; r < Least(kWidth, y.rows - row); ++r) {
    StoreOne(square[r], epilogue, y, row + r, column, SomeLanes{Least(kWidth, y.columns - column)});
  }
}

void StoreRows(const PrunedStrip& strip, int64_t vectors) {
  const Destination& y = strip.y;
  for (int64_t row = 0; row < y.rows; row += kWidth) {
    for (int64_t column = 0; column < y.columns; column += kWidth) {
      const bool is_whole = row + kWidth <= y.rows && column + kWidth <= y.columns;
      (is_whole ? StoreSquare : StoreEdge)(strip, vectors, row, column);
    }
    ActivateRows(strip.epilogue.activation, y, row, Least(kWidth, y.rows - row));
  }
}

PLAIT_KERNEL void StoreColumns(const PrunedStrip& strip, int64_t vectors) {
  const Epilogue epilogue = strip.epilogue;
  const Destination y = strip.y;
  for (int64_t first = 0; first < y.rows; first += kBlockGrain) {
    const int64_t lines = Least(kBlockGrain, y.rows - first);
    for (int64_t line = first; line < first + lines; ++line) {
      const BitVector* sums = reinterpret_cast<const BitVector*>(strip.sums) + line * vectors;
      ForEachVector(y.columns, [&](int64_t at, auto lanes) {
        StoreOne(sums[at / kWidth], epilogue, y, line, at, lanes);
      });
    }
    ActivateRows(epilogue.activation, y, first, lines);
  }
}

void MultiplyTile(const PrunedTile& tile, const PrunedStrip& strip) {
  SumTile(tile, strip);
  (strip.is_transposed ? StoreColumns : StoreRows)(strip, VectorsOf(tile));
}

// A few rows have the columns of a bundle along the lanes. Each sum has the terms, and so the bits, that it
// has in a tile.
#if PLAIT_VECTOR_WIDTH == 16

class FloatStep {
 public:
  using Layout = FloatLayout;
  using Packed = float;
  using Sum = float;
  static constexpr int kBlockVectors = MostBlockDepth(kDepthBytes) / kWidth;
  using Block = BitVector[kBlockVectors];

  PLAIT_INLINE FloatStep(const uint8_t* depths, BitVector weights)
      : depths_(reinterpret_cast<BitVector>(ReadIntegers(depths, AllLanes{}))), weights_(weights) {}

  /// Lanes without a weight may find anything.
  PLAIT_INLINE Vector AddTo(Vector sums, const Block& row) const {
    const BitVector x = LookUp<kBlockVectors>(row);
#if PLAIT_AVX512
    const auto bits = reinterpret_cast<__m512i>(weights_);
    return _mm512_mask3_fmadd_ps(FromBits(weights_), FromBits(x), sums, _mm512_test_epi32_mask(bits, bits));
#else
    return weights_ != 0 ? MulAdd(FromBits(weights_), FromBits(x), sums) : sums;
#endif
  }

 private:
  /// By as many low bits of each depth as these vectors need.
  template <int Vectors>
  PLAIT_INLINE BitVector LookUp(const BitVector* x) const {
    if constexpr (Vectors > 2) {
      const BitVector early = LookUp<Vectors / 2>(x);
      const BitVector late = LookUp<Vectors / 2>(x + Vectors / 2);
      return (depths_ & Vectors / 2 * kWidth) != 0 ? late : early;
    } else {
#if PLAIT_AVX512
      return BitsOf(
          _mm512_permutex2var_ps(FromBits(x[0]), reinterpret_cast<__m512i>(depths_), FromBits(x[1])));
#else
      BitVector found{};
      for (int lane = 0; lane < kWidth; ++lane) {
        found[lane] = x[depths_[lane] / kWidth % 2][depths_[lane] % kWidth];
      }
      return found;
#endif
    }
  }

  BitVector depths_;
  BitVector weights_;
};

template <int Rows>
using FloatRows = HeldRows<FloatStep, Rows>;

/// With three a tile is as fast, on a Zen 5 at 90% zeros.
constexpr int kFewRows = 2;

#else

constexpr int kFewRows = 1;

template <int Rows>
class FloatRows {
 public:
  using Layout = PrunedFloats;
  using Packed = float;

  static constexpr int kPlaces = 1;

  PLAIT_INLINE FloatRows(const float* block, int64_t /*row_stride*/) : block_(block) {}

  PLAIT_INLINE const uint8_t* Add(Bundle<Layout> bundle, float* sums) const {
    Four partial{};
    Steps<Layout> step(bundle, 0);
    for (; step.HasMore(); step.Next()) {
      partial = AddProducts(partial, LoadAs<Four>(step.Weights()), Gather(block_, step.Depths()));
    }
    PLAIT_UNROLL
    for (int c = 0; c < Layout::kColumns; ++c) {
      sums[bundle->columns[c]] += partial[c];
    }
    return step.Depths();
  }

 private:
  using Four = VectorOf<float, Layout::kColumns>;

  PLAIT_INLINE static Four Gather(const float* from, const uint8_t* at) {
    return Four{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
  }

  PLAIT_INLINE static Four AddProducts(Four sums, Four weights, Four x) {
#if PLAIT_VECTOR_WIDTH > 4 && defined(__FMA__)
    return _mm_fmadd_ps(weights, x, sums);
#elif PLAIT_VECTOR_WIDTH > 4
    return weights * x + sums;
#else
    return MulAdd(weights, x, sums);
#endif
  }

  const float* block_;
};

#endif

void PackFew(IntegerType /*type*/, const AnyMatrix& x, const PrunedTile& tile) {
  PackRowBlocks<float, float>(x, tile, [](auto value) { return value; });
}

template <int Rows>
PLAIT_KERNEL void StoreFewRows(const PrunedStrip& strip) {
  const Epilogue epilogue = strip.epilogue;
  const Destination y = strip.y;
  ForEachVector(strip.columns, [&](int64_t column, auto lanes) {
    BitVector rows[Rows];
    ReadPassSums(strip, column, rows);
    for (int row = 0; row < Rows; ++row) {
      StoreOne(rows[row], epilogue, y, row, column, lanes);
    }
  });
  ActivateRows(epilogue.activation, y, 0, Rows);
}

/// Lines this short are stored fastest element by element. Their bias comes as a residual.
template <int Rows>
PLAIT_KERNEL void StoreFewColumns(const PrunedStrip& strip) {
  const Destination y = strip.y;
  const float* bias = strip.epilogue.residual.data;
  const float* sums = strip.sums;
  for (int64_t line = 0; line < y.rows; ++line) {
    const float addend = bias != nullptr ? bias[line] : 0;
    for (int row = 0; row < Rows; ++row) {
      y.data[line * y.row_stride + row] = sums[line * Rows + row] + addend;
    }
  }
  if (strip.epilogue.activation.op != UnaryOp::kIdentity) {
    ApplyToRows(strip.epilogue.activation, y, 0, y.rows);
  }
}

void MultiplyFew(const PrunedTile& tile, const PrunedStrip& strip) {
  ForEachPass<kFewRows>(tile.rows, [&]<int Rows>(int64_t /*first*/, int64_t /*count*/, Piece<Rows>) {
    SumRows<FloatRows<Rows>>(tile, 0, strip);
    (strip.is_transposed ? StoreFewColumns<Rows> : StoreFewRows<Rows>)(strip);
  });
}

}  // namespace

extern constexpr PrunedKernels kPrunedKernels{
    .groups = FloatLayout::kGroups,
    .tile_rows = kPanelWidth,
    .most_block_depth = MostBlockDepth(kDepthBytes),
    .depth_bytes = kDepthBytes,
    .pack = PackTile,
    .multiply = MultiplyTile,
    .pack_few = PackFew,
    .multiply_few = MultiplyFew,
    .few_rows = kFewRows,
    .pass_rows = kFewRows,
};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

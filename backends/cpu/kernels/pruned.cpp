/// The pruned product of floats.
#include "backends/cpu/kernels/epilogue.hpp"
#include "backends/cpu/kernels/pruned_tile.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

template <int Vectors>
struct Floats {
  using Layout = PrunedFloats;
  static constexpr int kStride = Vectors;

  PLAIT_INLINE static BitVector Start(const PrunedStrip& /*strip*/, int /*column*/, int /*vector*/) {
    return BitVector{};
  }

  PLAIT_INLINE static void Add(GroupSums<Layout, Vectors>& sums, const Layout::Step& step,
                               const BitVector* block) {
    const auto depths = LoadAs<uint32_t>(step.depths);
    PLAIT_UNROLL
    for (int c = 0; c < Layout::kColumns; ++c) {
      const BitVector* x = DepthAt<kStride>(block, depths, c);
      PLAIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums[c][v] = BitsOf(MulAdd(Splat(step.weights[c]), FromBits(x[v]), FromBits(sums[c][v])));
      }
    }
  }
};

void PackTile(IntegerType /*type*/, const AnyMatrix& x, const PrunedTile& tile) {
  const int64_t vectors = VectorsOf(tile);
  PackBlocks(tile, vectors, [&](int64_t first, int64_t depths, BitVector* to) {
    for (int64_t row = 0; row < tile.rows; row += kWidth) {
      ReadSquare(static_cast<const float*>(x.data) + row * x.row_stride + first * x.column_stride,
                 x.row_stride, x.column_stride, Least(kWidth, tile.rows - row), depths, to + row / kWidth,
                 vectors);
    }
  });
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

/// The columns of a group lie along the lanes. Each sum has the terms, and so the bits, that it has in a
/// tile.
class FloatRow {
 public:
  using Layout = PrunedFloats;
  using Packed = float;

  PLAIT_INLINE explicit FloatRow(const float* block) : block_(block) {}

  PLAIT_INLINE void AddGroup(const Layout::Group& group, const Layout::Step* step, float* sums) const {
    Four partial = Gather(sums, group.columns);
    for (const auto* end = step + group.steps; step != end; ++step) {
      partial = Add(partial, LoadAs<Four>(step->weights), Gather(block_, step->depths));
    }
    PLAIT_UNROLL
    for (int c = 0; c < Layout::kColumns; ++c) {
      sums[group.columns[c]] = partial[c];
    }
  }

 private:
  using Four = VectorOf<float, Layout::kColumns>;

  PLAIT_INLINE static Four Gather(const float* from, const uint8_t* at) {
    return Four{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
  }

  PLAIT_INLINE static Four Add(Four sums, Four weights, Four x) {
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

void PackRow(IntegerType /*type*/, const AnyMatrix& x, const PrunedTile& tile) {
  PackRowBlocks<float>(static_cast<const float*>(x.data), x.column_stride, tile,
                       [](auto value) { return value; });
}

void MultiplyRow(const PrunedTile& tile, const PrunedStrip& strip) {
  __builtin_memset(strip.sums, 0, Padded(strip.columns, kBlockGrain) * sizeof(float));
  SumRow<FloatRow>(tile, strip, strip.sums);
  ForEachVector(strip.columns, [&](int64_t column, auto lanes) {
    StoreOne(BitsOf(Load(strip.sums + column)), strip.epilogue, strip.y, 0, column, lanes);
  });
  ActivateRows(strip.epilogue.activation, strip.y, 0, 1);
}

constexpr int64_t kDepthBytes = kPanelWidth * sizeof(float);

}  // namespace

extern constexpr PrunedKernels kPrunedKernels{
    kPanelWidth, MostBlockDepth(kDepthBytes), kDepthBytes, PackTile, MultiplyTile, PackRow, MultiplyRow, 1};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// What the pruned products of a few rows share. A tile would leave most of its lanes idle on them, so here
/// the terms of a step lie along the lanes.
#pragma once

#include "backends/cpu/kernels/pruned_tile.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

/// In bytes. Few rows pass the weights several times as fast as a tile.
inline constexpr int kFewRowsAhead = 4096;

/// The elements from one packed row to the next.
PLAIT_INLINE int64_t PackedRowLength(const PrunedTile& tile) {
  return (tile.depth + tile.block_depth - 1) / tile.block_depth * (tile.block_depth + 1);
}

/// Copies the rows of x as `convert` gives their elements or vectors of them. Each block ends with a zero.
template <class To, class From, class Convert>
PLAIT_INLINE void PackRowBlocks(const AnyMatrix& x, const PrunedTile& tile, const Convert& convert) {
  const int64_t stride = x.column_stride;
  auto* block = static_cast<To*>(tile.packed);
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t first = 0; first < tile.depth; first += tile.block_depth, block += tile.block_depth + 1) {
      const From* from = static_cast<const From*>(x.data) + row * x.row_stride + first * stride;
      const int64_t depths = Least(tile.block_depth, tile.depth - first);
      int64_t k = 0;
      for (; stride == 1 && k + kWidth <= depths; k += kWidth) {
        const VectorOf<To> some =
            convert(__builtin_convertvector(LoadAs<VectorOf<From>>(from + k), VectorOf<To>));
        __builtin_memcpy(block + k, &some, sizeof(some));
      }
      for (; k < depths; ++k) {
        block[k] = static_cast<To>(convert(static_cast<To>(from[k * stride])));
      }
      block[tile.block_depth] = 0;
    }
  }
}

/// Multiplies some packed rows, from `row` on, by a strip into PrunedStrip::sums. `Rows` is one block of
/// them. It has the layout, the type of the packed rows, and what becomes of a bundle.
template <class Rows>
PLAIT_KERNEL void SumRows(const PrunedTile& tile, int64_t row, const PrunedStrip& strip) {
  using Layout = typename Rows::Layout;
  float* sums = strip.sums;
  __builtin_memset(sums, 0, Padded(strip.columns, kBlockGrain) * Rows::kPlaces * sizeof(float));
  const int64_t row_length = PackedRowLength(tile);
  const auto* next = static_cast<const uint8_t*>(strip.weights);
  const auto* block = static_cast<const typename Rows::Packed*>(tile.packed) + row * row_length;
  for (int64_t first = 0; first < tile.depth; first += tile.block_depth, block += tile.block_depth + 1) {
    const Rows rows(block, row_length);
    for (uint32_t bundles = EnterBlock(next); bundles > 0; --bundles) {
      Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(next) + kFewRowsAhead);
      next = rows.Add(reinterpret_cast<Bundle<Layout>>(next), sums);
    }
  }
}

/// How many sums of one column lie side by side, for a pass over this many rows.
constexpr int PlacesFor(int rows) {
  return rows > 2 ? 2 * PlacesFor((rows + 1) / 2) : rows;
}

/// Calls `pass(first row, rows, Piece)` with the least piece that has room for them: one row, or pairs.
/// Whatever follows the last row is multiplied in vain.
template <int Most, class Pass>
PLAIT_INLINE void ForEachPass(int64_t rows, const Pass& pass, int64_t first = 0) {
  constexpr int kFewer = Most > 2 ? Most - 2 : Most - 1;
  for (; rows - first > kFewer; first += Most) {
    pass(first, Least(Most, rows - first), Piece<Most>{});
  }
  if constexpr (kFewer > 0) {
    ForEachPass<kFewer>(rows, pass, first);
  }
}

/// The sums of a pass for a vector of columns, as a vector for each row.
template <int Places>
PLAIT_INLINE void ReadPassSums(const PrunedStrip& strip, int64_t column, BitVector (&rows)[Places]) {
  PLAIT_UNROLL
  for (int place = 0; place < Places; ++place) {
    rows[place] = LoadAs<BitVector>(strip.sums + column * Places + place * kWidth);
  }
  Unzip(rows);
}

/// A vector of the first `bytes`, and zeros after them.
PLAIT_INLINE BitVector ReadFirst(const void* from, int64_t bytes) {
  static constexpr BitVector kOnesThenZeros[2] = {~BitVector{}, BitVector{}};
  return LoadAs<BitVector>(from) &
         LoadAs<BitVector>(reinterpret_cast<const uint8_t*>(kOnesThenZeros) + kVectorBytes - bytes);
}

/// One block of `Rows` rows for SumRows(), where a bundle has a column for each lane. The block is held in
/// registers if it fits, and a `Step` looks all its depths up at once.
template <class Step, int Rows>
class HeldRows {
 public:
  using Layout = typename Step::Layout;
  using Packed = typename Step::Packed;
  static constexpr int kPlaces = PlacesFor(Rows);

  /// It reads beyond a short block, but a tile's scratch is larger.
  PLAIT_INLINE HeldRows(const Packed* block, int64_t row_stride) {
    PLAIT_UNROLL
    for (int row = 0; row < Rows; ++row) {
      Hold(block + row * row_stride, rows_[row]);
    }
  }

  PLAIT_INLINE const uint8_t* Add(Bundle<Layout> bundle, void* sums) const {
    Sums partial[kPlaces] = {};
    Steps<Layout> steps(bundle, 0);
    for (; steps.HasMore(); steps.Next()) {
      Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(steps.Depths()) + kFewRowsAhead);
      Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(steps.Depths()) + kFewRowsAhead + kCacheLine);
      const Step step(steps.Depths(), Layout::kIsRagged ? ReadFirst(steps.Weights(), steps.Terms())
                                                        : LoadAs<BitVector>(steps.Weights()));
      PLAIT_UNROLL
      for (int row = 0; row < Rows; ++row) {
        partial[row] = step.AddTo(partial[row], rows_[row]);
      }
    }
    AddToColumns(partial, bundle, sums);
    return steps.Depths();
  }

 private:
  using Sums = VectorOf<typename Step::Sum>;

  PLAIT_INLINE static void Hold(const Packed* row, const Packed*& block) { block = row; }

  template <int kVectors>
  PLAIT_INLINE static void Hold(const Packed* row, BitVector (&block)[kVectors]) {
    PLAIT_UNROLL
    for (int part = 0; part < kVectors; ++part) {
      block[part] = LoadAs<BitVector>(row + part * kLanesOf<Packed>);
    }
  }

  PLAIT_INLINE static void AddToColumns(const Sums (&partial)[kPlaces], Bundle<Layout> bundle, void* sums) {
    using Column = VectorOf<typename Step::Sum, kPlaces>;
    BitVector zipped[kPlaces];
    PLAIT_UNROLL
    for (int place = 0; place < kPlaces; ++place) {
      zipped[place] = reinterpret_cast<BitVector>(partial[place]);
    }
    Zip(zipped);
    Column columns[kWidth];
    __builtin_memcpy(columns, zipped, sizeof(columns));
    // Loads are cheaper than the shuffles that would take their place.
    asm("" : "+m"(columns));
    PLAIT_UNROLL
    for (int c = 0; c < kWidth; ++c) {
      Column* sum = static_cast<Column*>(sums) + bundle[c / Layout::kColumns].columns[c % Layout::kColumns];
      const Column total = LoadAs<Column>(sum) + columns[c];
      __builtin_memcpy(sum, &total, sizeof(total));
    }
  }

  typename Step::Block rows_[Rows];
};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

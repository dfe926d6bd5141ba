/// What the pruned products of floats and of bytes share: the way into a tile, through a strip, and out
/// again.
#pragma once

#include "backends/cpu/kernels/pruned_table.hpp"
#include "backends/cpu/kernels/shuffle.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

/// The greatest depth of a block: about the L1 cache, and what a byte can name. Blocks half as deep or half
/// as deep again measured 5 to 15% slower.
constexpr int64_t MostBlockDepth(int64_t depth_bytes) {
  const int64_t fitting = int64_t{32} * 1024 / depth_bytes;
  return (fitting < UINT8_MAX ? fitting : UINT8_MAX) / kBlockGrain * kBlockGrain;
}

/// In bytes. The tile evicts what the processor fetches by itself.
inline constexpr int kWeightsAhead = 1024;

PLAIT_INLINE int64_t VectorsOf(const PrunedTile& tile) {
  return (tile.rows + kWidth - 1) / kWidth;
}

/// Calls `fill(first depth, depths, their place)` for each vector of depths, and ends each block with zeros.
template <class Fill>
PLAIT_INLINE void PackBlocks(const PrunedTile& tile, int64_t stride, const Fill& fill) {
  auto* block = static_cast<BitVector*>(tile.packed);
  for (int64_t first = 0; first < tile.depth; first += tile.block_depth) {
    const int64_t depths = Least(tile.block_depth, tile.depth - first);
    for (int64_t k = 0; k < depths; k += kWidth) {
      fill(first + k, Least(kWidth, depths - k), block + k * stride);
    }
    block += tile.block_depth * stride;
    for (int64_t vector = 0; vector < stride; ++vector) {
      *block++ = BitVector{};
    }
  }
}

/// The sums of a group's columns, in registers.
template <class Layout, int Vectors>
using GroupSums = BitVector[Layout::kColumns][Vectors];

/// Multiplies a packed tile by a strip, into PrunedStrip::sums. `Product` has the layout, the `kStride` of
/// the tile, the first value of a sum and the arithmetic of a step.
template <class Product, int Vectors>
PLAIT_KERNEL void SumStrip(const PrunedTile& tile, const PrunedStrip& strip) {
  using Layout = typename Product::Layout;
  const auto* next = static_cast<const uint32_t*>(strip.weights);
  const auto* block = static_cast<const BitVector*>(tile.packed);
  auto* all_sums = reinterpret_cast<BitVector*>(strip.sums);
  for (int64_t first = 0; first < tile.depth; first += tile.block_depth) {
    for (uint32_t groups = *next++; groups > 0; --groups) {
      const auto* group = reinterpret_cast<const typename Layout::Group*>(next);
      GroupSums<Layout, Vectors> sums;
      PLAIT_UNROLL
      for (int c = 0; c < Layout::kColumns; ++c) {
        PLAIT_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          sums[c][v] = first == 0 ? Product::Start(strip, group->columns[c], v)
                                  : all_sums[group->columns[c] * Vectors + v];
        }
      }
      const auto* step = reinterpret_cast<const typename Layout::Step*>(group + 1);
      for (const auto* end = step + group->steps; step != end; ++step) {
        Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(step) + kWeightsAhead);
        Product::Add(sums, *step, block);
      }
      PLAIT_UNROLL
      for (int c = 0; c < Layout::kColumns; ++c) {
        PLAIT_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          all_sums[group->columns[c] * Vectors + v] = sums[c][v];
        }
      }
      next = reinterpret_cast<const uint32_t*>(step);
    }
    block += (tile.block_depth + 1) * Product::kStride;
  }
}

/// Copies one row of x as `convert` gives its elements or vectors of them, and ends each block with a zero.
template <class To, class From, class Convert>
PLAIT_INLINE void PackRowBlocks(const From* x, int64_t stride, const PrunedTile& tile,
                                const Convert& convert) {
  auto* block = static_cast<To*>(tile.packed);
  for (int64_t first = 0; first < tile.depth; first += tile.block_depth, block += tile.block_depth + 1) {
    const int64_t depths = Least(tile.block_depth, tile.depth - first);
    int64_t k = 0;
    for (; stride == 1 && k + kWidth <= depths; k += kWidth) {
      const VectorOf<To> some =
          convert(__builtin_convertvector(LoadAs<VectorOf<From>>(x + first + k), VectorOf<To>));
      __builtin_memcpy(block + k, &some, sizeof(some));
    }
    for (; k < depths; ++k) {
      block[k] = static_cast<To>(convert(static_cast<To>(x[(first + k) * stride])));
    }
    block[tile.block_depth] = 0;
  }
}

/// Adds the product of one packed row and a strip to `sums`, which has one for each column. A `Row` is one
/// block of it. It has the layout, the type of the packed row, and what a group does with its steps.
template <class Row, class Sum>
PLAIT_KERNEL void SumRow(const PrunedTile& tile, const PrunedStrip& strip, Sum* sums) {
  using Layout = typename Row::Layout;
  const auto* next = static_cast<const uint32_t*>(strip.weights);
  const auto* block = static_cast<const typename Row::Packed*>(tile.packed);
  for (int64_t first = 0; first < tile.depth; first += tile.block_depth, block += tile.block_depth + 1) {
    const Row row(block);
    for (uint32_t groups = *next++; groups > 0; --groups) {
      const auto* group = reinterpret_cast<const typename Layout::Group*>(next);
      const auto* steps = reinterpret_cast<const typename Layout::Step*>(group + 1);
      next = reinterpret_cast<const uint32_t*>(steps + group->steps);
      Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(next) + kWeightsAhead);
      row.AddGroup(*group, steps, sums);
    }
  }
}

/// The place in a block that byte `index` of `depths` names. Loads limit these kernels, so a step's depths
/// are read as one word.
template <int Stride>
PLAIT_INLINE const BitVector* DepthAt(const BitVector* block, uint64_t depths, int index) {
  const BitVector* place = block + (depths >> 8 * index & UINT8_MAX) * Stride;
  // Otherwise each load gets an index register, which costs Intel's cores a step more.
  asm("" : "+r"(place));
  return place;
}

/// The sums of a vector of rows and a vector of columns, with the columns in the lanes.
PLAIT_INLINE void ReadSums(const PrunedStrip& strip, int64_t vectors, int64_t row, int64_t column,
                           BitVector (&square)[kWidth]) {
  const BitVector* sums = reinterpret_cast<const BitVector*>(strip.sums) + column * vectors + row / kWidth;
  PLAIT_UNROLL
  for (int c = 0; c < kWidth; ++c) {
    square[c] = sums[c * vectors];
  }
  TransposeSquare(square);
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

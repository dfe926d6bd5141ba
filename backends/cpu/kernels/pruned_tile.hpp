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

/// The groups of a packed bundle.
template <class Layout>
using Bundle = const typename Layout::Group*;

/// Walks through the steps of one group. No lambda does it, since GCC would keep the sums in memory.
template <class Layout>
class Steps {
 public:
  using Weight = typename Layout::Element;

  PLAIT_INLINE Steps(Bundle<Layout> bundle, int64_t group) : first_(group * kGroupTerms) {
    const auto* rest = reinterpret_cast<const uint8_t*>(bundle + Layout::kGroups);
    if constexpr (Layout::kIsRagged) {
      terms_ = rest;
      depths_ = rest + Padded(bundle->steps, sizeof(uint32_t)) + first_;
      end_ = terms_ + bundle[group].steps;
    } else {
      depths_ = rest + first_;
      end_ = depths_ + bundle[group].steps * Terms() * kTermBytes;
    }
  }

  PLAIT_INLINE bool HasMore() const { return (Layout::kIsRagged ? terms_ : depths_) != end_; }
  PLAIT_INLINE void Next() {
    depths_ += Terms() * kTermBytes;
    terms_ += Layout::kIsRagged ? 1 : 0;
  }

  /// Of all the groups.
  PLAIT_INLINE int64_t Terms() const { return Layout::kIsRagged ? *terms_ : Layout::kGroups * kGroupTerms; }
  /// After the first group's last step, this is the bundle's end.
  PLAIT_INLINE const uint8_t* Depths() const { return depths_; }
  PLAIT_INLINE const Weight* Weights() const {
    return reinterpret_cast<const Weight*>(depths_ - first_ + Terms()) + first_;
  }

 private:
  static constexpr int64_t kGroupTerms = Layout::kColumns * Layout::kTerms;
  static constexpr int64_t kTermBytes = 1 + sizeof(Weight);

  int64_t first_;
  const uint8_t* terms_ = nullptr;
  const uint8_t* depths_;
  const uint8_t* end_;
};

/// Moves from the start of a block to its first bundle, and gives their number.
PLAIT_INLINE uint32_t EnterBlock(const uint8_t*& next) {
  next += sizeof(uint32_t);
  return LoadAs<uint32_t>(next - sizeof(uint32_t));
}

/// Adds one group's steps to its sums, and returns where they end.
template <class Product, int Vectors, class Layout = typename Product::Layout>
PLAIT_INLINE const uint8_t* SumGroup(Bundle<Layout> bundle, int group, const BitVector* block,
                                     bool is_first_block, const PrunedStrip& strip) {
  using Sums = VectorOf<typename Product::Sum>;
  Sums sums[Layout::kColumns][Vectors];
  PLAIT_UNROLL
  for (int i = 0; i < Layout::kColumns * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = Sums{};
  }
  Steps<Layout> step(bundle, group);
  for (; step.HasMore(); step.Next()) {
    // Between them, the groups of a bundle fetch all of each step.
    Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(step.Depths()) + kWeightsAhead + group % 2 * kCacheLine);
    Product::Add(sums, step.Depths(), step.Weights(), block);
  }
  PLAIT_UNROLL
  for (int c = 0; c < Layout::kColumns; ++c) {
    const int64_t column = bundle[group].columns[c];
    Sums* all = reinterpret_cast<Sums*>(strip.sums) + column * Vectors;
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      all[v] = (is_first_block ? Product::Start(strip, column, v) : all[v]) + sums[c][v];
    }
  }
  return step.Depths();
}

/// Multiplies a packed tile by a strip, into PrunedStrip::sums. `Product` has the layout, the `kStride` of
/// the tile, the type and the first value of a sum, and the arithmetic of a step.
template <class Product, int Vectors>
PLAIT_KERNEL void SumStrip(const PrunedTile& tile, const PrunedStrip& given) {
  using Layout = typename Product::Layout;
  const PrunedStrip strip = given;
  const auto* next = static_cast<const uint8_t*>(strip.weights);
  const auto* block = static_cast<const BitVector*>(tile.packed);
  for (int64_t first = 0; first < tile.depth; first += tile.block_depth) {
    for (uint32_t bundles = EnterBlock(next); bundles > 0; --bundles) {
      const auto bundle = reinterpret_cast<Bundle<Layout>>(next);
#pragma GCC unroll 4
      for (int group = 0; group < Layout::kGroups; ++group) {
        const uint8_t* end = SumGroup<Product, Vectors>(bundle, group, block, first == 0, strip);
        next = group == 0 ? end : next;
      }
    }
    block += (tile.block_depth + 1) * Product::kStride;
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

/// The heart of MatMul and Conv: a few rows of A times one block of packed B.
#pragma once

#include "backends/cpu/kernels/epilogue.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

/// Where one run of each row of a strip starts.
using RunStarts = const float* [kTileRows];

/// Up to kTileRows rows of A. Each is `runs` runs of `run_length` contiguous elements.
struct Strip {
  const RunStarts* a;
  int64_t runs;
  int64_t run_length;
  int64_t first_row;
  int64_t rows;
  int64_t skipped_runs;  ///< How many of the block's runs come before these, and are all zeros.
  // While it multiplies, a strip fetches its share of the next block of weights into the cache.
  int64_t prefetch_offset;  ///< In bytes from the weights in use.
  int64_t prefetch_step;    ///< In bytes for each cache line of weights used.
};

/// It leaves out the activations that StoreTile() does.
void MultiplyStrip(const ProductBlock& block, const Strip& strip);

/// The rows of a tall tile, whose addresses just fit in the general registers.
inline constexpr int kTallRows = 10;

/// A strip of at most half a panel has too few sums to keep the multipliers busy, and is soon over.
PLAIT_INLINE bool IsTall(const ProductBlock& block) {
  return block.c.rows >= int64_t{4} * kTallRows && 2 * block.c.columns <= kPanelWidth && !block.has_pairs;
}

/// Such a block where A is a matrix, in tall tiles. It gives the same bits as strips do.
void MultiplyTall(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth);

/// The most columns of a *thin* block, which would leave three quarters of the lanes idle.
inline constexpr int kThinColumns = kWidth / 4;

PLAIT_INLINE bool IsThin(const ProductBlock& block, int64_t runs, int64_t run_length) {
  return block.c.columns <= kThinColumns && run_length >= kWidth && runs * run_length <= kMaxThinDepth &&
         block.has_many_rows && !block.has_pairs;
}

/// The columns of a thin block, each along its depth.
using ThinWeights = float[kThinColumns][kMaxThinDepth];

/// MultiplyStrip() for such a block, with the lanes along the depth.
void MultiplyThinStrip(const ProductBlock& block, const Strip& strip, const ThinWeights& weights);

/// Cuts a block into strips of nearly equal height, since a short one could not keep the multipliers busy.
/// `multiply(strip)` must fill `a` first, and may leave out runs at either end.
template <class Multiply>
PLAIT_INLINE void ForEachStrip(const ProductBlock& block, const RunStarts* a, int64_t runs,
                               int64_t run_length, const Multiply& multiply) {
  constexpr int64_t kElementBytes = sizeof(float);
  const int64_t strips = (block.c.rows + kTileRows - 1) / kTileRows;
  // The smallest products take little longer than these divisions.
  const auto per_strip = [=](int64_t total) { return strips > 1 ? total / strips : total; };
  const int64_t short_rows = per_strip(block.c.rows);
  const int64_t tall_strips = block.c.rows - short_rows * strips;
  const int64_t share = per_strip(runs * run_length * kPanelWidth * kElementBytes);
  const int64_t step = per_strip(kCacheLine + strips - 1);
  // Narrow strips are activated several at once, while they are still in the L1 cache.
  constexpr int64_t kActivatedElements = 512;
  for (int64_t index = 0, activated = 0; index < strips; ++index) {
    Strip strip{.a = a,
                .runs = runs,
                .run_length = run_length,
                .first_row = index * short_rows + Least(index, tall_strips),
                .rows = short_rows + (index < tall_strips ? 1 : 0),
                .prefetch_offset = block.next_block * kElementBytes + index * share,
                .prefetch_step = step};
    multiply(strip);
    const int64_t waiting = strip.first_row + strip.rows - activated;
    if (waiting * block.c.columns >= kActivatedElements || index == strips - 1) {
      ActivateRows(block.epilogue.activation, block.c, activated, waiting);
      activated += waiting;
    }
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

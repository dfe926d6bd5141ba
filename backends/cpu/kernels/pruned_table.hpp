/// The kernels for products that skip the zeros of constant weights. Like table.hpp, this file may define no
/// function.
///
/// A *tile* of rows of x lies along the lanes of a few vectors, so that each weight that is left is one
/// broadcast and a multiply-add for each vector. The weights are cut into *strips* of columns, and each strip
/// into *blocks* of depth whose part of the tile stays in the L1 cache. Within a block the columns are sorted
/// by their number of weights, and neighbours form *groups* that advance in step. That wastes few steps, and
/// lets the processor foresee where each loop ends.
///
/// A packed strip is, for each block, a uint32_t that counts its *bundles*, and then those. The first block
/// has every column; the others leave out bundles without weights. A bundle is its groups, and then their
/// steps. A step is the depths of its terms, as bytes that count within the block, and then their weights.
/// Padding names the depth after the block's last, where the tile has zeros.
///
/// A step has the terms of each of the bundle's groups, or in a *ragged* one of those that have not yet
/// ended. Then a byte for each step counts its terms. These lie before the first step, and fill whole
/// uint32_t.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/integer_table.hpp"

namespace plait::cpu {

inline constexpr int64_t kStripColumns = 256;
/// The depth of a block is a multiple of this, the most lanes of any instruction set.
inline constexpr int64_t kBlockGrain = 16;
/// How far a kernel may read beyond the last strip.
inline constexpr int64_t kPrunedSlack = 64;

/// In a step, each of a group's `Columns` takes `Terms` weights.
template <class Weight, int Columns, int Terms, int Groups = 1, bool IsRagged = false>
struct PrunedLayout {
  using Element = Weight;
  static constexpr int kColumns = Columns;
  static constexpr int kTerms = Terms;
  static constexpr int kGroups = Groups;  ///< Of a bundle.
  static constexpr bool kIsRagged = IsRagged;

  struct alignas(uint32_t) Group {
    uint16_t steps;
    uint8_t columns[Columns];
  };
};

using PrunedFloats = PrunedLayout<float, 4, 1>;
/// The weights less their zero point. One that does not fit is the sum of several.
using PrunedBytes = PrunedLayout<int8_t, 2, 4>;
/// For vectors of 16 lanes, with as many columns in a bundle.
using PrunedWideFloats = PrunedLayout<float, 4, 1, 4>;
/// Padded, these would take over a quarter of their dense size at 90% zeros.
using PrunedWideBytes = PrunedLayout<int8_t, 2, 4, 8, true>;
/// The same for 8 lanes.
using PrunedMediumBytes = PrunedLayout<int8_t, 2, 4, 4, true>;

/// Up to PrunedKernels::tile_rows rows of x.
struct PrunedTile {
  int64_t rows;
  int64_t depth;
  int64_t block_depth;
  void* packed;  ///< PrunedKernels::depth_bytes for each depth of each block, and for one more.
};

/// The product of a tile with one strip.
struct PrunedStrip {
  const void* weights;
  int64_t columns;
  /// Whether the results are stored column by column. Then what describes them has rows and columns
  /// exchanged.
  bool is_transposed;
  float* sums;  ///< Scratch for a tile's rows by the strip's columns, rounded up to kBlockGrain.

  // For floats.
  Destination y;
  Epilogue epilogue;

  // For bytes.
  const int32_t* zero_points;  ///< One for each of a whole tile's rows, as if x were unsigned.
  const int32_t* column_sums;  ///< Rounded up to whole bundles.
  ProductEnd end;
};

struct PrunedKernels {
  int groups;  ///< Of a bundle, which tells the layout.
  int64_t tile_rows;
  int64_t most_block_depth;
  int64_t depth_bytes;
  /// One of the strides of `x` is 1. `type` is for bytes.
  void (*pack)(IntegerType type, const AnyMatrix& x, const PrunedTile& tile);
  void (*multiply)(const PrunedTile& tile, const PrunedStrip& strip);
  /// The same for up to `few_rows`, where it is faster to have a step's terms along the lanes.
  void (*pack_few)(IntegerType type, const AnyMatrix& x, const PrunedTile& tile);
  void (*multiply_few)(const PrunedTile& tile, const PrunedStrip& strip);
  int64_t few_rows;
  int64_t pass_rows;  ///< How many of those share a pass over the weights.
};

// Each instruction set that has other integer kernels has these too. With VBMI only they differ.
namespace neondot {
extern const PrunedKernels kPrunedIntegerKernels;
}
namespace avxvnni {
extern const PrunedKernels kPrunedIntegerKernels;
}
namespace avx512vnni {
extern const PrunedKernels kPrunedIntegerKernels;
}
namespace avx512vbmi {
extern const PrunedKernels kPrunedIntegerKernels;
}

}  // namespace plait::cpu

/// Products of BSR with a dense operand. A *strip* of a block's rows shares each load from that operand.
#include "backends/cpu/kernels/sparse_entries.hpp"
#include "backends/cpu/kernels/sparse_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

constexpr int64_t kBlocksAhead = 4;

/// Rows of a block from `first` on. Where there are too few, the last is repeated.
template <int kRows>
struct Strip {
  PLAIT_INLINE Strip(const SparseProduct& product, int64_t first) {
    PLAIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows[row] = Least(first + row, product.block_height - 1);
      starts[row] = rows[row] * product.block_width;
    }
  }

  int64_t rows[kRows];
  int64_t starts[kRows];  ///< In a block.
};

/// For each strip of each row of blocks, makes a `Sums`, lets it add each block, and has it store y.
template <class T, int kRows, class Sums, class... Arguments>
PLAIT_KERNEL bool ForEachStrip(const SparseProduct product, IndexRange lines, const Arguments... arguments) {
  const int64_t block_columns = product.columns / product.block_width;
  const int64_t block_size = product.block_height * product.block_width;
  const int64_t b_step = product.block_width * product.width;
  const auto* b = static_cast<const T*>(product.b);
  for (int64_t first = 0; first < product.block_height; first += kRows) {
    const Strip<kRows> strip(product, first);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t begin = IndexAt(product.outer, line);
      const int64_t end = IndexAt(product.outer, line + 1);
      if (begin < 0 || !IsSpan(begin, end, product.entries)) {
        return false;
      }
      Sums sums{arguments...};
      const int64_t ahead = Least(kBlocksAhead, product.entries - end);
      for (int64_t block = begin; block < end; ++block) {
        const int64_t column = IndexAt(product.inner, block);
        if (!IsBelow(column, block_columns)) {
          return false;
        }
        sums.Add(product, strip, static_cast<const T*>(product.values) + block * block_size,
                 b + column * b_step, block + ahead);
      }
      sums.Store(product, strip, static_cast<T*>(product.y) + line * product.block_height * product.width);
    }
  }
  return true;
}

/// For one column: the lanes lie along the rows of a block, whose width they divide.
template <class T, int kRows, int kLanes>
struct DotSums {
  using V = Lanes<T, kLanes>;

  PLAIT_INLINE void Add(const SparseProduct& product, const Strip<kRows>& strip, const T* block, const T* x,
                        int64_t /*next*/) {
    constexpr int64_t kBytesAhead = 4096;
    Prefetch<kRows * sizeof(V)>(block + strip.starts[0], kBytesAhead / sizeof(T));
    int64_t k = 0;
    do {
      const V met = Read<V>(x + k);
      PLAIT_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row] = PlusProduct<T>(sums[row], met, Read<V>(block + strip.starts[row] + k));
      }
      k += kLanes;
    } while (k < product.block_width);
  }

  PLAIT_INLINE void Store(const SparseProduct& /*product*/, const Strip<kRows>& strip, T* y) const {
    PLAIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      y[strip.rows[row]] = SumOfLanes<T>(sums[row]);
    }
  }

  V sums[kRows] = {};
};

/// For more: the lanes lie along the columns of b.
template <class T, int kRows, class Tile>
struct TileSums {
  using V = typename Tile::V;

  PLAIT_INLINE void Add(const SparseProduct& product, const Strip<kRows>& strip, const T* block, const T* b,
                        int64_t next) {
    const uint64_t next_row = static_cast<uint64_t>(IndexAt(product.inner, next)) * product.block_width;
    int64_t k = 0;
    do {
      Prefetch<Tile::kBytes>(static_cast<const T*>(product.b) + tile.column,
                             static_cast<int64_t>(next_row + k), product.width);
      V met[Tile::kVectors];
      tile.Load(b + k * product.width + tile.column, met);
      PLAIT_UNROLL
      for (int row = 0; row < kRows; ++row) {
        Tile::Add(sums[row], block[strip.starts[row] + k], met);
      }
    } while (++k < product.block_width);
  }

  PLAIT_INLINE void Store(const SparseProduct& product, const Strip<kRows>& strip, T* y) const {
    PLAIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      tile.Store(y + strip.rows[row] * product.width + tile.column, sums[row]);
    }
  }

  Tile tile;
  V sums[kRows][Tile::kVectors] = {};
};

template <class T, int kRows, int kLanes = kLightLanesOf<T>>
bool Dots(const SparseProduct& product, IndexRange lines) {
  if constexpr (kLanes > 1) {
    if (product.block_width % kLanes != 0) {
      return Dots<T, kRows, kLanes / 2>(product, lines);
    }
  }
  return ForEachStrip<T, kRows, DotSums<T, kRows, kLanes>>(product, lines);
}

template <class T, int kRows>
bool InStrips(const SparseProduct& product, IndexRange lines) {
  if (product.width == 1) {
    return Dots<T, kRows>(product, lines);
  }
  return ForEachTile<T, kTileVectors>(product.width, [&]<class Tile>(Tile tile) {
    return ForEachStrip<T, kRows, TileSums<T, kRows, Tile>>(product, lines, tile);
  });
}

}  // namespace

template <class T>
bool MultiplyBlocks(const SparseProduct& product, IndexRange rows) {
  return product.block_height > 2 ? InStrips<T, 4>(product, rows) : InStrips<T, 2>(product, rows);
}

template bool MultiplyBlocks<float>(const SparseProduct&, IndexRange);
template bool MultiplyBlocks<double>(const SparseProduct&, IndexRange);

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

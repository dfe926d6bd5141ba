#include "backends/cpu/kernels/strip.hpp"

#include "backends/cpu/kernels/epilogue.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// Steps of depth in one turn of the inner loop.
constexpr int kUnroll = 4;
/// A lone row takes this many vectors at once, from several panels, to have enough sums in flight.
constexpr int kLoneRowVectors = 8;
/// A shallower tile ends too soon to gain from prefetching its output.
constexpr int kDeepTile = 64;
constexpr int kLineElements = kCacheLine / sizeof(float);
/// The weights in use stream from the L2 cache, and are asked for this many bytes early: eight steps.
constexpr int kLookAhead = 8 * sizeof(float) * kPanelWidth;

/// The elements in one row of the panels that a tile reads.
template <int Vectors>
constexpr int kPanelRow = (Vectors < kTileVectors ? Vectors : kTileVectors) * kWidth;

/// What an element of A and of B is.
struct Floats {
  PLAIT_INLINE static Vector Spread(const float* a) { return Splat(*a); }
  PLAIT_INLINE static Vector Add(Vector sum, Vector a, Vector b) { return AddProduct(sum, a, b); }
};

#if PLAIT_VECTOR_WIDTH == 16
/// Two of bf16. Their bits are no number, so no arithmetic may move them.
struct Pairs {
  PLAIT_INLINE static Vector Spread(const float* a) {
    uint32_t bits = 0;
    __builtin_memcpy(&bits, a, sizeof(bits));
    return FromBits(BitVector{} + bits);
  }

  PLAIT_INLINE static Vector Add(Vector sum, Vector a, Vector b) {
#if defined(__AVX512F__)
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    const auto high = [](Vector x) { return FromBits(BitsOf(x) >> 16 << 16); };
    const auto low = [](Vector x) { return FromBits(BitsOf(x) << 16); };
    return MulAdd(low(a), low(b), MulAdd(high(a), high(b), sum));
#endif
  }
};
#endif

/// Adds one step of depth. A tile that is wider than a panel goes on in the next ones.
template <class Element, int Rows, int Vectors>
PLAIT_INLINE void Accumulate(Vector (&sums)[Rows][Vectors], const float* const (&a)[Rows], int64_t k,
                             const float* b, int64_t panel_stride) {
  Vector weights[Vectors];
  PLAIT_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    weights[v] = Load(b + v / kTileVectors * panel_stride + v % kTileVectors * kWidth);
  }
  PLAIT_UNROLL
  for (int line = 0; line < kPanelRow<Vectors> / kLineElements; ++line) {
    Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(b + line * kLineElements) + kLookAhead);
  }
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Vector value = Element::Spread(a[r] + k);
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Element::Add(sums[r][v], value, weights[v]);
    }
  }
}

/// Asks for the lines of the output or the residual under a tile, so that they arrive while it is summed.
template <int Rows, int Vectors>
PLAIT_INLINE void PrefetchTile(const float* data, int64_t row_stride, int64_t row, int64_t column) {
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PLAIT_UNROLL
    for (int c = 0; c < Vectors * kWidth; c += kLineElements) {
      Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(data + (row + r) * row_stride + column + c));
    }
  }
}

template <class Element, int Rows, int Vectors, class Lanes>
PLAIT_KERNEL void MultiplyTile(const ProductBlock& block, const Strip& strip, int64_t column, Lanes last) {
  constexpr int kStep = kPanelRow<Vectors>;
  // One prefetch for every four lines used, so that four strips are enough to fetch a whole block.
  constexpr int kLinesPerTurn = kUnroll * kStep / kLineElements;
  constexpr int kPrefetches = (kLinesPerTurn + 3) / 4;
  const int64_t panel_stride = block.panel_depth * kPanelWidth;
  const int64_t length = strip.run_length;
  const float* b =
      block.panels + column * block.panel_depth + (block.first_depth + strip.skipped_runs * length) * kStep;
  uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + strip.prefetch_offset;
  const int64_t ahead_step = Least(strip.prefetch_step * (kLinesPerTurn / kPrefetches), kCacheLine);

  if (strip.runs * length >= kDeepTile) {
    PrefetchTile<Rows, Vectors>(block.c.data, block.c.row_stride, strip.first_row, column);
    if (const Matrix& residual = block.epilogue.residual; residual.column_stride == 1) {
      PrefetchTile<Rows, Vectors>(residual.data, residual.row_stride, strip.first_row, column);
    }
  }

  Vector sums[Rows][Vectors];
  FillTile(sums, 0);
  for (const RunStarts* run = strip.a; run != strip.a + strip.runs; ++run) {
    const float* a[Rows];
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      a[r] = (*run)[r];
    }
    int64_t k = 0;
    for (; k + kUnroll <= length; k += kUnroll) {
      PLAIT_UNROLL
      for (int i = 0; i < kPrefetches; ++i, ahead += ahead_step) {
        Prefetch<Cache::kL2>(ahead);
      }
      PLAIT_UNROLL
      for (int step = 0; step < kUnroll; ++step, b += kStep) {
        Accumulate<Element>(sums, a, k + step, b, panel_stride);
      }
    }
    for (; k < length; ++k, b += kStep) {
      Accumulate<Element>(sums, a, k, b, panel_stride);
    }
  }
  StoreTile(sums, block.epilogue, block.c, strip.first_row, column, last);
}

/// The last panel, in a tile that is no wider than it.
template <class Element, int Rows, int Vectors = kTileVectors>
void MultiplyNarrowTile(const ProductBlock& block, const Strip& strip, int64_t column) {
  const int64_t last = block.c.columns - column - (Vectors - 1) * kWidth;
  if (last > 0) {
    MultiplyTile<Element, Rows, Vectors>(block, strip, column, SomeLanes{last});
  } else if constexpr (Vectors > 1) {
    MultiplyNarrowTile<Element, Rows, Vectors - 1>(block, strip, column);
  }
}

template <class Element, int Rows>
void MultiplyRows(const ProductBlock& block, const Strip& strip) {
  if constexpr (Rows > 1) {
    if (strip.rows < Rows) {
      return MultiplyRows<Element, Rows - 1>(block, strip);
    }
  }
  int64_t column = 0;
  if constexpr (Rows == 1) {
    for (; column + kLoneRowVectors * kWidth <= block.c.columns; column += kLoneRowVectors * kWidth) {
      MultiplyTile<Element, 1, kLoneRowVectors>(block, strip, column, AllLanes{});
    }
  }
  for (; column + kPanelWidth <= block.c.columns; column += kPanelWidth) {
    MultiplyTile<Element, Rows, kTileVectors>(block, strip, column, AllLanes{});
  }
  if (column < block.c.columns) {
    MultiplyNarrowTile<Element, Rows>(block, strip, column);
  }
}

/// Tiles of `Rows` rows from `row` on, while there are as many. Returns the row after them.
template <int Rows, int Vectors>
PLAIT_KERNEL int64_t MultiplyTallTiles(const ProductBlock& block, const float* a, int64_t a_stride,
                                       int64_t depth, int64_t row) {
  const SomeLanes last{block.c.columns - (Vectors - 1) * kWidth};
  const float* b = block.panels + block.first_depth * kPanelRow<Vectors>;
  for (; row + Rows <= block.c.rows; row += Rows) {
    const float* starts[Rows];
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      starts[r] = a + (row + r) * a_stride;
    }
    Vector sums[Rows][Vectors];
    FillTile(sums, 0);
    for (int64_t k = 0; k < depth; ++k) {
      Accumulate<Floats>(sums, starts, k, b + k * kPanelRow<Vectors>, 0);
    }
    StoreTile(sums, block.epilogue, block.c, row, 0, last);
    ActivateRows(block.epilogue.activation, block.c, row, Rows);
  }
  return row;
}

template <int Vectors>
void MultiplyTallBlock(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth) {
  int64_t row = MultiplyTallTiles<kTallRows, Vectors>(block, a, a_stride, depth, 0);
  row = MultiplyTallTiles<kTallRows / 3, Vectors>(block, a, a_stride, depth, row);
  MultiplyTallTiles<1, Vectors>(block, a, a_stride, depth, row);
}

}  // namespace

void MultiplyTall(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth) {
  if (block.c.columns <= kWidth) {
    MultiplyTallBlock<1>(block, a, a_stride, depth);
  } else {
    MultiplyTallBlock<kTileVectors / 2>(block, a, a_stride, depth);
  }
}

void MultiplyStrip(const ProductBlock& block, const Strip& strip) {
#if PLAIT_VECTOR_WIDTH == 16
  if (block.has_pairs) {
    return MultiplyRows<Pairs, kTileRows>(block, strip);
  }
#endif
  MultiplyRows<Floats, kTileRows>(block, strip);
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

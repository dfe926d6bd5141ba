/// Products with one column or very few, which have the lanes along the depth.
#include "backends/cpu/kernels/strip.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

constexpr int kRows = 4;

/// Adds the lanes that are `Distance` apart: those of `a` into the first of each pair, and of `b` into the
/// second.
template <int Distance>
PLAIT_INLINE Vector FoldTogether(Vector a, Vector b) {
  IntVector is_second{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) {
    is_second[lane] = lane & Distance;
  }
  return is_second != 0 ? b + SwapLanes<Distance>(b) : a + SwapLanes<Distance>(a);
}

/// Lane i has the sum of all the lanes of `sums[i]`.
PLAIT_INLINE Vector Totals(const Vector (&sums)[kRows]) {
  Vector totals = FoldTogether<2>(FoldTogether<1>(sums[0], sums[1]), FoldTogether<1>(sums[2], sums[3]));
  if constexpr (kWidth > 4) {
    totals += SwapLanes<4 % kWidth>(totals);
  }
  if constexpr (kWidth > 8) {
    totals += SwapLanes<8 % kWidth>(totals);
  }
  return totals;
}

PLAIT_INLINE float AddendAt(const Addend& addend, int64_t index) {
  return addend.data != nullptr ? addend.data[index * addend.stride] : 0;
}

/// A vector of depths from `k` on, in a run that starts at `start` among the weights.
template <int Columns, class Lanes>
PLAIT_INLINE void AddDepths(Vector (&sums)[kTileRows][Columns], const float* const (&a)[kTileRows], int64_t k,
                            const ThinWeights& weights, int64_t start, Lanes lanes) {
  Vector factors[Columns];
  PLAIT_UNROLL
  for (int column = 0; column < Columns; ++column) {
    factors[column] = lanes.Read(weights[column] + start + k);
  }
  PLAIT_UNROLL
  for (int row = 0; row < kTileRows; ++row) {
    const Vector x = lanes.Read(a[row] + k);
    PLAIT_UNROLL
    for (int column = 0; column < Columns; ++column) {
      sums[row][column] = AddProduct(sums[row][column], x, factors[column]);
    }
  }
}

template <int Columns>
PLAIT_KERNEL void MultiplyColumns(const ProductBlock& block, const Strip& strip, const ThinWeights& weights) {
  Vector sums[kTileRows][Columns];
  FillTile(sums, 0);
  const int64_t length = strip.run_length;
  for (int64_t run = 0; run < strip.runs; ++run) {
    const float* a[kTileRows];
    PLAIT_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      a[row] = strip.a[run][row < strip.rows ? row : 0];
    }
    const int64_t start = (strip.skipped_runs + run) * length;
    int64_t k = 0;
    for (; k + kWidth <= length; k += kWidth) {
      AddDepths(sums, a, k, weights, start, AllLanes{});
    }
    if (k < length) {
      AddDepths(sums, a, k, weights, start, SomeLanes{length - k});
    }
  }
  Vector results[kTileRows];
  PLAIT_UNROLL
  for (int row = 0; row < kTileRows; ++row) {
    results[row] =
        Totals({sums[row][0], sums[row][1 % Columns], sums[row][2 % Columns], sums[row][3 % Columns]});
  }
  for (int64_t row = 0; row < strip.rows; ++row) {
    Vector one[1][1] = {{results[row]}};
    StoreTile(one, block.epilogue, block.c, strip.first_row + row, 0, SomeLanes{block.c.columns});
  }
}

}  // namespace

void MultiplyThinStrip(const ProductBlock& block, const Strip& strip, const ThinWeights& weights) {
  if constexpr (kThinColumns > 1) {
    if (block.c.columns > 1) {
      return MultiplyColumns<kThinColumns>(block, strip, weights);
    }
  }
  MultiplyColumns<1>(block, strip, weights);
}

PLAIT_KERNEL void Dots(const DotProducts& given) {
  const DotProducts products = given;
  for (int64_t first = 0; first < products.count; first += kRows) {
    const int64_t count = Least(kRows, products.count - first);
    const float* rows[kRows];
    Vector sums[kRows];
    PLAIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows[row] = products.rows + (first + Least(row, count - 1)) * products.row_stride;
      sums[row] = Vector{};
    }
    ForEachVector(products.depth, [&](int64_t k, auto lanes) {
      const Vector factors = lanes.Read(products.vector + k);
      PLAIT_UNROLL
      for (int row = 0; row < kRows; ++row) {
        Prefetch<Cache::kL1>(reinterpret_cast<uintptr_t>(rows[row] + k) +
                             kRows * products.row_stride * sizeof(float));
        sums[row] = MulAdd(lanes.Read(rows[row] + k), factors, sums[row]);
      }
    });
    const Vector totals = Totals(sums);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t index = first + row;
      products.y[index] = totals[row] + AddendAt(products.bias, index) + AddendAt(products.residual, index);
    }
  }
  if (products.activation.op != UnaryOp::kIdentity) {
    Unary(products.activation, {products.y, 0, 1}, {products.y, 1, products.count, 0});
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

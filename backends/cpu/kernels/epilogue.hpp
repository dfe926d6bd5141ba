/// The end of a tile of sums: bias, residual and clipping in registers, and other activations in the L1
/// cache.
#pragma once

#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/math.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

/// Replaces each sum by `update(sum, row, column, lanes)`. Only the last vector of a row can be partial.
/// No lambda may capture the sums, or GCC keeps them in memory.
template <int Rows, int Vectors, class Lanes, class Update>
PLAIT_INLINE void UpdateTile(Vector (&sums)[Rows][Vectors], Lanes last, Update update) {
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < Vectors - 1; ++v) {
      sums[r][v] = update(sums[r][v], r, v * kWidth, AllLanes{});
    }
    sums[r][Vectors - 1] = update(sums[r][Vectors - 1], r, (Vectors - 1) * kWidth, last);
  }
}

template <int Rows, int Vectors>
PLAIT_INLINE void FillTile(Vector (&sums)[Rows][Vectors], float value) {
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Splat(value);
    }
  }
}

/// Finishes and stores the tile of `y` that starts at `row` and `column`.
template <int Rows, int Vectors, class Lanes>
PLAIT_INLINE void StoreTile(Vector (&sums)[Rows][Vectors], const Epilogue& epilogue, const Destination& y,
                            int64_t row, int64_t column, Lanes last) {
  if (epilogue.bias != nullptr) {
    const float* bias = epilogue.bias + column;
    UpdateTile(sums, last, [=](Vector sum, int, int c, auto lanes) { return sum + lanes.Read(bias + c); });
  }
  if (epilogue.residual.data != nullptr) {
    const int64_t stride = epilogue.residual.row_stride;
    const float* residual = epilogue.residual.data + row * stride + column * epilogue.residual.column_stride;
    if (epilogue.residual.column_stride == 0) {
      UpdateTile(sums, last, [=](Vector sum, int r, int, auto) { return sum + residual[r * stride]; });
    } else {
      UpdateTile(sums, last, [=](Vector sum, int r, int c, auto lanes) {
        return sum + lanes.Read(residual + r * stride + c);
      });
    }
  }
  if (epilogue.activation.op == UnaryOp::kClip) {
    const float low = epilogue.activation.alpha;
    const float high = epilogue.activation.beta;
    UpdateTile(sums, last, [=](Vector sum, int, int, auto) { return Clip(sum, low, high); });
  }
  const int64_t stride = y.row_stride;
  float* tile = y.data + row * stride + column;
  UpdateTile(sums, last, [=](Vector sum, int r, int c, auto lanes) {
    lanes.Write(tile + r * stride + c, sum);
    return sum;
  });
}

PLAIT_INLINE void ApplyToRows(const UnaryFunction& function, const Destination& y, int64_t row,
                              int64_t rows) {
  float* first = y.data + row * y.row_stride;
  const bool is_one_run = y.row_stride == y.columns;
  Unary(function, {first, y.row_stride, 1},
        {first, is_one_run ? 1 : rows, is_one_run ? rows * y.columns : y.columns, y.row_stride});
}

/// Applies an activation that StoreTile() leaves out to rows that were just stored.
PLAIT_INLINE void ActivateRows(const UnaryFunction& activation, const Destination& y, int64_t row,
                               int64_t rows) {
  if (activation.op != UnaryOp::kIdentity && activation.op != UnaryOp::kClip) {
    ApplyToRows(activation, y, row, rows);
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

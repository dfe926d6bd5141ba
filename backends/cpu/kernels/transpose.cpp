/// Transposes in squares of whole vectors, or where there is no room for those, of four by four.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/shuffle.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

using Quad = float __attribute__((vector_size(4 * sizeof(float))));

/// The side of a square whose cache lines, read and written, are used up before they are evicted.
constexpr int64_t kBlock = 16;

PLAIT_INLINE Quad LoadQuad(const float* from) {
  Quad quad;
  __builtin_memcpy(&quad, from, sizeof(quad));
  return quad;
}

PLAIT_INLINE void StoreQuad(float* to, Quad quad) {
  __builtin_memcpy(to, &quad, sizeof(quad));
}

/// Reads `Reads` quads and writes the first `Writes` quads of their transpose.
template <int Reads, int Writes>
PLAIT_INLINE void TransposeQuads(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  Quad in[4] = {};
  PLAIT_UNROLL
  for (int i = 0; i < Reads; ++i) {
    in[i] = LoadQuad(x + i * x_stride);
  }
  const Quad low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
  const Quad low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
  const Quad high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
  const Quad out[4] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                       __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                       __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                       __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  PLAIT_UNROLL
  for (int i = 0; i < Writes; ++i) {
    StoreQuad(y + i * y_stride, out[i]);
  }
}

/// The elements from `first_row` and `first_column` on, one at a time.
void TransposeRest(const float* x, int64_t x_stride, Destination y, int64_t first_row, int64_t first_column) {
  for (int64_t row = first_row; first_column < y.columns && row < y.rows; ++row) {
    for (int64_t column = first_column; column < y.columns; ++column) {
      __builtin_memcpy(y.data + row * y.row_stride + column, x + column * x_stride + row, sizeof(float));
    }
  }
}

// In the next two, the fourth lane of a quad belongs to the next pixel, so the last pixel is done apart.

/// Three planes into pixels. Each store's spare lane is overwritten by the next.
void Interleave3(const float* x, int64_t x_stride, Destination y) {
  int64_t pixel = 0;
  for (; pixel + 4 < y.rows; pixel += 4) {
    TransposeQuads<3, 4>(x + pixel, x_stride, y.data + 3 * pixel, 3);
  }
  TransposeRest(x, x_stride, y, pixel, 0);
}

void Deinterleave3(const float* x, Destination y) {
  int64_t pixel = 0;
  for (; pixel + 4 < y.columns; pixel += 4) {
    TransposeQuads<4, 3>(x + 3 * pixel, 3, y.data + pixel, y.row_stride);
  }
  TransposeRest(x, 3, y, 0, pixel);
}

void TransposeBlocks(const float* x, int64_t x_stride, Destination y) {
  const int64_t rows = y.rows / 4 * 4;
  const int64_t columns = y.columns / 4 * 4;
  for (int64_t first_row = 0; first_row < rows; first_row += kBlock) {
    const int64_t end_row = Least(rows, first_row + kBlock);
    for (int64_t column = 0; column < columns; column += 4) {
      for (int64_t row = first_row; row < end_row; row += 4) {
        TransposeQuads<4, 4>(x + column * x_stride + row, x_stride, y.data + row * y.row_stride + column,
                             y.row_stride);
      }
    }
  }
  TransposeRest(x, x_stride, {y.data, rows, y.columns, y.row_stride}, 0, columns);
  TransposeRest(x, x_stride, y, rows, 0);
}

/// With strides of a power of two, a cache line is evicted before a second visit. The last squares overlap
/// those before them.
PLAIT_KERNEL void TransposeSquares(const float* x, int64_t x_stride, Destination y) {
  for (int64_t down = 0; down < y.rows; down += kWidth) {
    for (int64_t across = 0; across < y.columns; across += kWidth) {
      const int64_t row = Least(down, y.rows - kWidth);
      const int64_t column = Least(across, y.columns - kWidth);
      BitVector square[kWidth];
      PLAIT_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        square[i] = LoadAs<BitVector>(x + (column + i) * x_stride + row);
      }
      TransposeSquare(square);
      PLAIT_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        Store(y.data + (row + i) * y.row_stride + column, FromBits(square[i]));
      }
    }
  }
}

}  // namespace

void Transpose(const float* x, int64_t x_stride, const Destination& y) {
  if (y.columns == 3 && y.row_stride == 3) {
    Interleave3(x, x_stride, y);
  } else if (y.rows == 3 && x_stride == 3) {
    Deinterleave3(x, y);
  } else if (kWidth > 4 && y.rows >= kWidth && y.columns >= kWidth) {
    TransposeSquares(x, x_stride, y);
  } else {
    TransposeBlocks(x, x_stride, y);
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

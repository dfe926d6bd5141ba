/// The kernels for quantised tensors, which each instruction set has beside those of table.hpp. Like that
/// file, this one may define no function.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/table.hpp"

namespace plait::cpu {

enum class IntegerType { kInt8, kUInt8, kInt16, kUInt16, kInt32 };

/// Elements to read, with any strides, of a type that is told apart.
struct AnyMatrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Between f32 and integers of one type, which the zero points have too. Each row of `y` is contiguous.
struct Conversion {
  IntegerType type;
  AnyMatrix x;
  AnyMatrix scale;
  AnyMatrix zero_point;
  void* y;
  int64_t y_stride;
  int64_t rows;
  int64_t columns;
};

/// Elements to read, of a type that is told apart. A stride of 0 repeats one.
struct AnyVector {
  const void* data;
  int64_t stride;
};

/// y = round(clip(x, low, high)) + zero_point, with ties to even and NaN as `low`. The bounds keep y within
/// its type, which is i8, u8 or i16.
struct Rounding {
  IntegerType type;
  int32_t zero_point;
  float low;
  float high;
};

enum class ResultKind { kSums, kReals, kQuantized };

/// What becomes of a block of sums. A real result is sum * (row scale * column scale) + bias + residual, with
/// each step rounded. A quantised one goes on from there.
struct ProductEnd {
  ResultKind kind;
  AnyVector row_scales;
  AnyVector column_scales;
  const float* bias;  ///< It may be null, as may the residual.
  Matrix residual;
  Rounding rounding;
  void* y;
  int64_t y_stride;
};

/// Packed depths are a multiple of this, which is what one lane of the widest instruction takes.
inline constexpr int64_t kDepthGrain = 4;
/// Packed weights are signed, so unsigned ones and their zero points are moved down by this.
inline constexpr int32_t kUnsignedShift = 128;

/// sum[row, column] = the sum over k of (a[row, k] - its zero point) * (b[k, column] - its zero point). That
/// of bytes wraps in 32 bits.
///
/// B is packed in panels of Kernels::panel_width columns, the last only as wide as its columns rounded up to
/// whole vectors. A panel starts with the sum of each column, as i32. Its rows follow in groups of
/// two or four, with each column's elements side by side. All padding is zeros.
struct IntegerBlock {
  IntegerType a_type;  ///< i8, u8 or i16.
  const void* a;
  int64_t a_stride;
  AnyVector a_zero_points;
  IntegerType b_type;
  const int8_t* panels;
  AnyVector b_zero_points;  ///< Null if they are all 0 once they are signed.
  int64_t rows;
  int64_t depth;
  int64_t columns;
  ProductEnd end;
  void* scratch;  ///< IntegerKernels::row_bytes() for each row.
};

/// What a table of taps has more than one entry for each pixel, since it is written in vectors.
inline constexpr int64_t kTapSlack = 8;

/// Consecutive output pixels of a window that keeps channels apart. They are counted through the whole batch.
struct IntegerWindows {
  IntegerType type;  ///< i8, u8 or i16.
  const void* x;
  const void* padding;      ///< The pixel that taps outside of x read.
  const SlidingAxis* axes;  ///< Depth, height and width.
  int64_t first_pixel;
  int64_t pixels;
  int64_t channels;
  void* scratch;  ///< For each tap, `pixels` + kTapSlack addresses.
};

struct DepthwiseWeights {
  IntegerType type;
  const int8_t* weights;  ///< Signed, as [taps, channels].
  AnyVector zero_points;
  int32_t x_zero_point;
  void* scratch;  ///< A vector for each tap.
};

/// y = rounding((mean of x - x_zero_point) * scale).
struct Rescaling {
  int32_t x_zero_point;
  float scale;
  Rounding rounding;
};

/// Some neighbouring positions of a linear Resize, from the weighted sum of several lines.
struct IntegerBlend {
  const void* const* lines;
  const float* weights;
  int64_t line_count;
  const LinearTap* taps;
  int64_t tap_count;
  int64_t chunk;  ///< The elements at each position.
};

struct PairOperand {
  AnyMatrix x;
  int32_t zero_point;
  float scale;
};

/// y = rounding((a - its zero point) * its scale, plus or times the same of b). All three have one type.
struct IntegerPair {
  bool multiplies;
  PairOperand a;
  PairOperand b;
  Rounding rounding;
  void* y;
  int64_t y_stride;
  int64_t rows;
  int64_t columns;
};

/// Each gives the same integers on every instruction set.
struct IntegerKernels {
  void (*quantize)(const Conversion& conversion);
  void (*dequantize)(const Conversion& conversion);
  void (*pair)(const IntegerPair& pair);
  /// y[i] = table[x[i]]. `y` may be `x`.
  void (*look_up)(const uint8_t* x, const uint8_t* table, int64_t count, uint8_t* y);

  void (*pack)(IntegerType type, const AnyMatrix& b, int64_t depth, int64_t columns, int8_t* panels);
  int64_t (*row_bytes)(IntegerType type, int64_t depth);
  void (*multiply)(const IntegerBlock& block);

  /// The sums wrap in 32 bits.
  void (*depthwise)(const IntegerWindows& windows, const DepthwiseWeights& weights, const ProductEnd& end);
  void (*max_pool)(const IntegerWindows& windows, void* y);
  /// One divisor for each pixel.
  void (*average_pool)(const IntegerWindows& windows, const double* divisors, const Rescaling& rescaling,
                       void* y);
  /// Down the first `columns` columns of a matrix with `stride` of them.
  void (*mean)(const void* x, int64_t rows, int64_t stride, int64_t columns, const Rescaling& rescaling,
               void* y);
  void (*blend)(const IntegerBlend& blend, const Rescaling& rescaling, void* y);
};

// With an instruction for products of bytes, a table gets other integer kernels.
namespace portable {
extern const Kernels kVnniKernels;
}
namespace avx2 {
extern const Kernels kVnniKernels;
}
namespace avx512 {
extern const Kernels kVnniKernels;
}

}  // namespace plait::cpu

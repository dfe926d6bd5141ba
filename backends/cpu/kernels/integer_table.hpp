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

/// The most rows in a strip.
inline constexpr int64_t kIntegerStripRows = 6;

/// c[row, column] = the sum over k of a[row, k] * (b[k, column] - zero_points[column]), modulo 2^32.
///
/// B is packed in panels of Kernels::panel_width columns. A panel holds its rows in pairs: for each column,
/// the element of one row and then that of the next. It is padded with zeros to whole pairs and its full
/// width.
struct IntegerStrip {
  const int16_t* a;
  int64_t a_stride;  ///< Even. What follows a row of odd length is zero.
  int64_t pairs;
  const int8_t* panels;
  const int32_t* zero_points;  ///< For whole panels. Null if all are zero.
  int32_t* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;
};

struct IntegerKernels {
  void (*quantize)(const Conversion& conversion);
  void (*dequantize)(const Conversion& conversion);
  /// y[i] = x[i] - zero_point, for bytes.
  void (*widen)(const void* x, bool is_signed, int32_t zero_point, int64_t count, int16_t* y);
  void (*multiply)(const IntegerStrip& strip);
  /// y[i] = max(y[i], x[i]), for bytes.
  void (*raise)(const void* x, bool is_signed, int64_t count, void* y);
};

}  // namespace plait::cpu

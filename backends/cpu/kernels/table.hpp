/// All that the workloads know of the kernels: plain structs, and one table of functions for each instruction
/// set. Sizes and strides count elements.
///
/// Both sides include this, so it must define no function: the linker keeps one copy of an inline function,
/// and might hand the one compiled for AVX-512 to baseline code.
#pragma once

#include <cstdint>

namespace plait::cpu {

enum class UnaryOp {
  kIdentity,
  kAbs,
  kNeg,
  kSquare,
  kCube,
  kExp,
  kLog,
  kSqrt,
  kErf,
  kSin,
  kCos,
  kAtan,
  kFloor,
  kCeil,
  kClip,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kHardSigmoid,
  kHardSwish,
  kSwish,
  kGelu,
  kGeluTanh,
};

enum class BinaryOp { kAdd, kSub, kMul, kDiv, kMin, kMax, kPow };

struct UnaryFunction {
  UnaryOp op;
  float alpha;
  float beta;
};

/// Elements to read, with any strides.
struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Elements to write. Each row is contiguous.
struct Destination {
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
};

/// y = activation(product + bias + residual). The bias and the residual may be null. The residual's column
/// stride is 0 or 1, and it may be the destination.
struct Epilogue {
  const float* bias;
  Matrix residual;
  UnaryFunction activation;
};

/// One block of a matrix product: some columns of B, over part of its depth.
///
/// B is packed in panels of Kernels::panel_width columns, each row-major. The last panel is only as wide as
/// its columns, rounded up to whole vectors with zeros.
struct ProductBlock {
  const float* panels;  ///< The panel that has the block's first column.
  int64_t panel_depth;  ///< The rows in each panel.
  int64_t first_depth;  ///< The first of them that the block uses.
  int64_t next_block;   ///< How far on the weights that will be needed next lie, or 0 if they are in cache.
  Destination c;
  Epilogue epilogue;
  bool has_pairs;  ///< Set by the kernels of Kernels::pairs.
  /// The whole product has enough rows to pay for turning the weights, which changes the order of its sums.
  bool has_many_rows;
};

/// One for each result, or with a stride of 0 one for all. It may be null.
struct Addend {
  const float* data;
  int64_t stride;
};

/// y[i] = activation(row i . vector + bias[i] + residual[i]). The residual may be `y`.
struct DotProducts {
  const float* rows;
  int64_t row_stride;
  const float* vector;
  int64_t depth;
  int64_t count;
  Addend bias;
  Addend residual;
  UnaryFunction activation;
  float* y;
};

/// Tap k of output position o reads input position o * stride - pad + k * dilation.
struct SlidingAxis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
};

/// The greatest depth of a block.
inline constexpr int64_t kMaxBlockDepth = 768;
/// That of a block of very few columns, whose weights are turned on the stack.
inline constexpr int64_t kMaxThinDepth = 384;
/// The most runs in one block of a convolution.
inline constexpr int64_t kMaxRuns = 32;
/// The greatest depth of a block whose runs can lie partly in the padding.
inline constexpr int64_t kMaxRaggedDepth = 256;

/// The left operand of a convolution, which is never built: the row of an output pixel is a series of runs of
/// contiguous input, one for each tap.
struct Patches {
  const float* input;
  SlidingAxis depth;
  SlidingAxis height;
  SlidingAxis line;  ///< Width and channels as one axis, measured in elements.
  int64_t first_pixel;
  int64_t first_run;
  int64_t runs;
  int64_t run_length;
};

enum class WindowOp { kDepthwise, kMax, kAverage };

/// One line of the output of a window that keeps channels apart. Taps in the padding of the depth and height
/// axes are left out already.
struct WindowLine {
  WindowOp op;
  const float* input;  ///< The start of the first input line that is read.
  int64_t planes;
  int64_t plane_stride;
  int64_t lines;
  int64_t line_stride;
  SlidingAxis width;
  Destination y;  ///< Pixels by channels.

  // For kDepthwise. The weights are [depth, height, width, channels], from the first line that is read.
  const float* weights;
  int64_t weight_plane_stride;
  Epilogue epilogue;
  /// Over 1, channels are mixed in groups of this power of two, which is below the vector's width.
  /// There is then a set of weights for each of as many *rounds*.
  /// In round r, input channel c goes to output c ^ r ^ (r / 2).
  int64_t group;
  int64_t weight_round_stride;

  // For kAverage: the divisor is `counted_lines` times the taps within [counted_begin, counted_end).
  int64_t counted_lines;
  int64_t counted_begin;
  int64_t counted_end;
};

inline constexpr int64_t kMostPlanarChannels = 4;
inline constexpr int64_t kMostPlanarTaps = 5;  ///< Along each axis.
inline constexpr int64_t kMostPlanarOutputs = 32;

/// One line of a convolution's output, from an input whose pixels are contiguous along the width, with a
/// stride of 1 or 2 and no dilation there. Lines in the padding are left out already.
struct PlanarLine {
  const float* input;  ///< The start of the first line that is read.
  int64_t lines;
  int64_t line_stride;
  int64_t next;  ///< How far on the next line of the output reads, to prefetch by.
  int64_t channels;
  int64_t channel_stride;
  SlidingAxis width;
  const float* weights;  ///< One panel, from that line's taps on.
  Epilogue epilogue;     ///< With no residual.
  Destination y;         ///< Pixels by channels, with no gaps.
};

enum class ReduceOp { kSum, kProduct, kMax, kMin };

/// y[i] = (op over j of x[i, j]) / divisor, for a matrix x of which one stride is 1.
struct Reduction {
  ReduceOp op;
  Matrix x;
  int64_t results;
  int64_t length;
  float* y;
  bool accumulate;  ///< Whether what y holds takes part too.
  float divisor;
};

/// Stands for the elements (1 - fraction) * x[low + i] + fraction * x[high + i].
struct LinearTap {
  int64_t low;
  int64_t high;
  float fraction;
};

enum class HalfType { kFloat16, kBFloat16 };

/// A complex number of magnitude 1, or a factor like it.
struct Root {
  float real;
  float imaginary;
};

/// One pass of Stockham's transform: x is [radix, groups, run], and y is [groups, radix, run]. Along the
/// radix, y is the transform of x, with result k of each group turned by root `group * k` of `radix *
/// groups`.
struct FourierPass {
  const float* x;
  float* y;
  int64_t imaginary;  ///< How far after its real part a number's imaginary part lies.
  int64_t radix;      ///< 2, 3, 4, 5 or 7.
  int64_t groups;
  int64_t run;
  const Root* roots;  ///< Root k is `roots[k * root_step]`.
  int64_t root_step;
};

struct AttentionTile;
struct IntegerKernels;
struct PrunedKernels;
struct SparseKernels;
struct WeightOnlyKernels;
struct WinogradKernels;

struct Kernels {
  const char* isa;
  int64_t vector_width;
  int64_t panel_width;

  void (*pack)(const Matrix& b, int64_t depth, int64_t columns, float* panels);
  void (*multiply)(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth);
  void (*dots)(const DotProducts& products);
  void (*convolve)(const ProductBlock& block, const Patches& patches);
  /// Null with fewer than 16 lanes, which strips fill well enough.
  void (*convolve_planar)(const PlanarLine& line);
  void (*slide)(const WindowLine& line);

  // In these, an operand may be the destination.
  void (*unary)(const UnaryFunction& function, const Matrix& x, const Destination& y);
  void (*binary)(BinaryOp op, const Matrix& a, const Matrix& b, const Destination& y);
  /// Along each row, or down each column. `x` is laid out like `y`.
  void (*softmax_rows)(const float* x, const Destination& y);
  void (*softmax_columns)(const float* x, const Destination& y);
  /// `scale` and `bias` may be null.
  void (*layer_norm)(const float* x, const float* scale, const float* bias, float epsilon,
                     const Destination& y);

  void (*reduce)(const Reduction& reduction);
  /// The position of each row's first NaN, or else of its first maximum. `columns` must fit an int32_t.
  void (*arg_max)(const Matrix& x, int64_t rows, int64_t columns, int64_t* positions);
  /// Updates `c` and writes `h` from one row of gates, before their activations.
  void (*lstm_cell)(const float* gates, int64_t hidden, float* c, float* h);
  /// Updates `h` from one row of gates, before their activations, and the new gate's product with `h`, to
  /// which the reset applies.
  void (*gru_cell)(const float* gates, const float* past, int64_t hidden, float* h);
  /// One tap for each row of `y`. With `accumulate`, adds to what `y` holds.
  void (*interpolate)(const float* x, const LinearTap* taps, float weight, bool accumulate,
                      const Destination& y);
  /// y[row, column] = x[column * x_stride + row]. Only moves bits, so it serves any type of this width.
  void (*transpose)(const float* x, int64_t x_stride, const Destination& y);
  void (*widen)(HalfType type, const uint16_t* x, float* y, int64_t count);
  void (*narrow)(HalfType type, const float* x, uint16_t* y, int64_t count);
  void (*fourier)(const FourierPass& pass);
  void (*attend)(const AttentionTile& tile);

  const IntegerKernels* integer;
  const WeightOnlyKernels* weight_only;
  const SparseKernels* sparse;
  const PrunedKernels* pruned;
  const PrunedKernels* pruned_integer;
  const WinogradKernels* winograd;  ///< Null in the table of pairs.
  /// Null if the processor cannot multiply bf16. For its `multiply` and `convolve`, each element of A and of
  /// B is two of those.
  const Kernels* pairs;
};

namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
// Each of these has VNNI too.
extern const Kernels kBf16Kernels;
extern const Kernels kVbmiKernels;
extern const Kernels kVbmiBf16Kernels;
}  // namespace avx512

}  // namespace plait::cpu

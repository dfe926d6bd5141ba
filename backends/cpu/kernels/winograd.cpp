/// Winograd's F(4, 3) and F(2, 5), along one axis or two. A line of weights is a polynomial, which is
/// evaluated at 0, ±p, ±q and infinity.
#include "backends/cpu/kernels/epilogue.hpp"
#include "backends/cpu/kernels/winograd_table.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

// Points on both sides of 1 round less than the usual 1 and 2, and these have short binary fractions.
constexpr float kP = 0.625F;
constexpr float kQ = 1.5F;
constexpr float kP2 = kP * kP;
constexpr float kQ2 = kQ * kQ;

constexpr int kIn = kWinogradInputs;
template <int Taps>
constexpr int kPointsOf = Taps > 1 ? kIn : 1;
constexpr int kGroupWidth = kWinogradVectors * kWidth;

/// A rounding error follows the largest input of its tile. Beyond this, that is likely to be a mask or a mark
/// for missing data, beside values that matter.
constexpr float kLargestPoint = 0x1p12F;

/// What the padding reads.
constexpr float kZeros[kMaxWinogradSlice] = {};

PLAIT_INLINE Vector Plus(Vector sum, float factor, Vector x) {
  return MulAdd(Splat(factor), x, sum);
}

PLAIT_INLINE void TransformInputs(Vector (&x)[kIn]) {
  const Vector even_p = Plus(x[4], -kQ2, x[2]);
  const Vector odd_p = Plus(x[3], -kQ2, x[1]);
  const Vector even_q = Plus(x[4], -kP2, x[2]);
  const Vector odd_q = Plus(x[3], -kP2, x[1]);
  x[0] = Plus(Plus(x[4], -(kP2 + kQ2), x[2]), kP2 * kQ2, x[0]);
  x[5] = Plus(Plus(x[5], -(kP2 + kQ2), x[3]), kP2 * kQ2, x[1]);
  x[1] = Plus(even_p, kP, odd_p);
  x[2] = Plus(even_p, -kP, odd_p);
  x[3] = Plus(even_q, kQ, odd_q);
  x[4] = Plus(even_q, -kQ, odd_q);
}

PLAIT_INLINE void TransformInputs(Vector (&/*x*/)[1]) {}

template <int Taps>
PLAIT_INLINE Vector Evaluate(int point, const Vector (&weights)[Taps]) {
  constexpr float kPlaces[] = {0, kP, -kP, kQ, -kQ};
  if (Taps == 1 || point == 0 || point == kIn - 1) {
    return weights[point == 0 ? 0 : Taps - 1];
  }
  // Opposite points share these two.
  const float place = kPlaces[point];
  Vector even = weights[Taps - 1];
  Vector odd = weights[Taps > 1 ? Taps - 2 : 0];
  PLAIT_UNROLL
  for (int tap = Taps - 3; tap >= 0; --tap) {
    Vector& half = tap % 2 == 0 ? even : odd;
    half = Plus(weights[tap], place * place, half);
  }
  return Plus(even, place, odd);
}

/// Leaves the results in the first places. The divisors of the interpolation are applied here, and not to the
/// weights, which are transformed more often.
template <int Taps>
PLAIT_INLINE void TransformSums(Vector (&x)[kPointsOf<Taps>]) {
  if constexpr (Taps > 1) {
    constexpr float kAtP = 1 / (2 * kP2 * (kP2 - kQ2));
    constexpr float kAtQ = 1 / (2 * kQ2 * (kQ2 - kP2));
    const Vector even_p = x[1] + x[2];
    const Vector odd_p = x[1] - x[2];
    const Vector even_q = x[3] + x[4];
    const Vector odd_q = x[3] - x[4];
    x[0] = Plus(Plus(x[0] * (1 / (kP2 * kQ2)), kAtP, even_p), kAtQ, even_q);
    if constexpr (Taps == 5) {
      x[1] = Plus(Plus(x[5], kAtP * kP, odd_p), kAtQ * kQ, odd_q);
    } else {
      x[1] = Plus(odd_p * (kAtP * kP), kAtQ * kQ, odd_q);
      x[2] = Plus(even_p * (kAtP * kP2), kAtQ * kQ2, even_q);
      x[3] = Plus(Plus(x[5], kAtP * kP2 * kP, odd_p), kAtQ * kQ2 * kQ, odd_q);
    }
  }
}

template <int Size>
PLAIT_INLINE void ReadLine(const Vector (&columns)[kIn][Size], int line, Vector (&to)[kIn]) {
  PLAIT_UNROLL
  for (int j = 0; j < kIn; ++j) {
    to[j] = columns[j][line];
  }
}

/// The first result of a tile.
struct Corner {
  int64_t image;
  int64_t line;
  int64_t pixel;

  static Corner First(const WinogradBlock& block) {
    const int64_t across = (block.width.output + block.tile_width - 1) / block.tile_width;
    const int64_t down = (block.height.output + block.tile_height - 1) / block.tile_height;
    const int64_t tile = block.first_tile;
    return {tile / across / down, tile / across % down * block.tile_height, tile % across * block.tile_width};
  }

  void Advance(const WinogradBlock& block) {
    pixel = pixel + block.tile_width < block.width.output ? pixel + block.tile_width : 0;
    if (pixel == 0) {
      line = line + block.tile_height < block.height.output ? line + block.tile_height : 0;
      image += line == 0 ? 1 : 0;
    }
  }

  int64_t Row(const WinogradBlock& block) const {
    return (image * block.height.output + line) * block.width.output + pixel;
  }
  int64_t Lines(const WinogradBlock& block) const {
    return Least(block.tile_height, block.height.output - line);
  }
  int64_t Pixels(const WinogradBlock& block) const {
    return Least(block.tile_width, block.width.output - pixel);
  }
};

template <int Lines>
PLAIT_INLINE void LocatePixels(const WinogradBlock& block, const Corner& corner, int64_t channel,
                               const float* (&pixels)[Lines][kIn]) {
  const int64_t left = corner.pixel - block.width.pad;
  for (int i = 0; i < Lines; ++i) {
    const int64_t line = corner.line - block.height.pad + i;
    const int64_t end = line >= 0 && line < block.height.input ? block.width.input : 0;
    const int64_t first =
        ((corner.image * block.height.input + line) * block.width.input + left) * block.channels + channel;
    PLAIT_UNROLL
    for (int j = 0; j < kIn; ++j) {
      const bool is_inside = static_cast<uint64_t>(left + j) < static_cast<uint64_t>(end);
      pixels[i][j] = is_inside ? block.input + (first + j * block.channels) : kZeros;
    }
  }
}

/// Returns the sum of the squares of some points, in which every input has a part.
template <int Lines, class Lanes>
PLAIT_INLINE Vector TransformTile(const float* const (&pixels)[Lines][kIn], int64_t channel, Lanes lanes,
                                  float* to, int64_t stride) {
  Vector columns[kIn][Lines];
  PLAIT_UNROLL
  for (int j = 0; j < kIn; ++j) {
    PLAIT_UNROLL
    for (int i = 0; i < Lines; ++i) {
      columns[j][i] = lanes.Read(pixels[i][j] + channel);
    }
    TransformInputs(columns[j]);
  }
  Vector witness{};
  PLAIT_UNROLL
  for (int i = 0; i < Lines; ++i) {
    Vector line[kIn];
    ReadLine(columns, i, line);
    TransformInputs(line);
    PLAIT_UNROLL
    for (int j = 0; j < kIn; ++j, to += stride) {
      Store(to, line[j]);
    }
    if (i <= 1 || i == kIn - 1) {
      witness =
          MulAdd(line[0], line[0], MulAdd(line[1], line[1], MulAdd(line[kIn - 1], line[kIn - 1], witness)));
    }
  }
  return witness;
}

template <int Lines>
PLAIT_KERNEL bool TransformTiles(const WinogradBlock block) {
  Vector witness{};
  float* to = block.inputs;
  for (int64_t first = 0; first < block.channels;
       first += block.slice, to += Lines * block.input_stride * kIn) {
    Corner corner = Corner::First(block);
    for (int64_t tile = 0; tile < block.tiles; ++tile, corner.Advance(block)) {
      const float* pixels[Lines][kIn];
      LocatePixels(block, corner, first, pixels);
      float* row = to + tile * block.slice;
      ForEachVector(Least(block.slice, block.channels - first), [&](int64_t channel, auto lanes) {
        witness =
            Maximum::Apply(witness, TransformTile(pixels, channel, lanes, row + channel, block.input_stride));
      });
    }
  }
  return FoldLanes<Maximum>(witness) <= kLargestPoint * kLargestPoint;
}

bool Transform(const WinogradBlock& block) {
  return block.height.kernel > 1 ? TransformTiles<kIn>(block) : TransformTiles<1>(block);
}

/// One slice of the weights of a few vectors of output channels, as they lie in their panel.
struct Weights {
  const float* data;
  int64_t channels;
  int64_t channel_stride;
  int64_t tap_stride;
  int64_t next;  ///< How far on the slice after it lies.
};

/// Transforms one vector of a window along its height. With `fetches`, the line also asks for its share of
/// the next slice.
template <int Height, int Width, int Line>
PLAIT_INLINE void ReadWeights(const Weights& weights, const float* from, bool fetches,
                              Vector (&line)[Width]) {
  PLAIT_UNROLL
  for (int j = 0; j < Width; ++j) {
    Vector column[Height];
    PLAIT_UNROLL
    for (int i = 0; i < Height; ++i) {
      const float* tap = from + (i * Width + j) * weights.tap_stride;
      column[i] = Load(tap);
      if ((i * Width + j) % kPointsOf<Height> == Line && fetches) {
        Prefetch<Cache::kL2>(reinterpret_cast<uintptr_t>(tap) + weights.next * sizeof(float));
      }
    }
    line[j] = Evaluate(Line, column);
  }
}

/// Makes one line of the points, whose products follow while they are in the L1 cache.
template <int Height, int Width, int Line, int Vectors>
PLAIT_KERNEL void TransformWeights(Weights weights, float* to, int64_t stride) {
  for (int64_t channel = 0; channel < weights.channels; ++channel) {
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v, to += kWidth) {
      Vector line[Width];
      ReadWeights<Height, Width, Line>(weights, weights.data + channel * weights.channel_stride + v * kWidth,
                                       v * sizeof(Vector) % kCacheLine == 0, line);
      PLAIT_UNROLL
      for (int point = 0; point < kIn; ++point) {
        Store(to + point * stride, Evaluate(point, line));
      }
    }
  }
}

/// The product at one point.
struct PointProduct {
  const float* inputs;
  int64_t input_stride;
  const float* weights;
  int64_t depth;
  float* sums;
  bool is_first;
};

template <int Rows, int Vectors>
PLAIT_INLINE void MultiplyRows(const PointProduct& product, int64_t row) {
  float* to = product.sums + row * kGroupWidth;
  const float* inputs[Rows];
  Vector sums[Rows][Vectors];
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    inputs[r] = product.inputs + (row + r) * product.input_stride;
  }
  FillTile(sums, 0);
  const float* weights = product.weights;
#pragma GCC unroll 4
  for (int64_t k = 0; k < product.depth; ++k, weights += Vectors * kWidth) {
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vector value = Splat(inputs[r][k]);
      PLAIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = AddProduct(sums[r][v], value, Load(weights + v * kWidth));
      }
    }
  }
  if (!product.is_first) {
    UpdateTile(sums, AllLanes{},
               [=](Vector sum, int r, int c, auto) { return sum + Load(to + r * kGroupWidth + c); });
  }
  UpdateTile(sums, AllLanes{}, [=](Vector sum, int r, int c, auto) {
    Store(to + r * kGroupWidth + c, sum);
    return sum;
  });
}

/// In strips of nearly equal height.
template <int Vectors, int Rows = kTileRows>
PLAIT_INLINE void MultiplyStrips(const PointProduct& product, int64_t row, int64_t rows, int64_t strips) {
  for (; rows - row > strips * (Rows - 1) && row < rows; row += Rows, --strips) {
    MultiplyRows<Rows, Vectors>(product, row);
  }
  if constexpr (Rows > 1) {
    if (row < rows) {
      MultiplyStrips<Vectors, Rows - 1>(product, row, rows, strips);
    }
  }
}

/// The products of one line of points.
template <int Vectors>
PLAIT_KERNEL void MultiplyLine(const WinogradBlock& block, PointProduct product) {
  for (int point = 0; point < kIn; ++point) {
    MultiplyStrips<Vectors>(product, 0, block.tiles, (block.tiles + kTileRows - 1) / kTileRows);
    product.inputs += block.input_stride;
    product.weights += block.weight_stride;
    product.sums += block.sum_stride;
  }
}

constexpr int kFewTiles = 4;

/// As on a map of 7 x 7. Storing the transformed weights would then take longer than their products, but the
/// sums of a whole line of points fit the registers, if there are 32.
PLAIT_INLINE bool HasFewTiles(const WinogradBlock& block) {
  return kIn * kFewTiles <= kTileRows * kTileVectors && block.tiles == kFewTiles &&
         block.slice == kMaxWinogradSlice;
}

/// TransformWeights() and MultiplyLine() in one, for a window of 3 x 3 and one vector of output channels.
template <int Line>
PLAIT_KERNEL void MultiplyFewTiles(const WinogradBlock& block, Weights weights, PointProduct product) {
  const int64_t input_stride = block.input_stride;
  const int64_t sum_stride = block.sum_stride;
  Vector sums[kIn][kFewTiles];
  FillTile(sums, 0);
  for (int64_t channel = 0; channel < weights.channels; ++channel) {
    Vector line[3];
    ReadWeights<3, 3, Line>(weights, weights.data + channel * weights.channel_stride, true, line);
    const float* inputs = product.inputs + channel;
    PLAIT_UNROLL
    for (int point = 0; point < kIn; ++point, inputs += input_stride) {
      // Or GCC keeps an address for each point, on the stack.
      asm("" : "+r"(inputs));
      const Vector weight = Evaluate(point, line);
      PLAIT_UNROLL
      for (int tile = 0; tile < kFewTiles; ++tile) {
        sums[point][tile] = MulAdd(Splat(inputs[tile * kMaxWinogradSlice]), weight, sums[point][tile]);
      }
    }
  }
  UpdateTile(sums, AllLanes{}, [=](Vector sum, int point, int c, auto) {
    float* to = product.sums + point * sum_stride + c * kWinogradVectors;
    Store(to, product.is_first ? sum : sum + Load(to));
    return sum;
  });
}

template <int Line = 0>
PLAIT_INLINE void SumSliceOfFewTiles(const WinogradBlock& block, const Weights& weights,
                                     PointProduct product) {
  MultiplyFewTiles<Line>(block, weights, product);
  if constexpr (Line + 1 < kIn) {
    product.inputs += block.input_stride * kIn;
    product.sums += block.sum_stride * kIn;
    SumSliceOfFewTiles<Line + 1>(block, weights, product);
  }
}

/// The points of one slice, from line `Line` on.
template <int Height, int Width, int Vectors, int Line = 0>
PLAIT_INLINE void SumSlice(const WinogradBlock& block, const Weights& weights, const float* inputs,
                           bool is_first) {
  TransformWeights<Height, Width, Line, Vectors>(weights, block.weights, block.weight_stride);
  MultiplyLine<Vectors>(block, {inputs + Line * block.input_stride * kIn, block.slice, block.weights,
                                weights.channels, block.sums + Line * block.sum_stride * kIn, is_first});
  if constexpr (Line + 1 < kPointsOf<Height>) {
    SumSlice<Height, Width, Vectors, Line + 1>(block, weights, inputs, is_first);
  }
}

/// `next_group` is how far on the weights of the next one lie.
template <int Height, int Width, int Vectors>
void SumGroup(const WinogradBlock& block, Weights weights, int64_t next_group) {
  const float* inputs = block.inputs;
  for (int64_t first = 0; first < block.channels; first += block.slice) {
    weights.channels = Least(block.slice, block.channels - first);
    const int64_t size = weights.channels * weights.channel_stride;
    weights.next = first + block.slice < block.channels ? size : next_group - first * weights.channel_stride;
    if (Height == 3 && HasFewTiles(block)) {
      for (int v = 0; v < Vectors; ++v) {
        Weights some = weights;
        some.data += v * kWidth;
        SumSliceOfFewTiles(block, some,
                           {.inputs = inputs, .sums = block.sums + v * kWidth, .is_first = first == 0});
      }
    } else {
      SumSlice<Height, Width, Vectors>(block, weights, inputs, first == 0);
    }
    weights.data += size;
    inputs += kPointsOf<Height> * block.input_stride * kIn;
  }
}

template <int Height, int Width, class Lanes>
PLAIT_INLINE void StoreResults(const WinogradBlock& block, const ProductBlock& product, const Corner& corner,
                               const float* sums, int64_t column, Lanes lanes) {
  constexpr int kPixels = kIn - Width + 1;
  Vector columns[kIn][kPointsOf<Height>];
  PLAIT_UNROLL
  for (int j = 0; j < kIn; ++j) {
    PLAIT_UNROLL
    for (int i = 0; i < kPointsOf<Height>; ++i) {
      columns[j][i] = Load(sums + (i * kIn + j) * block.sum_stride);
    }
    TransformSums<Height>(columns[j]);
  }
  const int64_t pixels = corner.Pixels(block);
  int64_t row = corner.Row(block);
  for (int i = 0; i < Least(kPointsOf<Height>, corner.Lines(block)); ++i, row += block.width.output) {
    Vector line[kIn];
    ReadLine(columns, i, line);
    TransformSums<Width>(line);
    if (pixels == kPixels) {
      Vector results[kPixels][1];
      __builtin_memcpy(results, line, sizeof(results));
      StoreTile(results, product.epilogue, product.c, row, column, lanes);
      continue;
    }
    PLAIT_UNROLL
    for (int j = 0; j < kPixels - 1; ++j) {
      if (Vector result[1][1] = {{line[j]}}; j < pixels) {
        StoreTile(result, product.epilogue, product.c, row + j, column, lanes);
      }
    }
  }
}

template <int Height, int Width>
PLAIT_KERNEL void StoreGroup(WinogradBlock block, ProductBlock product, int64_t column, int64_t columns) {
  Corner corner = Corner::First(block);
  for (int64_t tile = 0; tile < block.tiles; ++tile, corner.Advance(block)) {
    ForEachVector(columns, [&](int64_t at, auto lanes) {
      StoreResults<Height, Width>(block, product, corner, block.sums + tile * kGroupWidth + at, column + at,
                                  lanes);
    });
  }
}

template <int Height, int Width>
void ConvolveGroups(const WinogradBlock& block, const ProductBlock& product) {
  const auto offset_of = [&](int64_t column) {
    return column / kPanelWidth * kPanelWidth * product.panel_depth + column % kPanelWidth;
  };
  for (int64_t column = 0; column < product.c.columns; column += kGroupWidth) {
    const int64_t rest = product.c.columns - column / kPanelWidth * kPanelWidth;
    const int64_t width = Least(kPanelWidth, (rest + kWidth - 1) / kWidth * kWidth);
    const int64_t columns = Least(kGroupWidth, product.c.columns - column);
    const Weights weights{.data = product.panels + offset_of(column),
                          .channel_stride = width,
                          .tap_stride = block.channels * width};
    (columns > kWidth
         ? SumGroup<Height, Width, kWinogradVectors>
         : SumGroup<Height, Width, 1>)(block, weights, offset_of(column + kGroupWidth) - offset_of(column));
    StoreGroup<Height, Width>(block, product, column, columns);
  }
}

void ConvolveTiles(const WinogradBlock& block, const ProductBlock& product) {
  if (block.height.kernel == 1) {
    (block.width.kernel == 3 ? ConvolveGroups<1, 3> : ConvolveGroups<1, 5>)(block, product);
  } else {
    (block.width.kernel == 3 ? ConvolveGroups<3, 3> : ConvolveGroups<5, 5>)(block, product);
  }
  Corner corner = Corner::First(block);
  for (int64_t tile = 0; tile < block.tiles; ++tile, corner.Advance(block)) {
    for (int64_t line = 0; line < corner.Lines(block); ++line) {
      ActivateRows(product.epilogue.activation, product.c, corner.Row(block) + line * block.width.output,
                   corner.Pixels(block));
    }
  }
}

}  // namespace

extern constexpr WinogradKernels kWinogradKernels{Transform, ConvolveTiles};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

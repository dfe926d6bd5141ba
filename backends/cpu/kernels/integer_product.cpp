/// The exact product of quantised matrices.
///
/// The inner loop multiplies unsigned bytes of A by signed bytes of B. Zero points enter as the first values
/// of the sums. A row of i16 is multiplied as two rows, of its high and of its low bytes.
#include "backends/cpu/kernels/integer_end.hpp"
#include "backends/cpu/kernels/integer_entries.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// What the zero points make of one row of factors.
struct RowTerms {
  uint32_t zero_point;
  uint32_t sum;  ///< Of the row less its zero point. Set only if B has zero points.
};

/// A as the inner loop reads it.
struct Factors {
  const Factor* data;
  int64_t stride;
  int64_t rows;
  const RowTerms* terms;  ///< Null if one zero point says it all.
  uint32_t zero_point;
};

/// What all the tiles of a panel share.
struct Panel {
  const int8_t* weights;
  int64_t column;
  int64_t columns;
  BitVector sums[kTileVectors];
  BitVector zero_points[kTileVectors];
  BitVector starts[kTileVectors];  ///< With the first row's zero point.
  Affine affine[kTileVectors];
};

/// Whole vectors, so that a row can be summed without a ragged end.
PLAIT_INLINE int64_t FactorStride(int64_t depth) {
  return Padded(depth, kVectorBytes / sizeof(Factor));
}

/// Byte `Part` of an element, counted from the top, once the element is moved up to be unsigned.
template <class T, int Part, class Value>
PLAIT_INLINE Value UnsignedByte(Value x) {
  if constexpr (sizeof(T) == 1) {
    return kIsSigned<T> ? x ^ kUnsignedShift : x;
  } else {
    return Part == 0 ? (x >> 8) ^ kUnsignedShift : x & 0xff;
  }
}

template <class T>
struct BitsType {
  using Type = uint8_t;
};
template <>
struct BitsType<int16_t> {
  using Type = uint16_t;
};

template <class T, int Part>
PLAIT_INLINE void ConvertRow(const T* from, int64_t count, Factor* to) {
  using Bits = typename BitsType<T>::Type;
  constexpr int kMost = kVectorBytes / (sizeof(T) > sizeof(Factor) ? sizeof(T) : sizeof(Factor));
  ForEachOverlapping<kMost>(count, [=]<int Count>(int64_t first, Piece<Count>) {
    const auto bits = UnsignedByte<T, Part>(LoadAs<VectorOf<Bits, Count>>(from + first));
    const auto factors = __builtin_convertvector(bits, VectorOf<Factor, Count>);
    __builtin_memcpy(to + first, &factors, sizeof(factors));
  });
}

/// `stride` elements, padded with zeros.
PLAIT_INLINE uint32_t SumOf(const Factor* row, int64_t stride) {
  BitVector sums{};
  for (int64_t k = 0; k < stride; k += kVectorBytes / sizeof(Factor)) {
    sums = AddProducts(sums, LoadAs<BitVector>(row + k), BitVector{} + kOnes);
  }
  struct Add {
    PLAIT_INLINE static Vector Apply(Vector a, Vector b) { return FromBits(BitsOf(a) + BitsOf(b)); }
  };
  return __builtin_bit_cast(uint32_t, FoldLanes<Add>(FromBits(sums)));
}

template <class T, int Part>
PLAIT_INLINE uint32_t ZeroPointOf(const IntegerBlock& block, int64_t row) {
  const T zero_point = static_cast<const T*>(block.a_zero_points.data)[row * block.a_zero_points.stride];
  return UnsignedByte<T, Part>(uint32_t{static_cast<typename BitsType<T>::Type>(zero_point)});
}

/// Rows of bytes with one zero point, for a B with none, in whole groups: no row needs work of its own.
template <class T>
PLAIT_INLINE Factors PreparePlainly(const IntegerBlock& block) {
  const auto* a = static_cast<const T*>(block.a);
  auto* factors = static_cast<Factor*>(block.scratch);
  if constexpr (sizeof(Factor) == 1 && !kIsSigned<T>) {
    return {a, block.a_stride, block.rows, nullptr, ZeroPointOf<T, 0>(block, 0)};
  }
  const bool is_dense = block.a_stride == block.depth;
  for (int64_t row = 0; row < (is_dense ? 1 : block.rows); ++row) {
    ConvertRow<T, 0>(a + row * block.a_stride, is_dense ? block.rows * block.depth : block.depth,
                     factors + row * block.depth);
  }
  return {factors, block.depth, block.rows, nullptr, ZeroPointOf<T, 0>(block, 0)};
}

/// `block` comes by value, so that the compiler need not fear that a store changes it.
template <class T>
PLAIT_KERNEL Factors Prepare(IntegerBlock block) {
  constexpr int64_t kParts = sizeof(T);
  const bool has_terms = kParts > 1 || block.a_zero_points.stride != 0 || block.b_zero_points.data != nullptr;
  if (!has_terms && block.depth % kDepthGrain == 0) {
    return PreparePlainly<T>(block);
  }
  const int64_t stride = FactorStride(block.depth);
  const int64_t rows = kParts * block.rows;
  auto* factors = static_cast<Factor*>(block.scratch);
  auto* terms = static_cast<RowTerms*>(static_cast<void*>(factors + rows * stride));
  const auto convert = [&]<int Part>(int64_t row, Piece<Part>) {
    Factor* to = factors + (kParts * row + Part) * stride;
    if (stride != block.depth) {
      __builtin_memset(reinterpret_cast<char*>(to + stride) - kVectorBytes, 0, kVectorBytes);
    }
    ConvertRow<T, Part>(static_cast<const T*>(block.a) + row * block.a_stride, block.depth, to);
    terms[kParts * row + Part] = {ZeroPointOf<T, Part>(block, row), 0};
  };
  for (int64_t row = 0; row < block.rows; ++row) {
    convert(row, Piece<0>{});
    if constexpr (kParts > 1) {
      convert(row, Piece<1>{});
    }
  }
  for (int64_t row = 0; block.b_zero_points.data != nullptr && row < rows; ++row) {
    terms[row].sum =
        SumOf(factors + row * stride, stride) - static_cast<uint32_t>(block.depth) * terms[row].zero_point;
  }
  return {factors, stride, rows, has_terms ? terms : nullptr, terms[0].zero_point};
}

/// A tile of any kind of results, from memory.
PLAIT_KERNEL void FinishTile(const IntegerBlock& block, const Panel& panel,
                             const BitVector (*tile)[kTileVectors], int64_t first, int64_t rows) {
  const ProductEnd end = block.end;
  ForEachVector(panel.columns, [&](int64_t index, auto lanes) {
    const int64_t v = index / kWidth;
    const int64_t column = panel.column + index;
    const Affine affine = panel.affine[v];
    if (block.a_type != IntegerType::kInt16) {
      for (int64_t r = 0; r < rows; ++r) {
        Finish(end, tile[r][v], SumToFloats(tile[r][v]), affine, first + r, column, lanes);
      }
      return;
    }
    for (int64_t r = 0; r < rows; r += 2) {
      const auto high = __builtin_convertvector(reinterpret_cast<IntVector>(tile[r][v]), VectorOf<double>);
      const auto low = __builtin_convertvector(reinterpret_cast<IntVector>(tile[r + 1][v]), VectorOf<double>);
      Finish(end, BitVector{}, __builtin_convertvector(high * 256 + low, Vector), affine, (first + r) / 2,
             column, lanes);
    }
  });
}

template <int Rows, int Vectors>
PLAIT_INLINE void StartSums(BitVector (&sums)[Rows][Vectors], const Panel& panel, const RowTerms* terms,
                            int64_t row) {
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] =
          terms == nullptr
              ? panel.starts[v]
              : -(panel.sums[v] * terms[row + r].zero_point + panel.zero_points[v] * terms[row + r].sum);
    }
  }
}

template <int Rows, int Vectors>
PLAIT_INLINE void Accumulate(BitVector (&sums)[Rows][Vectors], const Factor* a, int64_t stride, int64_t depth,
                             const int8_t* weights) {
  for (int64_t k = 0; k < depth; k += kDepthGroup, a += kDepthGroup) {
    BitVector b[Vectors];
    PLAIT_UNROLL
    for (BitVector& vector : b) {
      vector = LoadWeights(weights);
      weights += int64_t{kDepthGroup} * kWidth;
    }
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const BitVector group = BitVector{} + LoadAs<uint32_t>(a + r * stride);
      PLAIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = AddProducts(sums[r][v], group, b[v]);
      }
    }
  }
}

/// A lone row has too few sums to hide the latency of the multiplier, so its depth is dealt out to several.
template <int Vectors>
PLAIT_INLINE void AccumulateRow(BitVector (&sums)[1][Vectors], const Factor* a, int64_t depth,
                                const int8_t* weights) {
  constexpr int kChains = 8 / Vectors;
  constexpr int64_t kStep = int64_t{kChains} * kDepthGroup;
  BitVector chains[kChains][1][Vectors] = {};
  int64_t k = 0;
  for (; k + kStep <= depth; k += kStep) {
    PLAIT_UNROLL
    for (int64_t chain = 0; chain < kChains; ++chain) {
      const int64_t at = k + chain * kDepthGroup;
      Accumulate(chains[chain], a + at, 0, kDepthGroup, weights + at * Vectors * kWidth);
    }
  }
  Accumulate(sums, a + k, 0, depth - k, weights + k * Vectors * kWidth);
  PLAIT_UNROLL
  for (const auto& chain : chains) {
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[0][v] += chain[0][v];
    }
  }
}

template <int Rows, int Vectors>
PLAIT_INLINE void StoreBytes(BitVector (&sums)[Rows][Vectors], const ProductEnd& end, const Panel& panel,
                             int64_t row) {
  const Rounder round(end.rounding);
  const float row_scale = RowScale(end, 0);
  const int64_t stride = end.y_stride;
  const SomeLanes last{panel.columns - int64_t{Vectors - 1} * kWidth};
  int8_t* y = static_cast<int8_t*>(end.y) + row * stride + panel.column;
  PLAIT_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const Affine affine = panel.affine[v].Times(row_scale);
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const IntVector result = round(affine(SumToFloats(sums[r][v])));
      if (v + 1 < Vectors || last.count == kWidth) {
        WriteIntegers(y + r * stride + int64_t{v} * kWidth, result, AllLanes{});
      } else {
        WriteIntegers(y + r * stride + int64_t{v} * kWidth, result, last);
      }
    }
  }
}

/// Has the bits of Finish(), for whole vectors, and a residual that is absent or has contiguous rows.
template <int Rows, int Vectors>
PLAIT_INLINE void StoreReals(BitVector (&sums)[Rows][Vectors], const ProductEnd& end, const Panel& panel,
                             int64_t row) {
  const Matrix residual = end.residual;
  const int64_t stride = end.y_stride;
  float* y = static_cast<float*>(end.y) + row * stride + panel.column;
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const float row_scale = RowScale(end, row + r);
    PLAIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Vector result = panel.affine[v].Times(row_scale)(SumToFloats(sums[r][v]));
      if (residual.data != nullptr) {
        result += Load(residual.data + (row + r) * residual.row_stride + panel.column + int64_t{v} * kWidth);
      }
      Store(y + r * stride + int64_t{v} * kWidth, result);
    }
  }
}

/// Takes `Rows` rows at a time from `row` on, and returns the first that is left.
template <int Rows, int Vectors>
PLAIT_KERNEL int64_t MultiplyRows(const IntegerBlock& block, const Factors& a, const Panel& panel,
                                  int64_t row) {
  const ProductEnd& end = block.end;
  const bool has_bytes = block.a_type != IntegerType::kInt16;
  const bool is_plain = has_bytes && IsPlain(end);
  const bool has_plain_reals = has_bytes && end.kind == ResultKind::kReals &&
                               panel.columns == int64_t{Vectors} * kWidth &&
                               (end.residual.data == nullptr || end.residual.column_stride == 1);
  for (; row + Rows <= a.rows; row += Rows) {
    BitVector sums[Rows][Vectors];
    StartSums(sums, panel, a.terms, row);
    if constexpr (Rows == 1) {
      AccumulateRow(sums, a.data + row * a.stride, block.depth, panel.weights);
    } else {
      Accumulate(sums, a.data + row * a.stride, a.stride, block.depth, panel.weights);
    }
    if (is_plain) {
      StoreBytes(sums, end, panel, row);
      continue;
    }
    if (has_plain_reals) {
      StoreReals(sums, end, panel, row);
      continue;
    }
    BitVector tile[Rows][kTileVectors];
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      PLAIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        tile[r][v] = sums[r][v];
      }
    }
    FinishTile(block, panel, tile, row, Rows);
  }
  return row;
}

template <int Vectors>
void MultiplyPanel(const IntegerBlock& block, const Factors& a, const Panel& panel) {
  if constexpr (Vectors > 1) {
    if (panel.columns <= int64_t{Vectors - 1} * kWidth) {
      return MultiplyPanel<Vectors - 1>(block, a, panel);
    }
  }
  static_assert(kTileRows % 2 == 0, "the two rows of an i16 must be in one tile");
  int64_t row = a.rows >= kTileRows ? MultiplyRows<kTileRows, Vectors>(block, a, panel, 0) : 0;
  row = a.rows - row >= 4 ? MultiplyRows<4, Vectors>(block, a, panel, row) : row;
  row = a.rows - row >= 2 ? MultiplyRows<2, Vectors>(block, a, panel, row) : row;
  if (row < a.rows) {
    MultiplyRows<1, Vectors>(block, a, panel, row);
  }
}

}  // namespace

int64_t RowBytes(IntegerType type, int64_t depth) {
  const int64_t parts = type == IntegerType::kInt16 ? 2 : 1;
  return parts * static_cast<int64_t>(FactorStride(depth) * sizeof(Factor) + sizeof(RowTerms));
}

void MultiplyIntegers(const IntegerBlock& block) {
  Factors a{};
  WithType(block.a_type, [&]<class T>(T) { a = Prepare<T>(block); });
  const int64_t column_bytes = Padded(block.depth, kDepthGrain) + int64_t{sizeof(int32_t)};
  Panel panel;
  for (panel.column = 0; panel.column < block.columns; panel.column += kPanelWidth) {
    const int8_t* packed = block.panels + panel.column * column_bytes;
    panel.columns = Least(kPanelWidth, block.columns - panel.column);
    panel.weights = packed + Padded(panel.columns, kWidth) * sizeof(int32_t);
    ForEachVector(panel.columns, [&](int64_t index, auto lanes) {
      const int64_t v = index / kWidth;
      const int64_t column = panel.column + index;
      panel.sums[v] = LoadAs<BitVector>(packed + v * kVectorBytes);
      panel.starts[v] = panel.sums[v] * -a.zero_point;
      panel.zero_points[v] = block.b_zero_points.data != nullptr
                                 ? ReadZeroPoints(block.b_type, block.b_zero_points, column, lanes)
                                 : BitVector{};
      panel.affine[v] = Affine::Of(block.end, column, lanes);
    });
    MultiplyPanel<kTileVectors>(block, a, panel);
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

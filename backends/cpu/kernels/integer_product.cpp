/// The exact product of 8-bit matrices. Both operands are widened to 16 bits, since x86's multiply-add of
/// bytes saturates and that of 16-bit pairs does not.
#include "backends/cpu/kernels/integer_entries.hpp"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

static_assert(kIntegerStripRows == kTileRows);

/// Two neighbours along the depth for each lane of the sums.
constexpr int kShorts = 2 * kWidth;
using Pairs = VectorOf<int16_t, kShorts>;

PLAIT_INLINE Pairs LoadWidened(const int8_t* from) {
#if PLAIT_VECTOR_WIDTH == 16 && defined(__AVX512BW__)
  return reinterpret_cast<Pairs>(_mm512_cvtepi8_epi16(LoadAs<__m256i>(from)));
#elif PLAIT_VECTOR_WIDTH == 8 && defined(__AVX2__)
  return reinterpret_cast<Pairs>(_mm256_cvtepi8_epi16(LoadAs<__m128i>(from)));
#elif PLAIT_VECTOR_WIDTH == 4 && defined(__SSE2__)
  const __m128i bytes = _mm_cvtsi64_si128(LoadAs<int64_t>(from));
  return reinterpret_cast<Pairs>(_mm_unpacklo_epi8(bytes, bytes)) >> 8;
#else
  return __builtin_convertvector(LoadAs<VectorOf<int8_t, kShorts> >(from), Pairs);
#endif
}

/// Adds both products of each lane's pairs. The sums are unsigned, so that they may wrap.
PLAIT_INLINE BitVector AddPairProducts(BitVector sum, Pairs a, Pairs b) {
#if (PLAIT_VECTOR_WIDTH == 16 && defined(__AVX512BW__)) || (PLAIT_VECTOR_WIDTH == 8 && defined(__AVX2__))
  // Left to itself, GCC does all the multiplications of a step first, and spills the products.
  BitVector products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  return sum;
#elif PLAIT_VECTOR_WIDTH == 4 && defined(__SSE2__)
  return sum + reinterpret_cast<BitVector>(
                   _mm_madd_epi16(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)));
#else
  const auto low = [](Pairs x) {
    return reinterpret_cast<IntVector>(reinterpret_cast<BitVector>(x) << 16) >> 16;
  };
  const auto high = [](Pairs x) { return reinterpret_cast<IntVector>(x) >> 16; };
  return sum + reinterpret_cast<BitVector>(low(a) * low(b) + high(a) * high(b));
#endif
}

uint32_t SumOf(const int16_t* x, int64_t count) {
  BitVector sums{};
  int64_t i = 0;
  for (; i + kShorts <= count; i += kShorts) {
    sums = AddPairProducts(sums, LoadAs<Pairs>(x + i), Pairs{} + 1);
  }
  uint32_t sum = 0;
  for (; i < count; ++i) {
    sum += static_cast<uint32_t>(x[i]);
  }
  for (int lane = 0; lane < kWidth; ++lane) {
    sum += sums[lane];
  }
  return sum;
}

/// The panel that starts at `column`. A zero point of B takes its multiple of the row's sum off the result.
template <int Rows>
PLAIT_KERNEL void MultiplyPanel(const IntegerStrip& strip, int64_t column, const uint32_t* row_sums) {
  BitVector sums[Rows][kTileVectors];
  PLAIT_UNROLL
  for (int v = 0; v < kTileVectors; ++v) {
    const bool has_zero_points = strip.zero_points != nullptr;
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      sums[r][v] = has_zero_points
                       ? LoadAs<BitVector>(strip.zero_points + column + int64_t{v} * kWidth) * -row_sums[r]
                       : BitVector{};
    }
  }
  const int64_t a_stride = strip.a_stride;
  const int8_t* panel = strip.panels + 2 * strip.pairs * column;
  for (const int16_t *a = strip.a, *end = a + 2 * strip.pairs; a != end; a += 2) {
    Pairs b[kTileVectors];
    PLAIT_UNROLL
    for (Pairs& vector : b) {
      vector = LoadWidened(panel);
      panel += kShorts;
    }
    PLAIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const auto pair = reinterpret_cast<Pairs>(IntVector{} + LoadAs<int32_t>(a + r * a_stride));
      PLAIT_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        sums[r][v] = AddPairProducts(sums[r][v], pair, b[v]);
      }
    }
  }
  // Through memory, so that the ragged end of the last panel does not keep the sums out of registers.
  BitVector tile[Rows][kTileVectors];
  PLAIT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PLAIT_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      tile[r][v] = sums[r][v];
    }
  }
  const int64_t columns = strip.columns - column;
  for (int r = 0; r < Rows; ++r) {
    int32_t* c = strip.c + r * strip.c_stride + column;
    if (columns >= kPanelWidth) {
      __builtin_memcpy(c, tile[r], sizeof(tile[r]));
    } else {
      __builtin_memcpy(c, tile[r], columns * sizeof(int32_t));
    }
  }
}

template <int Rows>
void MultiplyRows(const IntegerStrip& strip, const uint32_t* row_sums) {
  if constexpr (Rows > 1) {
    if (strip.rows < Rows) {
      return MultiplyRows<Rows - 1>(strip, row_sums);
    }
  }
  for (int64_t column = 0; column < strip.columns; column += kPanelWidth) {
    MultiplyPanel<Rows>(strip, column, row_sums);
  }
}

}  // namespace

void Widen(const void* x, bool is_signed, int32_t zero_point, int64_t count, int16_t* y) {
  const auto* bytes = static_cast<const int8_t*>(x);
  const int16_t mask = is_signed ? -1 : 0xff;
  const auto zero = static_cast<int16_t>(zero_point);
  if (count < kShorts) {
    for (int64_t i = 0; i < count; ++i) {
      y[i] = static_cast<int16_t>((bytes[i] & mask) - zero);
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kShorts) {
    const int64_t i = Least(next, count - kShorts);  // The last vector overlaps.
    StoreLanes(y + i, (LoadWidened(bytes + i) & mask) - zero, kShorts);
  }
}

void MultiplyIntegers(const IntegerStrip& strip) {
  uint32_t row_sums[kTileRows] = {};
  for (int64_t row = 0; strip.zero_points != nullptr && row < strip.rows; ++row) {
    row_sums[row] = SumOf(strip.a + row * strip.a_stride, 2 * strip.pairs);
  }
  MultiplyRows<kTileRows>(strip, row_sums);
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

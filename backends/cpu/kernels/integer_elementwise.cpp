/// Elementwise work on quantised tensors.
#include "backends/cpu/kernels/integer_entries.hpp"
#include "backends/cpu/kernels/integer_vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// One row of an operand. The branches go the same way throughout a call, so they cost little.
template <class T>
class Row {
 public:
  PLAIT_INLINE Row(const AnyMatrix& x, int64_t row)
      : data_(static_cast<const T*>(x.data) + row * x.row_stride),
        stride_(x.column_stride),
        first_(Splat(static_cast<float>(*data_))) {}

  PLAIT_INLINE const T* Data() const { return data_; }
  PLAIT_INLINE Vector First() const { return first_; }

  template <class Lanes>
  PLAIT_INLINE Vector Read(int64_t column, Lanes lanes) const {
    return stride_ == 0 ? first_ : ReadAsFloats(data_ + column * stride_, stride_, lanes);
  }

 private:
  const T* data_;
  int64_t stride_;
  Vector first_;
};

/// Calls `write(to, x, scale, zero point, lanes)` for each vector. `job` comes by value, so that the compiler
/// need not fear that a store changes it.
template <class From, class Integer, class To, class Write>
PLAIT_KERNEL void Convert(Conversion job, Write write) {
  const bool is_plain =
      job.x.column_stride == 1 && job.scale.column_stride == 0 && job.zero_point.column_stride == 0;
  for (int64_t row = 0; row < job.rows; ++row) {
    const Row<From> x(job.x, row);
    const Row<float> scale(job.scale, row);
    const Row<Integer> zero_point(job.zero_point, row);
    To* y = static_cast<To*>(job.y) + row * job.y_stride;
    if (is_plain) {
      ForEachVector(job.columns, [&](int64_t i, auto lanes) {
        write(y + i, ReadAsFloats(x.Data() + i, lanes), scale.First(), zero_point.First(), lanes);
      });
    } else {
      ForEachVector(job.columns, [&](int64_t i, auto lanes) {
        write(y + i, x.Read(i, lanes), scale.Read(i, lanes), zero_point.Read(i, lanes), lanes);
      });
    }
  }
}

template <class T>
void QuantizeTo(const Conversion& job) {
  constexpr float kValues = 1 << (8 * sizeof(T));
  constexpr float kLowest = kIsSigned<T> ? -kValues / 2 : 0;
  const Rounder saturate({job.type, 0, kLowest, kLowest + kValues - 1});
  Convert<float, T, T>(job, [saturate](T* to, Vector x, Vector scale, Vector zero_point, auto lanes) {
    // What is too large to be rounded in this way saturates anyway.
    const Vector whole = (x / scale + kRounder) - kRounder;
    const Vector number = whole == whole ? whole : Vector{};  // NOLINT(misc-redundant-expression)
    WriteIntegers(to, saturate(number + zero_point), lanes);
  });
}

template <class T>
void DequantizeFrom(const Conversion& job) {
  Convert<T, T, float>(job, [](float* to, Vector x, Vector scale, Vector zero_point, auto lanes) {
    lanes.Write(to, (x - zero_point) * scale);
  });
}

template <class T>
PLAIT_KERNEL void CombinePairs(IntegerPair job, int64_t first_row) {
  const Rounder round(job.rounding);
  for (int64_t row = first_row; row < job.rows; ++row) {
    const Row<T> a(job.a.x, row);
    const Row<T> b(job.b.x, row);
    T* y = static_cast<T*>(job.y) + row * job.y_stride;
    ForEachVector(job.columns, [&](int64_t i, auto lanes) {
      const Vector first = (a.Read(i, lanes) - static_cast<float>(job.a.zero_point)) * job.a.scale;
      const Vector second = (b.Read(i, lanes) - static_cast<float>(job.b.zero_point)) * job.b.scale;
      WriteIntegers(y + i, round(job.multiplies ? first * second : first + second), lanes);
    });
  }
}

/// Short rows that each meet the same row, as pixels meet a constant for each colour, are taken kWidth at a
/// time as one. Returns how many rows that did.
template <class T>
int64_t CombineShortRows(IntegerPair job) {
  constexpr int64_t kLongest = int64_t{2} * kWidth;
  AnyMatrix& repeated = job.a.x.row_stride == 0 ? job.a.x : job.b.x;
  AnyMatrix& other = job.a.x.row_stride == 0 ? job.b.x : job.a.x;
  if (job.columns > kLongest || job.rows < kLongest || job.y_stride != job.columns ||
      repeated.row_stride != 0 || other.row_stride != job.columns || other.column_stride != 1) {
    return 0;
  }
  T pattern[kLongest * kWidth];
  for (int64_t i = 0; i < job.columns * kWidth; ++i) {
    pattern[i] = i < job.columns ? static_cast<const T*>(repeated.data)[i * repeated.column_stride]
                                 : pattern[i - job.columns];
  }
  repeated = {pattern, 0, 1};
  job.rows /= kWidth;
  other.row_stride = job.y_stride = job.columns *= kWidth;
  CombinePairs<T>(job, 0);
  return job.rows * kWidth;
}

}  // namespace

void Quantize(const Conversion& job) {
  if (job.type == IntegerType::kUInt16) {
    return QuantizeTo<uint16_t>(job);
  }
  WithType(job.type, [&]<class T>(T) { QuantizeTo<T>(job); });
}

void Dequantize(const Conversion& job) {
  switch (job.type) {
    case IntegerType::kUInt16:
      return DequantizeFrom<uint16_t>(job);
    case IntegerType::kInt32:
      return DequantizeFrom<int32_t>(job);
    default:
      WithType(job.type, [&]<class T>(T) { DequantizeFrom<T>(job); });
  }
}

void Pair(const IntegerPair& job) {
  WithType(job.rounding.type, [&]<class T>(T) { CombinePairs<T>(job, CombineShortRows<T>(job)); });
}

void LookUp(const uint8_t* x, const uint8_t* table, int64_t count, uint8_t* y) {
  int64_t i = 0;
#if PLAIT_AVX512 || PLAIT_AVX2
  // The shuffle reads 16 entries, and gives zero for an index with its top bit set. The saturating addition
  // sets that bit for all but the indices below 16.
  constexpr int64_t kEntries = 16;
  using Bytes = VectorOf<uint8_t, kVectorBytes>;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    auto index = LoadAs<Bytes>(x + i);
    Bytes found{};
    PLAIT_UNROLL
    for (int64_t part = 0; part < kEntries; ++part, index -= kEntries) {
      const auto entries = LoadAs<__m128i>(table + part * kEntries);
#if PLAIT_AVX512
      const __m512i picks = _mm512_adds_epu8(reinterpret_cast<__m512i>(index), _mm512_set1_epi8(0x70));
      found |=
          reinterpret_cast<Bytes>(_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(0xffff, entries), picks));
#else
      const __m256i picks = _mm256_adds_epu8(reinterpret_cast<__m256i>(index), _mm256_set1_epi8(0x70));
      found |= reinterpret_cast<Bytes>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), picks));
#endif
    }
    __builtin_memcpy(y + i, &found, sizeof(found));
  }
#endif
  for (; i < count; ++i) {
    y[i] = table[x[i]];
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

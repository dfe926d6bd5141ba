/// Elementwise work on quantised tensors.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/integer_entries.hpp"
#include "backends/cpu/kernels/math.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

template <class T>
constexpr bool kIsSigned = static_cast<T>(-1) < 0;

template <class T>
PLAIT_INLINE Vector LoadAsFloats(const T* from) {
  // GCC makes one widening load of this, which it does not of __builtin_convertvector.
  IntVector x;
  PLAIT_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) {
    x[lane] = from[lane];  // NOLINT(bugprone-signed-char-misuse): these are numbers
  }
  return __builtin_convertvector(x, Vector);
}

PLAIT_INLINE Vector LoadAsFloats(const float* from) {
  return Load(from);
}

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

  PLAIT_INLINE Vector Read(int64_t column, int64_t count) const {
    if (stride_ == 0) {
      return first_;
    }
    if (__builtin_expect(stride_ == 1 && count == kWidth, true)) {
      return LoadAsFloats(data_ + column);
    }
    Vector x = first_;
    for (int64_t lane = 0; lane < count; ++lane) {
      x[lane] = static_cast<float>(data_[(column + lane) * stride_]);
    }
    return x;
  }

 private:
  const T* data_;
  int64_t stride_;
  Vector first_;
};

/// The usual case: one scale and one zero point for a contiguous row. Returns how many columns it did.
template <class From, class To, class Function>
PLAIT_KERNEL int64_t ConvertWholeVectors(const From* x, Vector scale, Vector zero_point, int64_t columns,
                                         To* y, Function function) {
  int64_t column = 0;
  for (; column + kWidth <= columns; column += kWidth) {
    StoreLanes(y + column, function(LoadAsFloats(x + column), scale, zero_point), kWidth);
  }
  return column;
}

/// `job` comes by value, so that the compiler need not fear that a store changes it.
template <class From, class Integer, class To, class Function>
PLAIT_KERNEL void Convert(Conversion job, Function function) {
  const bool is_plain =
      job.x.column_stride == 1 && job.scale.column_stride == 0 && job.zero_point.column_stride == 0;
  for (int64_t row = 0; row < job.rows; ++row) {
    const Row<From> x(job.x, row);
    const Row<float> scale(job.scale, row);
    const Row<Integer> zero_point(job.zero_point, row);
    To* y = static_cast<To*>(job.y) + row * job.y_stride;
    const int64_t done =
        is_plain ? ConvertWholeVectors(x.Data(), scale.First(), zero_point.First(), job.columns, y, function)
                 : 0;
    ForEachVector(job.columns - done, [&](int64_t index, auto lanes) {
      const auto read = [&](const auto& operand) { return operand.Read(done + index, lanes.count); };
      StoreLanes(y + done + index, function(read(x), read(scale), read(zero_point)), lanes.count);
    });
  }
}

/// Whole numbers as T, or as the nearest that it holds.
template <class T>
PLAIT_INLINE VectorOf<T> Saturate(Vector x) {
  constexpr float kValues = 1 << (8 * sizeof(T));
  constexpr float kLowest = kIsSigned<T> ? -kValues / 2 : 0;
  constexpr float kHighest = kLowest + kValues - 1;
#if PLAIT_VECTOR_WIDTH == 8 && defined(__AVX2__)
  // GCC would move the lanes one by one. What is too low for the conversion becomes the lowest integer.
  if constexpr (sizeof(T) == 1) {
    const __m256i whole = _mm256_cvttps_epi32(_mm256_min_ps(x, Splat(kHighest)));
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    const __m128i bytes = kIsSigned<T> ? _mm_packs_epi16(shorts, shorts) : _mm_packus_epi16(shorts, shorts);
    return LoadAs<VectorOf<T>>(&bytes);
  }
#endif
  return __builtin_convertvector(__builtin_convertvector(Clip(x, kLowest, kHighest), IntVector), VectorOf<T>);
}

template <class T>
void QuantizeTo(const Conversion& job) {
  Convert<float, T, T>(job, [](Vector x, Vector scale, Vector zero_point) {
    // Adding this leaves no bits for a fraction. What is too large for that saturates anyway.
    constexpr float kRounder = 0x1.8p23F;
    const Vector whole = (x / scale + kRounder) - kRounder;
    const Vector number = whole == whole ? whole : Vector{};  // NOLINT(misc-redundant-expression)
    return Saturate<T>(number + zero_point);
  });
}

void Quantize(const Conversion& job) {
  switch (job.type) {
    case IntegerType::kInt8:
      return QuantizeTo<int8_t>(job);
    case IntegerType::kUInt8:
      return QuantizeTo<uint8_t>(job);
    case IntegerType::kInt16:
      return QuantizeTo<int16_t>(job);
    default:
      return QuantizeTo<uint16_t>(job);
  }
}

template <class T>
void DequantizeFrom(const Conversion& job) {
  Convert<T, T, float>(job,
                       [](Vector x, Vector scale, Vector zero_point) { return (x - zero_point) * scale; });
}

void Dequantize(const Conversion& job) {
  switch (job.type) {
    case IntegerType::kInt8:
      return DequantizeFrom<int8_t>(job);
    case IntegerType::kUInt8:
      return DequantizeFrom<uint8_t>(job);
    case IntegerType::kInt16:
      return DequantizeFrom<int16_t>(job);
    case IntegerType::kUInt16:
      return DequantizeFrom<uint16_t>(job);
    case IntegerType::kInt32:
      return DequantizeFrom<int32_t>(job);
  }
}

template <class T>
void RaiseTo(const T* x, int64_t count, T* y) {
  // Short vectors, since a pixel has few channels.
  constexpr int kLanes = 16;
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) {
      y[i] = x[i] > y[i] ? x[i] : y[i];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = Least(next, count - kLanes);  // The last vector overlaps, which does no harm.
    const auto a = LoadAs<VectorOf<T, kLanes>>(x + i);
    const auto b = LoadAs<VectorOf<T, kLanes>>(y + i);
    StoreLanes(y + i, a > b ? a : b, kLanes);
  }
}

void Raise(const void* x, bool is_signed, int64_t count, void* y) {
  if (is_signed) {
    RaiseTo(static_cast<const int8_t*>(x), count, static_cast<int8_t*>(y));
  } else {
    RaiseTo(static_cast<const uint8_t*>(x), count, static_cast<uint8_t*>(y));
  }
}

}  // namespace

extern constexpr IntegerKernels kIntegerKernels{
    .quantize = Quantize,
    .dequantize = Dequantize,
    .widen = Widen,
    .multiply = MultiplyIntegers,
    .raise = Raise,
};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// The functions behind one instruction set's table of integer kernels, and the vectors that they share.
#pragma once

#include "backends/cpu/kernels/integer_table.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

void Widen(const void* x, bool is_signed, int32_t zero_point, int64_t count, int16_t* y);
void MultiplyIntegers(const IntegerStrip& strip);

template <class T, int Lanes>
struct VectorType {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores the attribute on an alias of a dependent type.
  typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, int Lanes = kWidth>
using VectorOf = typename VectorType<T, Lanes>::Type;

/// From memory of any alignment.
template <class T>
PLAIT_INLINE T LoadAs(const void* from) {
  T x;
  __builtin_memcpy(&x, from, sizeof(x));
  return x;
}

/// Writes the first `count` lanes.
template <class T, class Lanes>
PLAIT_INLINE void StoreLanes(T* to, Lanes x, int64_t count) {
  if (count * sizeof(T) >= sizeof(x)) {
    __builtin_memcpy(to, &x, sizeof(x));
  } else {
    for (int64_t lane = 0; lane < count; ++lane) {
      to[lane] = static_cast<T>(x[lane]);
    }
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

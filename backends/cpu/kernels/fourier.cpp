/// The butterflies of the fast Fourier transform.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

struct Complex {
  Vector real;
  Vector imaginary;
};

PLAIT_INLINE Complex operator+(Complex a, Complex b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

PLAIT_INLINE Complex operator-(Complex a, Complex b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}

PLAIT_INLINE Complex operator*(Complex a, Root b) {
  return {MulAdd(a.real, Splat(b.real), a.imaginary * -b.imaginary),
          MulAdd(a.imaginary, Splat(b.real), a.real * b.imaginary)};
}

PLAIT_INLINE Complex TimesI(Complex a) {
  return {-a.imaginary, a.real};
}

/// sum + a * factor
PLAIT_INLINE Complex AddScaled(Complex sum, Complex a, float factor) {
  return {MulAdd(a.real, Splat(factor), sum.real), MulAdd(a.imaginary, Splat(factor), sum.imaginary)};
}

/// The transform of `Radix` points. Root k of that many is `roots[k * step]`.
template <int Radix>
PLAIT_INLINE void Butterfly(const Complex* x, const Root* roots, int64_t step, Complex* y) {
  if constexpr (Radix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (Radix == 4) {
    y[0] = (x[0] + x[2]) + (x[1] + x[3]);
    y[1] = (x[0] - x[2]) - TimesI(x[1] - x[3]);
    y[2] = (x[0] + x[2]) - (x[1] + x[3]);
    y[3] = (x[0] - x[2]) + TimesI(x[1] - x[3]);
  } else {
    // Points j and -j have conjugate roots, and so do results k and -k.
    y[0] = x[0];
    PLAIT_UNROLL
    for (int k = 1; k <= Radix / 2; ++k) {
      Complex even = x[0];
      Complex odd{};
      PLAIT_UNROLL
      for (int j = 1; j <= Radix / 2; ++j) {
        const Root root = roots[j * k % Radix * step];
        even = AddScaled(even, x[j] + x[Radix - j], root.real);
        odd = AddScaled(odd, x[j] - x[Radix - j], root.imaginary);
      }
      y[0] = y[0] + (x[k] + x[Radix - k]);
      y[k] = even + TimesI(odd);
      y[Radix - k] = even - TimesI(odd);
    }
  }
}

template <int Radix>
PLAIT_KERNEL void PassOf(FourierPass pass) {
  for (int64_t group = 0; group < pass.groups; ++group) {
    ForEachVector(pass.run, [&](int64_t i, auto lanes) {
      Complex points[Radix];
      Complex results[Radix];
      PLAIT_UNROLL
      for (int j = 0; j < Radix; ++j) {
        const float* from = pass.x + (j * pass.groups + group) * pass.run + i;
        points[j] = {lanes.Read(from), lanes.Read(from + pass.imaginary)};
      }
      Butterfly<Radix>(points, pass.roots, pass.groups * pass.root_step, results);
      PLAIT_UNROLL
      for (int k = 0; k < Radix; ++k) {
        const Complex turned = k == 0 ? results[0] : results[k] * pass.roots[group * k * pass.root_step];
        float* to = pass.y + (group * Radix + k) * pass.run + i;
        lanes.Write(to, turned.real);
        lanes.Write(to + pass.imaginary, turned.imaginary);
      }
    });
  }
}

}  // namespace

void Fourier(const FourierPass& pass) {
  switch (pass.radix) {
    case 2:
      return PassOf<2>(pass);
    case 3:
      return PassOf<3>(pass);
    case 4:
      return PassOf<4>(pass);
    case 5:
      return PassOf<5>(pass);
    default:
      return PassOf<7>(pass);
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

/// The discrete Fourier transform, by its definition.
#include "graph/ops/signal.hpp"

#include <complex>
#include <numbers>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"

namespace plait::ref {
namespace {

using Complex = std::complex<double>;

/// Fills `signal` from the line that starts at `first`, with zeros past its end. With `from_half`, the upper
/// half mirrors the lower, as the spectrum of a real signal does.
void LoadSignal(const PlannedTensor& x, size_t axis, int64_t first, bool from_half,
                std::span<Complex> signal) {
  const int64_t length = std::ssize(signal);
  for (int64_t i = 0; i < length; ++i) {
    if (from_half && 2 * i > length) {
      signal[i] = std::conj(signal[length - i]);
    } else if (i < x.shape[axis]) {
      const int64_t at = first + i * x.strides[axis];
      signal[i] = {Load(x, at), x.shape.Back() == 2 ? Load(x, at + x.strides.Back()) : 0};
    } else {
      signal[i] = 0;
    }
  }
}

void Dft(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const DftGeometry geometry(call);
  const size_t axis = geometry.axis;
  const int64_t length = geometry.length;
  const bool inverse = call.attributes.Int("inverse") != 0;
  const bool is_real = y.shape.Back() == 1;
  const std::span signal(static_cast<Complex*>(call.scratch), length);
  Complex* roots = signal.data() + length;
  const auto points = static_cast<double>(length);
  for (int64_t i = 0; i < length; ++i) {
    roots[i] = std::polar(inverse ? 1 / points : 1,
                          (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(i) / points);
  }
  Walk(geometry.lines, {x.strides, y.strides}).ForEach([&](const Walk::Offsets& first, int64_t /*position*/) {
    LoadSignal(x, axis, first[0], is_real, signal);
    for (int64_t k = 0; k < y.shape[axis]; ++k) {
      call.context.CheckInterrupt();
      Complex sum = 0;
      for (int64_t i = 0; i < length; ++i) {
        sum += signal[i] * roots[i * k % length];
      }
      Store(y, first[1] + k * y.strides[axis], sum.real());
      if (!is_real) {
        Store(y, first[1] + k * y.strides[axis] + 1, sum.imag());
      }
    }
  });
}

constexpr KernelDef kKernels[] = {
    {"Dft", Dft,
     [](const WorkingMemDescriptor& tensors) {
       return ByteSize(DataType::kFloat64, {4, DftGeometry(tensors).length});
     }},
};

}  // namespace

std::span<const KernelDef> SignalKernels() {
  return kKernels;
}

}  // namespace plait::ref

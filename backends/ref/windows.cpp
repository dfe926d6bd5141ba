/// Convolution and pooling.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/ref/activation.hpp"
#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "core/arithmetic.hpp"
#include "graph/ops/window.hpp"

namespace plait::ref {
namespace {

/// Some consecutive taps of one window along one axis.
struct Taps {
  int64_t first = 0;
  int64_t count = 0;
  int64_t position = 0;  ///< What the first one reads.
};

/// The taps of an output position that read from `low` to before `high`.
Taps TapsWithin(const WindowAxis& axis, int64_t output, int64_t low, int64_t high) {
  const int64_t start = output * axis.stride - axis.pad_begin;
  const auto taps_before = [&](int64_t position) {
    return std::min(DivideUp(std::max<int64_t>(position - start, 0), axis.dilation), axis.kernel);
  };
  const int64_t first = taps_before(low);
  return {first, taps_before(high) - first, start + first * axis.dilation};
}

/// The geometry of an axis of a [batch, spatial..., channels] tensor of this rank.
const WindowAxis& AxisOf(const Window& window, size_t axis, size_t rank) {
  return window[kMaxSpatialRank + axis + 1 - rank];
}

/// The part of a window that lies inside the input, as a box in the input and in the weights.
struct Patch {
  Shape shape;
  Strides input_strides;
  int64_t input_offset = 0;
  int64_t weight_offset = 0;
};

/// The box has the input's rank, and is one element wide along the batch and the channels, at channel 0.
Patch PatchAt(const Window& window, const Shape& index, const Strides& input, const Strides& weights) {
  const size_t rank = index.Rank();
  Patch patch{Shape::Filled(rank, 1), input, index[0] * input[0]};
  for (size_t i = 1; i + 1 < rank; ++i) {
    const WindowAxis& axis = AxisOf(window, i, rank);
    const Taps taps = TapsWithin(axis, index[i], 0, axis.input);
    patch.shape[i] = taps.count;
    patch.input_strides[i] *= axis.dilation;
    patch.input_offset += taps.position * input[i];
    patch.weight_offset += taps.first * weights[i];
  }
  return patch;
}

/// The same for a ConvTranspose, whose taps are some steps apart. The box runs forwards in the weights, whose
/// strides are changed to fit, and backwards in the input.
Patch TransposedPatchAt(const Window& window, const Shape& index, const Strides& input, Strides& weights) {
  const size_t rank = index.Rank();
  Patch patch{Shape::Filled(rank, 1), input, index[0] * input[0]};
  for (size_t i = 1; i + 1 < rank; ++i) {
    const WindowAxis& axis = AxisOf(window, i, rank);
    patch.shape[i] = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t scaled = index[i] + axis.pad_begin - tap * axis.dilation;
      const bool reaches = scaled >= 0 && scaled % axis.stride == 0 && scaled / axis.stride < axis.input;
      if (reaches && patch.shape[i]++ == 0) {
        patch.input_offset += scaled / axis.stride * input[i];
        patch.weight_offset += tap * weights[i];
      }
    }
    const int64_t common = std::gcd(axis.stride, axis.dilation);
    patch.input_strides[i] *= -axis.dilation / common;
    weights[i] *= axis.stride / common;
  }
  return patch;
}

/// One result, before the epilogue.
template <bool kIsTransposed>
double Convolve(const Call& call, const Window& window, const Shape& index) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& weights = call.Input(1);
  const int64_t group_inputs = weights.shape.Back();
  const int64_t group_outputs = weights.shape[0] / call.attributes.Int("groups");
  const int64_t channel = index.Back();
  Strides weight_strides = weights.strides;
  Patch patch = kIsTransposed ? TransposedPatchAt(window, index, x.strides, weight_strides)
                              : PatchAt(window, index, x.strides, weight_strides);
  patch.shape[index.Rank() - 1] = group_inputs;
  patch.input_offset += channel / group_outputs * group_inputs * x.strides.Back();
  patch.weight_offset += channel * weights.strides[0];
  double sum = 0;
  Walk(patch.shape, {patch.input_strides, weight_strides}).ForEach([&](const Walk::Offsets& at, int64_t) {
    sum += Load(x, patch.input_offset + at[0]) * Load(weights, patch.weight_offset + at[1]);
  });
  return sum;
}

template <bool kIsTransposed>
void Conv(const Call& call) {
  const Window window = (kIsTransposed ? TransposedWindow : ConvWindow)(call.attributes, call.Input(0).shape,
                                                                        call.Input(1).shape);
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    Store(call.Output(), position, ApplyEpilogue(call, index, Convolve<kIsTransposed>(call, window, index)));
  });
}

void PooledConv(const Call& call) {
  const Window conv = ConvWindow(call.attributes, call.Input(0).shape, call.Input(1).shape);
  const Window pool = PoolWindowAfter(call.attributes, conv);
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    const Taps lines = TapsWithin(pool[1], index[1], 0, pool[1].input);
    const Taps pixels = TapsWithin(pool[2], index[2], 0, pool[2].input);
    double largest = -std::numeric_limits<double>::infinity();
    for (int64_t line = lines.position; line < lines.position + lines.count; ++line) {
      for (int64_t pixel = pixels.position; pixel < pixels.position + pixels.count; ++pixel) {
        const double sum = Convolve<false>(call, conv, {index[0], line, pixel, index[3]});
        largest = kMaximum(largest, ApplyEpilogue(call, index, sum));
      }
    }
    Store(call.Output(), position, largest);
  });
}

/// Combines the input elements that a pool's window covers, and counts them.
template <class T, class Combine>
std::pair<T, int64_t> Pool(const PlannedTensor& x, const Window& window, const Shape& index,
                           const Combine& combine) {
  const Patch patch = PatchAt(window, index, x.strides, Strides::Filled(index.Rank(), 0));
  const int64_t first = patch.input_offset + index.Back() * x.strides.Back();
  T result = 0;
  Walk(patch.shape, {patch.input_strides}).ForEach([&](const Walk::Offsets& at, int64_t tap) {
    const T value = Load<T>(x, first + at[0]);
    result = tap == 0 ? value : combine(result, value);
  });
  return {result, patch.shape.Elements()};
}

void MaxPool(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const Window window = PoolWindow(call.attributes, x.shape);
  WithWideType(x.type, [&]<class T>(T) {
    ForEachResult(call, [&](const Shape& index, int64_t position) {
      const auto [largest, count] = Pool<T>(x, window, index, kMaximum);
      if (count == 0) {
        Store(y, position, -std::numeric_limits<double>::infinity());
      } else {
        Store(y, position, largest);
      }
    });
  });
}

void ArgMaxPool(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const Window window = PoolWindow(call.attributes, x.shape);
  const Strides none = Strides::Filled(x.shape.Rank(), 0);
  Shape image = x.shape;
  image[image.Rank() - 1] = 1;
  Strides pixel_strides = DenseStrides(image);
  pixel_strides[0] = 0;
  WithWideType(x.type, [&]<class T>(T largest) {
    ForEachResult(call, [&](const Shape& index, int64_t position) {
      const Patch patch = PatchAt(window, index, x.strides, none);
      const Patch pixels = PatchAt(window, index, pixel_strides, none);
      int64_t best = -1;
      Walk(patch.shape, {patch.input_strides, pixels.input_strides})
          .ForEach([&](const Walk::Offsets& at, int64_t tap) {
            const T value = Load<T>(x, patch.input_offset + index.Back() * x.strides.Back() + at[0]);
            if (tap == 0 || value > largest || (std::isnan(value) && !std::isnan(largest))) {
              largest = value;
              best = pixels.input_offset + at[1];
            }
          });
      Store(y, position, best);
    });
  });
}

double TapsWithPadding(const Window& window, const Shape& index) {
  double count = 1;
  for (size_t i = 1; i + 1 < index.Rank(); ++i) {
    const WindowAxis& axis = AxisOf(window, i, index.Rank());
    count *=
        static_cast<double>(TapsWithin(axis, index[i], -axis.pad_begin, axis.input + axis.pad_end).count);
  }
  return count;
}

void AveragePool(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const Window window = PoolWindow(call.attributes, x.shape);
  const bool count_padding = call.attributes.Int("count_include_pad") != 0;
  const bool divides = call.attributes.Int("divide") != 0;
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    const auto [sum, count] = Pool<double>(x, window, index, kAdd);
    const double divisor = count_padding ? TapsWithPadding(window, index) : static_cast<double>(count);
    Store(y, position, divides && divisor != 0 ? sum / divisor : sum);
  });
}

constexpr KernelDef kKernels[] = {
    {"Conv", Conv<false>}, {"ConvTranspose", Conv<true>}, {"ArgMaxPool", ArgMaxPool},
    {"MaxPool", MaxPool},  {"AveragePool", AveragePool},  {"PooledConv", PooledConv},
};

}  // namespace

std::span<const KernelDef> WindowKernels() {
  return kKernels;
}

}  // namespace plait::ref

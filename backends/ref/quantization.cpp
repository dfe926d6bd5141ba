/// Conversions between reals and quantised integers, and exact products of the latter.
#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "graph/ops/window.hpp"

namespace plait::ref {
namespace {

/// Stores `convert(x, scale, zero point)` for each element. It works in f32, since which way a quotient near
/// a tie is rounded decides the integer.
template <class Convert>
void ConvertElements(const Call& call, const Convert& convert) {
  const Strides& scales = call.Input(1).strides;
  const Strides& zero_points = call.Input(2).strides;
  Walk(call.Output().shape, {call.Input(0).strides, scales, zero_points})
      .ForEach([&](const Walk::Offsets& at, int64_t position) {
        const auto input = [&](size_t index) {
          return static_cast<float>(Load(call.Input(index), at[index]));
        };
        Store(call.Output(), position, double{convert(input(0), input(1), input(2))});
      });
}

/// Storing a float as an integer saturates.
void Quantize(const Call& call) {
  ConvertElements(call, [](float x, float scale, float zero_point) {
    const float steps = x / scale;
    return std::isnan(steps) ? zero_point : std::nearbyint(steps) + zero_point;
  });
}

void Dequantize(const Call& call) {
  ConvertElements(call, [](float x, float scale, float zero_point) { return (x - zero_point) * scale; });
}

/// The sum behind one element of a product's output.
class Sum {
 public:
  Sum(const Call& call, const Shape& index)
      : call_(call), first_zero_(At(call.Input(2), index)), second_zero_(At(call.Input(3), index)) {}

  void AddProduct(const Shape& first, const Shape& second) {
    total_ += (At(call_.Input(0), first) - first_zero_) * (At(call_.Input(1), second) - second_zero_);
  }
  int64_t Total() const { return total_; }

 private:
  static int64_t At(const PlannedTensor& tensor, const Shape& index) {
    return Load<int64_t>(tensor, OffsetOf(tensor.strides, index));
  }

  const Call& call_;
  int64_t first_zero_;
  int64_t second_zero_;
  int64_t total_ = 0;
};

/// The place in an operand that broadcasts to this place in the output.
Shape IndexIn(const PlannedTensor& operand, const Shape& index) {
  Shape own(std::span(index.end() - operand.shape.Rank(), index.end()));
  for (size_t axis = 0; axis < own.Rank(); ++axis) {
    own[axis] = operand.shape[axis] == 1 ? 0 : own[axis];
  }
  return own;
}

void IntegerMatMul(const Call& call) {
  ForEachIndex(call.Output().shape, [&](const Shape& index, int64_t position) {
    Shape in_a = IndexIn(call.Input(0), index);
    Shape in_b = IndexIn(call.Input(1), index);
    Sum sum(call, index);
    for (int64_t k = 0; k < call.Input(0).shape.Back(); ++k) {
      in_a[in_a.Rank() - 1] = k;
      in_b[in_b.Rank() - 2] = k;
      sum.AddProduct(in_a, in_b);
    }
    Store(call.Output(), position, sum.Total());
  });
}

/// The pixel that a tap of the window at `index` reads, unless it lies in the padding.
std::optional<Shape> PixelOf(const Window& window, Shape index, const Shape& tap) {
  for (size_t i = 1; i + 1 < index.Rank(); ++i) {
    const WindowAxis& axis = window[kMaxSpatialRank + i + 1 - index.Rank()];
    index[i] = index[i] * axis.stride - axis.pad_begin + tap[i] * axis.dilation;
    if (index[i] < 0 || index[i] >= axis.input) {
      return std::nullopt;
    }
  }
  return index;
}

void IntegerConv(const Call& call) {
  Shape filter = call.Input(1).shape;
  const Window window = ConvWindow(call.attributes, call.Input(0).shape, filter);
  const int64_t group_outputs = filter[0] / call.attributes.Int("groups");
  filter[0] = 1;
  ForEachIndex(call.Output().shape, [&](const Shape& index, int64_t position) {
    Sum sum(call, index);
    ForEachIndex(filter, [&](Shape tap, int64_t /*position*/) {
      if (std::optional<Shape> pixel = PixelOf(window, index, tap)) {
        (*pixel)[index.Rank() - 1] = index.Back() / group_outputs * filter.Back() + tap.Back();
        tap[0] = index.Back();
        sum.AddProduct(*pixel, tap);
      }
    });
    Store(call.Output(), position, sum.Total());
  });
}

constexpr KernelDef kKernels[] = {
    {"Quantize", Quantize},
    {"Dequantize", Dequantize},
    {"IntegerMatMul", IntegerMatMul},
    {"IntegerConv", IntegerConv},
};

}  // namespace

std::span<const KernelDef> QuantizationKernels() {
  return kKernels;
}

}  // namespace plait::ref

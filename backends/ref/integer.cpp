/// Operators on quantised integers. Sums are exact, and each step after them is rounded to f32.
#include "graph/ops/integer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "backends/ref/activation.hpp"
#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "graph/ops/fixed_point.hpp"
#include "graph/ops/window.hpp"

namespace plait::ref {
namespace {

template <class T = int64_t>
T At(const PlannedTensor& tensor, const Shape& index = {}) {
  return Load<T>(tensor, OffsetOf(tensor.strides, index));
}

/// Keeps the compiler from fusing two steps that must each be rounded.
float Rounded(double x) {
  const volatile auto rounded = static_cast<float>(x);
  return rounded;
}

/// Rounds, and saturates. NaN becomes the lowest value.
void StoreSteps(const Call& call, int64_t position, double steps, size_t zero_point) {
  const double whole = std::isnan(steps) ? -HUGE_VAL : std::nearbyint(steps);
  Store(call.Output(), position, whole + At<double>(call.Input(zero_point)));
}

/// The sum behind one element of a product's output.
class Sum {
 public:
  Sum(const Call& call, size_t first_zero_point, const Shape& index)
      : call_(call),
        first_zero_(At(call.Input(first_zero_point), index)),
        second_zero_(At(call.Input(first_zero_point + 1), index)) {}

  void AddProduct(const Shape& first, const Shape& second) {
    total_ += (At(call_.Input(0), first) - first_zero_) * (At(call_.Input(1), second) - second_zero_);
  }
  /// That of bytes wraps in 32 bits.
  int64_t Total() const { return IsByte(call_.Input(0).type) ? static_cast<int32_t>(total_) : total_; }

 private:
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

void AddMatMulTerms(const Call& call, const Shape& index, Sum& sum) {
  Shape in_a = IndexIn(call.Input(0), index);
  Shape in_b = IndexIn(call.Input(1), index);
  for (int64_t k = 0; k < call.Input(0).shape.Back(); ++k) {
    in_a[in_a.Rank() - 1] = k;
    in_b[in_b.Rank() - 2] = k;
    sum.AddProduct(in_a, in_b);
  }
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

void AddConvTerms(const Call& call, const Shape& index, Sum& sum) {
  Shape filter = call.Input(1).shape;
  const Window window = ConvWindow(call.attributes, call.Input(0).shape, filter);
  const int64_t group_outputs = filter[0] / call.attributes.Int("groups");
  filter[0] = 1;
  ForEachIndex(filter, [&](Shape tap, int64_t /*position*/) {
    if (std::optional<Shape> pixel = PixelOf(window, index, tap)) {
      (*pixel)[index.Rank() - 1] = index.Back() / group_outputs * filter.Back() + tap.Back();
      tap[0] = index.Back();
      sum.AddProduct(*pixel, tap);
    }
  });
}

template <auto kAddTerms>
void IntegerProduct(const Call& call) {
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    Sum sum(call, 2, index);
    kAddTerms(call, index, sum);
    Store(call.Output(), position, sum.Total());
  });
}

template <auto kAddTerms>
void QuantizedProduct(const Call& call) {
  using In = ProductInput;
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    Sum sum(call, In::kZeroOfX, index);
    kAddTerms(call, index, sum);
    const double scale = Rounded(At<double>(call.Input(In::kScaleOfX), index) *
                                 At<double>(call.Input(In::kScaleOfWeights), index));
    const double product = Rounded(Rounded(static_cast<double>(sum.Total())) * scale);
    const double y = Rounded(ApplyEpilogue(call, index, product));
    if (call.HasInput(In::kZeroOfY)) {
      StoreSteps(call, position, y, In::kZeroOfY);
    } else {
      Store(call.Output(), position, y);
    }
  });
}

template <auto kCombine>
void Pair(const Call& call) {
  using In = PairInput;
  const Activation clip{ActivationKind::kClip, call.attributes.Float("alpha"), call.attributes.Float("beta")};
  ForEachIndex(call.Output().shape, [&](const Shape& index, int64_t position) {
    const auto real = [&](size_t operand) -> double {
      const double steps =
          At<double>(call.Input(operand), index) - At<double>(call.Input(In::kZeroOfA + operand));
      return Rounded(steps * At<double>(call.Input(In::kScaleOfA + operand)));
    };
    StoreSteps(call, position, Rounded(Activate(clip, kCombine(real(In::kA), real(In::kB)))), In::kZeroOfY);
  });
}

void Lookup(const Call& call) {
  const PlannedTensor& table = call.Input(1);
  ForEachIndex(call.Output().shape, [&](const Shape& index, int64_t position) {
    const int64_t bits = At(call.Input(0), index) & (table.shape[0] - 1);
    CopyElement(table, bits * table.strides[0], call.Output(), position);
  });
}

size_t WideBytes(const PlannedTensor& tensor) {
  return ByteSize(DataType::kFloat64, tensor.shape);
}

size_t RescaledScratch(const WorkingMemDescriptor& tensors) {
  return WideBytes(tensors.Input(0)) + WideBytes(tensors.Output());
}

/// Runs the float operator in f64, on x less its zero point.
void Rescale(const Call& call, std::string_view of_floats) {
  constexpr size_t kMostInputs = 5;
  const size_t own = call.inputs.size() - RescaledInput::kCount;
  const PlannedTensor x = PlannedTensor::Dense(DataType::kFloat64, call.Input(0).shape, call.scratch);
  const PlannedTensor y = PlannedTensor::Dense(x.type, call.Output().shape, x.As<std::byte>() + WideBytes(x));
  ForEachIndex(x.shape, [&](const Shape& index, int64_t position) {
    Store(x, position,
          At<double>(call.Input(0), index) - At<double>(call.Input(own + RescaledInput::kZeroOfX)));
  });
  std::array<const PlannedTensor*, kMostInputs> inputs{&x};
  std::ranges::copy(call.inputs.subspan(1, own - 1), inputs.begin() + 1);
  const PlannedTensor* outputs[] = {&y};
  FindKernel(of_floats)->run(
      {{std::span(inputs).first(own), outputs}, call.attributes, {}, nullptr, call.context});
  const auto scale = At<double>(call.Input(own + RescaledInput::kScale));
  for (int64_t i = 0; i < y.shape.Elements(); ++i) {
    StoreSteps(call, i, Rounded(Rounded(Load(y, i)) * scale), own + RescaledInput::kZeroOfY);
  }
}

void FixedPointMul(const Call& call) {
  using In = fixed_point::MulInput;
  const PlannedTensor& y = call.Output();
  const int64_t limit = call.attributes.Int("limit");
  const bool ties_up = call.attributes.Int("ties_up") != 0;
  const auto bounds = y.type == DataType::kInt8 ? fixed_point::Bounds::Of<int8_t>(limit)
                                                : fixed_point::Bounds::Of<int16_t>(limit);
  ForEachIndex(y.shape, [&](const Shape& index, int64_t position) {
    const auto at = [&](size_t input) { return static_cast<int32_t>(At<int64_t>(call.Input(input), index)); };
    const int64_t sum = fixed_point::Multiply(
        at(In::kA), at(In::kB), {at(In::kMultiplier), at(In::kShift), ties_up}, at(In::kAddend));
    Store(y, position, std::clamp(sum, bounds.low, bounds.high));
  });
}

void FixedPointNorm(const Call& call) {
  for (int64_t row = 0; row < call.Output().shape[0]; ++row) {
    fixed_point::NormalizeRow(call, row, call.attributes.Int("fallback_variance"));
  }
}

constexpr KernelDef kKernels[] = {
    {"IntegerMatMul", IntegerProduct<AddMatMulTerms>},
    {"IntegerConv", IntegerProduct<AddConvTerms>},
    {"QuantizedMatMul", QuantizedProduct<AddMatMulTerms>},
    {"QuantizedConv", QuantizedProduct<AddConvTerms>},
    {"QuantizedAdd", Pair<kAdd>},
    {"QuantizedMul", Pair<kMultiply>},
    {"Lookup", Lookup},
    {"FixedPointMul", FixedPointMul},
    {"FixedPointNorm", FixedPointNorm},
    {"QuantizedAveragePool", [](const Call& call) { Rescale(call, "AveragePool"); }, RescaledScratch},
    {"QuantizedMean", [](const Call& call) { Rescale(call, "ReduceMean"); }, RescaledScratch},
    {"QuantizedResize", [](const Call& call) { Rescale(call, "Resize"); }, RescaledScratch},
};

}  // namespace

std::span<const KernelDef> IntegerKernels() {
  return kKernels;
}

}  // namespace plait::ref

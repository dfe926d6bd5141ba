#include "graph/ops/window.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/families.hpp"
#include "graph/ops/integer.hpp"

namespace plait {
namespace {

// Keeps products of two settings far from overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

int64_t Extent(const WindowAxis& axis) {
  return CheckedMultiply(axis.kernel - 1, axis.dilation) + 1;
}

bool IsPool(const Attributes& attributes) {
  return attributes.Find("ceil_mode") != nullptr;
}

bool IsCeilMode(const Attributes& attributes) {
  return IsPool(attributes) && attributes.Int("ceil_mode") != 0;
}

/// What the attributes alone say of one of `rank` spatial axes.
WindowAxis SettingsOf(const Attributes& attributes, size_t axis, size_t rank, int64_t kernel) {
  const auto setting = [&](std::string_view name, size_t index, int64_t otherwise) {
    const std::vector<int64_t>& list = attributes.Ints(name);
    return list.empty() ? otherwise : list[index];
  };
  return {.kernel = kernel,
          .stride = setting("strides", axis, 1),
          .dilation = setting("dilations", axis, 1),
          .pad_begin = setting("pads", axis, 0),
          .pad_end = setting("pads", rank + axis, 0)};
}

WindowAxis Resolve(const Attributes& attributes, WindowAxis axis, int64_t input) {
  axis.input = input;
  if (const std::string& auto_pad = attributes.String("auto_pad"); auto_pad != "explicit") {
    axis.output = DivideUp(input, axis.stride);
    const int64_t total = std::max<int64_t>(0, (axis.output - 1) * axis.stride - input + Extent(axis));
    axis.pad_begin = auto_pad == "same_upper" ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return axis;
  }
  const int64_t padded = CheckedAdd(input, axis.pad_begin + axis.pad_end);
  if (input == 0 && padded == Extent(axis) - 1 && !IsPool(attributes)) {
    // Such padding keeps the length, as `auto_pad` does.
    axis.output = 0;
    return axis;
  }
  // ONNX's shape inference rounds towards zero, so a pool that overhangs a short axis has one window all the
  // same.
  const bool rounds_up = IsCeilMode(attributes) || (IsPool(attributes) && padded < Extent(axis));
  const int64_t room = CheckedAdd(padded - Extent(axis), rounds_up ? axis.stride - 1 : 0);
  Require(room >= 0, "a window of {} does not fit in an axis of {}, padding included", Extent(axis), padded);
  axis.output = room / axis.stride + 1;
  if (rounds_up && (axis.output - 1) * axis.stride >= input + axis.pad_begin) {
    --axis.output;
  }
  return axis;
}

Window MakeWindow(const Attributes& attributes, const Shape& input, const int64_t* kernel) {
  const size_t rank = input.Rank() - 2;
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    window[kMaxSpatialRank - rank + axis] =
        Resolve(attributes, SettingsOf(attributes, axis, rank, kernel[axis]), input[axis + 1]);
  }
  return window;
}

void CheckSetting(const Attributes& attributes, std::string_view name, size_t length, int64_t least) {
  const std::vector<int64_t>& list = attributes.Ints(name);
  Require(list.empty() || list.size() == length, "{} must have {} elements, not {}", name, length,
          list.size());
  for (const int64_t setting : list) {
    Require(setting >= least && setting <= kLargestSetting, "{} has {}, which is out of range", name,
            setting);
  }
}

void CheckSettings(const Attributes& attributes, size_t rank, int64_t least_pad = 0) {
  Require(rank >= 1 && rank <= kMaxSpatialRank, "there must be 1 to {} spatial axes", kMaxSpatialRank);
  CheckSetting(attributes, "strides", rank, 1);
  CheckSetting(attributes, "dilations", rank, 1);
  CheckSetting(attributes, "pads", 2 * rank, least_pad);
}

/// By how much a ConvTranspose's output is longer than its input times its stride.
int64_t Overhang(const WindowAxis& axis) {
  return CheckedAdd(Extent(axis), -axis.stride - axis.pad_begin - axis.pad_end);
}

Dim TransposedSize(InferContext& context, size_t axis, size_t rank, Dim input, Dim kernel) {
  if (!kernel.IsKnown()) {
    return Dim::Dynamic();
  }
  Require(kernel.Size() >= 1, "the kernel is empty");
  const WindowAxis settings = SettingsOf(context.Attrs(), axis, rank, kernel.Size());
  Require(!input.IsKnown() || CheckedMultiply(input.Size(), settings.stride) >= -Overhang(settings),
          "the padding is longer than the output, for an axis of {}", input.Size());
  return context.Symbols().Affine(input, settings.stride, Overhang(settings));
}

Dim OutputSize(InferContext& context, size_t axis, size_t rank, Dim input, Dim kernel) {
  if (!kernel.IsKnown()) {
    return Dim::Dynamic();
  }
  Require(kernel.Size() >= 1, "the kernel is empty");
  const Attributes& attributes = context.Attrs();
  const WindowAxis settings = SettingsOf(attributes, axis, rank, kernel.Size());
  if (input.IsKnown()) {
    return Resolve(attributes, settings, input.Size()).output;
  }
  if (attributes.String("auto_pad") != "explicit") {
    return context.Symbols().Affine(input, 1, settings.stride - 1, settings.stride);
  }
  const int64_t offset = settings.pad_begin + settings.pad_end - Extent(settings) + settings.stride;
  return IsCeilMode(attributes) ? Dim::Dynamic()
                                : context.Symbols().Affine(input, 1, offset, settings.stride);
}

template <bool kIsTransposed>
void InferConv(InferContext& context) {
  context.RequireFloat(0);
  context.RequireSameElements({0, 1});
  const int64_t groups = context.Attrs().Int("groups");
  Require(groups >= 1 && groups <= kLargestSetting, "groups is {}, which is out of range", groups);
  if (const Dims* known = context.DimsOf(1) != nullptr ? context.DimsOf(1) : context.DimsOf(0)) {
    const size_t rank = std::max<size_t>(known->size(), 2) - 2;
    CheckSettings(context.Attrs(), rank, kIsTransposed ? -kLargestSetting : 0);
    Dims dims = context.DimsOfRank(0, rank + 2);
    const Dims weights = context.DimsOfRank(1, rank + 2);
    Unify(dims.back(), context.Symbols().Affine(weights.back(), groups, 0),
          "the channels of the input and the weights");
    Require(!weights[0].IsKnown() || weights[0].Size() % groups == 0,
            "{} output channels do not split into {} groups", weights[0].Size(), groups);
    for (size_t axis = 0; axis < rank; ++axis) {
      dims[axis + 1] = (kIsTransposed ? TransposedSize : OutputSize)(context, axis, rank, dims[axis + 1],
                                                                     weights[axis + 1]);
    }
    dims.back() = weights[0];
    context.Output().dims = std::move(dims);
  }
  CheckEpilogue(context);
}

void InferMaxPool(InferContext& context) {
  context.RequireNumber(0);
  const std::vector<int64_t>& kernel = context.Attrs().Ints("kernel");
  CheckSettings(context.Attrs(), kernel.size());
  CheckSetting(context.Attrs(), "kernel", kernel.size(), 1);
  Dims dims = context.DimsOfRank(0, kernel.size() + 2);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    dims[axis + 1] = OutputSize(context, axis, kernel.size(), dims[axis + 1], kernel[axis]);
  }
  context.Output().dims = std::move(dims);
}

void InferArgMaxPool(InferContext& context) {
  context.Output().element = DataType::kInt64;
  InferMaxPool(context);
}

void InferAveragePool(InferContext& context) {
  context.RequireFloat(0);
  InferMaxPool(context);
}

constexpr AttributeDef kStrides{"strides", AttributeType::kInts};
constexpr AttributeDef kDilations{"dilations", AttributeType::kInts};
constexpr AttributeDef kPads{"pads", AttributeType::kInts};
constexpr AttributeDef kAutoPad{"auto_pad", AttributeType::kString, 0, "explicit|same_upper|same_lower"};
constexpr AttributeDef kKernel{"kernel", AttributeType::kInts};
constexpr AttributeDef kGroups{"groups", AttributeType::kInt, 1};
constexpr AttributeDef kActivationName{"activation", AttributeType::kString, 0, kActivationNames};
constexpr AttributeDef kAlpha{"alpha", AttributeType::kFloat};
constexpr AttributeDef kBeta{"beta", AttributeType::kFloat};

constexpr AttributeDef kConvAttributes[] = {kStrides, kDilations,      kPads,  kAutoPad,
                                            kGroups,  kActivationName, kAlpha, kBeta};
constexpr AttributeDef kConvTransposeAttributes[] = {kStrides,        kDilations, kPads, kGroups,
                                                     kActivationName, kAlpha,     kBeta};
constexpr AttributeDef kMaxPoolAttributes[] = {kStrides, kDilations, kPads, kAutoPad, kKernel, {"ceil_mode"}};
constexpr AttributeDef kAveragePoolAttributes[] = {kStrides,
                                                   kDilations,
                                                   kPads,
                                                   kAutoPad,
                                                   kKernel,
                                                   {"ceil_mode"},
                                                   {"count_include_pad"},
                                                   {"divide", AttributeType::kInt, 1}};

constexpr OpDef kConv{.name = "Conv",
                      .required_inputs = 2,
                      .max_inputs = 4,
                      .attributes = kConvAttributes,
                      .infer = InferConv<false>,
                      .traits = kHasEpilogue | kChannelsLast | kManyTerms,
                      .broadcast_inputs = {kResidualInput}};

constexpr OpDef kAveragePool{.name = "AveragePool",
                             .attributes = kAveragePoolAttributes,
                             .infer = InferAveragePool,
                             .traits = kChannelsLast | kKeepsRange | kManyTerms};

constexpr OpDef kOps[] = {
    kConv,
    QuantizedProduct("QuantizedConv", kConv,
                     [](InferContext& context) { InferQuantizedProduct(context, "Conv"); }),
    {.name = "ConvTranspose",
     .required_inputs = 2,
     .max_inputs = 4,
     .attributes = kConvTransposeAttributes,
     .infer = InferConv<true>,
     .traits = kHasEpilogue | kChannelsLast | kManyTerms,
     .broadcast_inputs = {kResidualInput}},
    {.name = "ArgMaxPool",
     .attributes = kMaxPoolAttributes,
     .infer = InferArgMaxPool,
     .traits = kChannelsLast | kManyTerms},
    {.name = "MaxPool",
     .attributes = kMaxPoolAttributes,
     .infer = InferMaxPool,
     .traits = kChannelsLast | kKeepsRange | kPicksElements | kManyTerms},
    kAveragePool,
    Rescaled("QuantizedAveragePool", kAveragePool,
             [](InferContext& context) { InferRescaled(context, "AveragePool"); }),
};

}  // namespace

std::span<const OpDef> WindowOps() {
  return kOps;
}

bool IsPointwise(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  });
}

Window ConvWindow(const Attributes& attributes, const Shape& input, const Shape& weights) {
  return MakeWindow(attributes, input, weights.begin() + 1);
}

Window TransposedKernel(const Attributes& attributes, const Shape& weights) {
  const size_t rank = weights.Rank() - 2;
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    window[kMaxSpatialRank - rank + axis] = SettingsOf(attributes, axis, rank, weights[axis + 1]);
  }
  return window;
}

Window TransposedWindow(const Attributes& attributes, const Shape& input, const Shape& weights) {
  const size_t rank = input.Rank() - 2;
  Window window = TransposedKernel(attributes, weights);
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis = window[kMaxSpatialRank - rank + i];
    axis.input = input[i + 1];
    axis.output = axis.input * axis.stride + Overhang(axis);
  }
  return window;
}

Window PoolWindow(const Attributes& attributes, const Shape& input) {
  return MakeWindow(attributes, input, attributes.Ints("kernel").data());
}

}  // namespace plait

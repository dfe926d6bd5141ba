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

/// How the size of the output follows from an axis.
struct Rounding {
  bool is_explicit = true;
  bool is_same_upper = false;
  bool is_pool = false;
  bool is_ceil_mode = false;
};

Rounding RoundingOf(const Attributes& attributes) {
  const std::string& auto_pad = attributes.String("auto_pad");
  const bool is_pool = attributes.Find("ceil_mode") != nullptr;
  return {auto_pad == "explicit", auto_pad == "same_upper", is_pool,
          is_pool && attributes.Int("ceil_mode") != 0};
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

WindowAxis Resolve(const Rounding& rounding, WindowAxis axis, int64_t input) {
  axis.input = input;
  if (!rounding.is_explicit) {
    axis.output = DivideUp(input, axis.stride);
    const int64_t total = std::max<int64_t>(0, (axis.output - 1) * axis.stride - input + Extent(axis));
    axis.pad_begin = rounding.is_same_upper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return axis;
  }
  const int64_t padded = CheckedAdd(input, axis.pad_begin + axis.pad_end);
  if (input == 0 && padded == Extent(axis) - 1 && !rounding.is_pool) {
    // Such padding keeps the length, as `auto_pad` does.
    axis.output = 0;
    return axis;
  }
  // ONNX's shape inference rounds towards zero, so a pool that overhangs a short axis has one window all the
  // same.
  const bool rounds_up = rounding.is_ceil_mode || (rounding.is_pool && padded < Extent(axis));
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
  const Rounding rounding = RoundingOf(attributes);
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    window[kMaxSpatialRank - rank + axis] =
        Resolve(rounding, SettingsOf(attributes, axis, rank, kernel[axis]), input[axis + 1]);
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

Dim SizeAfter(InferContext& context, const Rounding& rounding, const WindowAxis& settings, Dim input) {
  if (input.IsKnown()) {
    return Resolve(rounding, settings, input.Size()).output;
  }
  if (!rounding.is_explicit) {
    return context.Symbols().Affine(input, 1, settings.stride - 1, settings.stride);
  }
  const int64_t offset = settings.pad_begin + settings.pad_end - Extent(settings) + settings.stride;
  return rounding.is_ceil_mode ? Dim::Dynamic() : context.Symbols().Affine(input, 1, offset, settings.stride);
}

Dim OutputSize(InferContext& context, size_t axis, size_t rank, Dim input, Dim kernel) {
  if (!kernel.IsKnown()) {
    return Dim::Dynamic();
  }
  Require(kernel.Size() >= 1, "the kernel is empty");
  return SizeAfter(context, RoundingOf(context.Attrs()),
                   SettingsOf(context.Attrs(), axis, rank, kernel.Size()), input);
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

// The pool of a PooledConv has two axes. It is small, so that the limits on its result bound the work.
constexpr size_t kPooledRank = 2;
constexpr int64_t kLargestPooledSetting = 4;

bool IsSmallPool(const Attributes& attributes) {
  const auto fits = [&](std::string_view name, size_t length, int64_t least) {
    const std::vector<int64_t>& list = attributes.Ints(name);
    return list.size() == length && std::ranges::min(list) >= least &&
           std::ranges::max(list) <= kLargestPooledSetting;
  };
  return fits("pool_kernel", kPooledRank, 1) && fits("pool_strides", kPooledRank, 1) &&
         fits("pool_pads", 2 * kPooledRank, 0);
}

Rounding PooledRoundingOf(const Attributes& attributes) {
  return {.is_pool = true, .is_ceil_mode = attributes.Int("pool_ceil_mode") != 0};
}

WindowAxis PooledSettingsOf(const Attributes& attributes, size_t axis) {
  const std::vector<int64_t>& pads = attributes.Ints("pool_pads");
  return {.kernel = attributes.Ints("pool_kernel")[axis],
          .stride = attributes.Ints("pool_strides")[axis],
          .pad_begin = pads[axis],
          .pad_end = pads[kPooledRank + axis]};
}

void InferPooledConv(InferContext& context) {
  const Attributes& attributes = context.Attrs();
  Require(IsSmallPool(attributes), "the pool must have a kernel, strides and pads for {} axes, of at most {}",
          kPooledRank, kLargestPooledSetting);
  InferConv<false>(context);
  if (std::optional<Dims>& dims = context.Output().dims) {
    Require(dims->size() == kPooledRank + 2, "there must be {} spatial axes", kPooledRank);
    for (size_t axis = 0; axis < kPooledRank; ++axis) {
      Dim& size = (*dims)[axis + 1];
      size = SizeAfter(context, PooledRoundingOf(attributes), PooledSettingsOf(attributes, axis), size);
    }
  }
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
constexpr AttributeDef kPooledConvAttributes[] = {kStrides,
                                                  kDilations,
                                                  kPads,
                                                  kAutoPad,
                                                  kGroups,
                                                  kActivationName,
                                                  kAlpha,
                                                  kBeta,
                                                  {"pool_kernel", AttributeType::kInts},
                                                  {"pool_strides", AttributeType::kInts},
                                                  {"pool_pads", AttributeType::kInts},
                                                  {"pool_ceil_mode"}};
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
    // Not kHasEpilogue, since nothing can be added to it after the pool.
    {.name = "PooledConv",
     .required_inputs = 2,
     .max_inputs = 3,
     .attributes = kPooledConvAttributes,
     .infer = InferPooledConv,
     .traits = kChannelsLast | kManyTerms},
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

Window PoolWindowAfter(const Attributes& attributes, const Window& conv) {
  Window window;
  for (size_t axis = 0; axis < kPooledRank; ++axis) {
    const size_t place = kMaxSpatialRank - kPooledRank + axis;
    window[place] =
        Resolve(PooledRoundingOf(attributes), PooledSettingsOf(attributes, axis), conv[place].output);
  }
  return window;
}

std::optional<Attributes> PooledConvAttributes(const Attributes& conv, const Attributes& pool) {
  const auto list = [&](std::string_view name, size_t length, int64_t otherwise) {
    return pool.Ints(name).empty() ? std::vector<int64_t>(length, otherwise) : pool.Ints(name);
  };
  Attributes both = conv;
  both.Set("pool_kernel", pool.Ints("kernel"));
  both.Set("pool_strides", list("strides", kPooledRank, 1));
  both.Set("pool_pads", list("pads", 2 * kPooledRank, 0));
  both.Set("pool_ceil_mode", pool.Int("ceil_mode"));
  const bool is_plain =
      RoundingOf(pool).is_explicit && std::ranges::max(list("dilations", kPooledRank, 1)) == 1;
  return is_plain && IsSmallPool(both) ? std::optional(both) : std::nullopt;
}

}  // namespace plait

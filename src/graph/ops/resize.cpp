#include "graph/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "core/element.hpp"
#include "core/strides.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

constexpr size_t kScalesInput = 1;
constexpr size_t kSizesInput = 2;
constexpr size_t kAxesInput = 3;
constexpr std::string_view kCoordinateNames =
    "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric";
constexpr std::string_view kRoundingNames = "round_prefer_floor|round_prefer_ceil|floor|ceil";

Dim ScaledSize(SymbolTable& symbols, Dim size, double scale) {
  Require(scale > 0 && scale < 0x1p31, "the scale {} is out of range", scale);
  if (scale == std::floor(scale)) {
    return symbols.Affine(size, static_cast<int64_t>(scale), 0);
  }
  if (!size.IsKnown()) {
    return Dim::Dynamic();
  }
  // In f32, as exporters expect: 10 times 0.7f is 7.
  const float scaled = static_cast<float>(size.Size()) * static_cast<float>(scale);
  Require(scaled < 0x1p62, "the scale {} is out of range", scale);
  return static_cast<int64_t>(scaled);
}

Dims NewSizes(InferContext& context, const Dims& input, const std::vector<size_t>& axes) {
  Dims sizes = UnknownDims(axes.size());
  if (context.Has(kSizesInput)) {
    sizes = context.List(kSizesInput).value_or(sizes);
    Require(sizes.size() == axes.size(), "{} axes cannot have {} sizes", axes.size(), sizes.size());
  } else if (const auto scales = context.Floats(kScalesInput)) {
    Require(scales->size() == axes.size(), "{} axes cannot have {} scales", axes.size(), scales->size());
    for (size_t i = 0; i < axes.size(); ++i) {
      sizes[i] = ScaledSize(context.Symbols(), input[axes[i]], (*scales)[i]);
    }
  }
  return sizes;
}

void InferResize(InferContext& context) {
  Require(context.Has(kScalesInput) != context.Has(kSizesInput),
          "exactly one of scales and sizes must be given");
  if (context.Has(kScalesInput)) {
    context.RequireFloat(kScalesInput);
  }
  if (context.Attrs().String("mode") == "linear") {
    context.RequireFloat(0);
  }
  const Dims* input = context.DimsOf(0);
  if (input == nullptr) {
    return;
  }
  const auto axes = context.Axes(kAxesInput, input->size());
  Dims& dims = context.Output().dims.emplace(axes ? *input : UnknownDims(input->size()));
  if (!axes) {
    return;
  }
  const Dims sizes = NewSizes(context, *input, *axes);
  for (size_t i = 0; i < axes->size(); ++i) {
    Require(dims[(*axes)[i]] != 0 || sizes[i].Size() <= 0, "an empty axis cannot be resized to {}",
            sizes[i].Size());
    dims[(*axes)[i]] = sizes[i];
  }
}

constexpr AttributeDef kAttributes[] = {{"mode", AttributeType::kString, 0, "nearest|linear"},
                                        {"coordinates", AttributeType::kString, 0, kCoordinateNames},
                                        {"rounding", AttributeType::kString, 0, kRoundingNames}};

constexpr OpDef kOps[] = {
    {.name = "Resize",
     .max_inputs = 4,
     .attributes = kAttributes,
     .infer = InferResize,
     .traits = kAnyAxisOrder,
     .shape_inputs = {kScalesInput, kSizesInput, kAxesInput},
     .axes_input = kAxesInput},
};

}  // namespace

std::span<const OpDef> ResizeOps() {
  return kOps;
}

ResizeMap::ResizeMap(const Attributes& attributes, const WorkingMemDescriptor& tensors)
    : linear_(attributes.String("mode") == "linear"),
      coordinates_(
          static_cast<Coordinates>(FindChoice(kCoordinateNames, attributes.String("coordinates")).value())),
      rounding_(static_cast<Rounding>(FindChoice(kRoundingNames, attributes.String("rounding")).value())) {
  const Shape& input = tensors.Input(0).shape;
  const Shape& output = tensors.Output().shape;
  for (size_t axis = 0; axis < input.Rank(); ++axis) {
    axes_[axis] = {input[axis], output[axis], static_cast<double>(output[axis]),
                   static_cast<double>(input[axis])};
  }
  if (tensors.HasInput(kScalesInput)) {
    const PlannedTensor& scales = tensors.Input(kScalesInput);
    const Shape axes = AxesOf(tensors, kAxesInput, input.Rank());
    for (size_t i = 0; i < axes.Rank(); ++i) {
      axes_[axes[i]].numerator = LoadFloat(scales.type, scales.data, static_cast<int64_t>(i));
      axes_[axes[i]].denominator = 1;
      axes_[axes[i]].is_given = true;
    }
  }
}

template <class Real>
Real ResizeMap::Source(const Axis& axis, Real position) const {
  const auto input = static_cast<Real>(axis.input);
  const auto output = static_cast<Real>(axis.output);
  const auto unscale = [&](Real length) {
    return length * static_cast<Real>(axis.denominator) / static_cast<Real>(axis.numerator);
  };
  constexpr Real kHalf = 0.5;
  const Real half_pixel = unscale(position + kHalf) - kHalf;
  switch (coordinates_) {
    case Coordinates::kHalfPixel:
      return half_pixel;
    case Coordinates::kHalfPixelSymmetric:
      return half_pixel + (input - unscale(output)) / 2;
    case Coordinates::kPytorchHalfPixel:
      return axis.output > 1 ? half_pixel : 0;
    case Coordinates::kAlignCorners:
      return axis.output > 1 ? position * (input - 1) / (output - 1) : 0;
    case Coordinates::kAsymmetric:
      break;
  }
  return unscale(position);
}

double ResizeMap::Round(double source) const {
  switch (rounding_) {
    case Rounding::kPreferFloor:
      return std::ceil(source - 0.5);
    case Rounding::kPreferCeil:
      return std::floor(source + 0.5);
    case Rounding::kFloor:
      return std::floor(source);
    case Rounding::kCeil:
      break;
  }
  return std::ceil(source);
}

ResizeTap ResizeMap::Tap(size_t axis, int64_t output_position) const {
  const Axis& sizes = axes_[axis];
  // Linear weights change smoothly, so they gain nothing from the narrower type.
  const double unclamped = sizes.is_given && !linear_ && !IsIdentity(axis)
                               ? Source(sizes, static_cast<float>(output_position))
                               : Source(sizes, static_cast<double>(output_position));
  const double source = std::clamp(unclamped, 0.0, static_cast<double>(sizes.input - 1));
  const auto low = static_cast<int64_t>(linear_ ? source : Round(source));
  const double weight = linear_ ? source - static_cast<double>(low) : 0;
  return {low, weight > 0 ? low + 1 : low, weight};
}

bool ResizeMap::IsIdentity(size_t axis) const {
  return axes_[axis].numerator == axes_[axis].denominator;
}

}  // namespace plait

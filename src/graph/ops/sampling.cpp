#include "graph/ops/sampling.hpp"

#include <algorithm>
#include <cmath>

#include "core/element.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

constexpr size_t kGridInput = 1;
constexpr size_t kBoxesInput = 1;
constexpr size_t kImagesInput = 2;
constexpr int64_t kCorners = 4;

constexpr std::string_view kGridModes = "linear|nearest|cubic";
constexpr std::string_view kPaddings = "zeros|border|reflection";
constexpr std::string_view kCoordinates = "half_pixel|align_corners|pixels";
constexpr std::string_view kRegionModes = "average|max|max_pixel";

constexpr double kGridSlope = -0.75;
/// Beyond any image, and still exact in a double.
constexpr double kFar = 0x1p48;
constexpr int64_t kMostSamples = 1 << 10;

template <class Enum>
Enum ChoiceOf(const Attributes& attributes, std::string_view name, std::string_view choices) {
  return static_cast<Enum>(FindChoice(choices, attributes.String(name)).value());
}

void RequirePixels(const Dims& image) {
  Require(std::count(image.begin() + 1, image.end() - 1, Dim(0)) == 0, "an empty image cannot be sampled");
}

void InferGridSample(InferContext& context) {
  context.RequireFloat(0);
  context.RequireFloat(kGridInput);
  const Dims* x = context.DimsOf(0);
  const Dims* grid = context.DimsOf(kGridInput);
  if (x != nullptr) {
    Require(x->size() >= 3 && x->size() - 2 <= kMaxSpatialRank, "there must be 1 to {} spatial axes",
            kMaxSpatialRank);
    RequirePixels(*x);
  }
  if (grid == nullptr) {
    return;
  }
  Require(grid->size() >= 2, "the grid must have a batch and coordinates");
  Dims& dims = context.Output().dims.emplace(*grid);
  dims.back() = x != nullptr ? x->back() : Dim::Dynamic();
  if (x != nullptr) {
    dims[0] = Unify(grid->front(), x->front(), "the batch sizes of the grid and the input");
    Unify(grid->back(), std::ssize(*x) - 2, "the counts of coordinates and of spatial axes");
  }
}

void InferRoiPool(InferContext& context) {
  context.RequireFloat(0);
  context.RequireFloat(kBoxesInput);
  context.RequireElement(kImagesInput, DataType::kInt64);
  const Attributes& attributes = context.Attrs();
  Require(attributes.Int("height") >= 1 && attributes.Int("width") >= 1, "the output cannot be {} by {}",
          attributes.Int("height"), attributes.Int("width"));
  Require(attributes.Int("samples") >= 0 && attributes.Int("samples") <= kMostSamples,
          "samples is {}, which is out of range", attributes.Int("samples"));
  const Dims x = context.DimsOfRank(0, 4);
  const Dims boxes = context.DimsOfRank(kBoxesInput, 2);
  RequirePixels(x);
  Unify(boxes[1], kCorners, "the coordinates of a box and of two corners");
  context.Output().dims = {
      Unify(boxes[0], context.DimsOfRank(kImagesInput, 1)[0], "the counts of boxes and of their images"),
      attributes.Int("height"), attributes.Int("width"), x[3]};
}

constexpr AttributeDef kGridSampleAttributes[] = {{"mode", AttributeType::kString, 0, kGridModes},
                                                  {"padding", AttributeType::kString, 0, kPaddings},
                                                  {"coordinates", AttributeType::kString, 0, kCoordinates}};
constexpr AttributeDef kRoiPoolAttributes[] = {{"mode", AttributeType::kString, 0, kRegionModes},
                                               {"height", AttributeType::kInt, 1},
                                               {"width", AttributeType::kInt, 1},
                                               {"scale", AttributeType::kFloat, 1},
                                               {"samples"},
                                               {"half_pixel"}};

constexpr OpDef kOps[] = {
    {.name = "GridSample",
     .required_inputs = 2,
     .max_inputs = 2,
     .attributes = kGridSampleAttributes,
     .infer = InferGridSample,
     .traits = kChannelsLast},
    {.name = "RoiPool",
     .required_inputs = 3,
     .max_inputs = 3,
     .attributes = kRoiPoolAttributes,
     .infer = InferRoiPool,
     .traits = kChannelsLast | kManyTerms},
};

/// For numbers nearer than kFar. The baseline instruction set has only a call for std::floor().
int64_t Floor(double value) {
  const auto truncated = static_cast<int64_t>(value);
  return truncated - (value < static_cast<double>(truncated) ? 1 : 0);
}

double CornerOf(const WorkingMemDescriptor& tensors, int64_t box, int64_t index) {
  const PlannedTensor& boxes = tensors.Input(kBoxesInput);
  return LoadFloat(boxes.type, boxes.data, box * boxes.strides[0] + index * boxes.strides[1]);
}

int64_t ImageOf(const WorkingMemDescriptor& tensors, int64_t box) {
  const PlannedTensor& images = tensors.Input(kImagesInput);
  return images.As<const int64_t>()[box * images.strides[0]];
}

}  // namespace

std::span<const OpDef> SamplingOps() {
  return kOps;
}

double CubicWeight(double distance, double slope) {
  const double x = std::abs(distance);
  if (x <= 1) {
    return (x - 1) * (((slope + 2) * x - 1) * x - 1);
  }
  return x < 2 ? slope * (x - 1) * (x - 2) * (x - 2) : 0;
}

GridMap::GridMap(const Attributes& attributes, const WorkingMemDescriptor& tensors)
    : shape_(tensors.Input(0).shape),
      strides_(tensors.Input(0).strides),
      is_double_(tensors.Input(kGridInput).type == DataType::kFloat64),
      mode_(ChoiceOf<Mode>(attributes, "mode", kGridModes)),
      padding_(ChoiceOf<Padding>(attributes, "padding", kPaddings)),
      coordinates_(ChoiceOf<Coordinates>(attributes, "coordinates", kCoordinates)) {}

template <class Real>
Real GridMap::InPixels(Real coordinate, int64_t size) const {
  switch (coordinates_) {
    case Coordinates::kHalfPixel:
      return ((coordinate + 1) * static_cast<Real>(size) - 1) / 2;
    case Coordinates::kAlignCorners:
      return (coordinate + 1) / 2 * static_cast<Real>(size - 1);
    case Coordinates::kPixels:
      break;
  }
  return coordinate;
}

int64_t GridMap::Fold(int64_t position, int64_t size) const {
  if (padding_ != Padding::kReflection) {
    return padding_ == Padding::kBorder ? std::clamp<int64_t>(position, 0, size - 1) : -1;
  }
  // The mirrors stand at the edges of the outer pixels, which then repeat, or at their centres.
  const int64_t repeats = coordinates_ == Coordinates::kHalfPixel ? 1 : 0;
  const int64_t period = std::max<int64_t>(2 * (size - 1 + repeats), 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase - repeats;
}

size_t GridMap::LocateAlong(size_t axis, double coordinate, std::span<Tap, kMaxAxisTaps> taps) const {
  const int64_t size = shape_[axis];
  // Rounding decides which pixel is nearest, so it is that of the grid's type.
  double place = mode_ == Mode::kNearest && !is_double_ ? InPixels(static_cast<float>(coordinate), size)
                                                        : InPixels(coordinate, size);
  if (std::isnan(place)) {
    taps[0] = {0, place};
    return 1;
  }
  place = std::clamp(place, -kFar, kFar);

  size_t count = 0;
  const auto add = [&](int64_t position, double weight) {
    position = position >= 0 && position < size ? position : Fold(position, size);
    if (position >= 0 && weight != 0) {
      taps[count++] = {position * strides_[axis], weight};
    }
  };
  const int64_t low = Floor(place);
  const double fraction = place - static_cast<double>(low);
  if (mode_ == Mode::kLinear) {
    add(low, 1 - fraction);
    add(low + 1, fraction);
  } else if (mode_ == Mode::kNearest) {
    add(fraction > 0.5 || (fraction == 0.5 && low % 2 != 0) ? low + 1 : low, 1);
  } else {
    for (int step = -1; step <= 2; ++step) {
      add(low + step, CubicWeight(step - fraction, kGridSlope));
    }
  }
  return count;
}

std::span<const Tap> GridMap::Locate(const Point& point, Taps& storage) const {
  const size_t axes = shape_.Rank() - 2;
  size_t count = LocateAlong(axes, point[0], std::span(storage).first<kMaxAxisTaps>());
  for (size_t i = 1; i < axes; ++i) {
    std::array<Tap, kMaxAxisTaps> taps;
    const size_t factor = LocateAlong(axes - i, point[i], taps);
    // The taps so far are needed until the last, so their own place is filled last.
    for (size_t j = factor; j-- > 0;) {
      for (size_t k = 0; k < count; ++k) {
        storage[j * count + k] = {storage[k].offset + taps[j].offset, storage[k].weight * taps[j].weight};
      }
    }
    count *= factor;
  }
  return std::span(storage).first(count);
}

Region::Settings::Settings(const Attributes& attributes)
    : mode(ChoiceOf<Mode>(attributes, "mode", kRegionModes)),
      scale(attributes.Float("scale")),
      samples(attributes.Int("samples")),
      half_pixel(attributes.Int("half_pixel") != 0) {}

void Region::CheckAll(const Settings& settings, const WorkingMemDescriptor& tensors) {
  const int64_t batch = tensors.Input(0).shape[0];
  for (int64_t box = 0; box < tensors.Output().shape[0]; ++box) {
    const int64_t image = ImageOf(tensors, box);
    Require(image >= 0 && image < batch, "box {} is in image {}, of a batch of {}", box, image, batch);
    for (int64_t index = 0; index < kCorners; ++index) {
      const double corner = CornerOf(tensors, box, index);
      Require(std::abs(corner * settings.scale) < kFar, "box {} has the coordinate {}", box, corner);
    }
  }
}

Region::Region(const Settings& settings, const WorkingMemDescriptor& tensors, int64_t box)
    : mode_(settings.mode),
      is_double_(tensors.Input(kBoxesInput).type == DataType::kFloat64),
      image_(ImageOf(tensors, box) * tensors.Input(0).strides[0]) {
  const PlannedTensor& x = tensors.Input(0);
  const auto edge = [&](int64_t index) {
    const double scaled = Narrow(CornerOf(tensors, box, index) * settings.scale);
    return mode_ == Mode::kMaxPixel ? std::round(scaled) : Narrow(scaled - (settings.half_pixel ? 0.5 : 0));
  };
  for (const int64_t i : {0, 1}) {
    const double start = edge(1 - i);
    const double length = Narrow(edge(3 - i) - start) + (mode_ == Mode::kMaxPixel ? 1 : 0);
    const bool may_be_thin = settings.half_pixel && mode_ != Mode::kMaxPixel;
    const double bin = Narrow((may_be_thin ? length : std::max(length, 1.0)) /
                              static_cast<double>(tensors.Output().shape[i + 1]));
    axes_[i] = {x.shape[i + 1], x.strides[i + 1], start, bin,
                settings.samples > 0 ? static_cast<double>(settings.samples) : std::max(std::ceil(bin), 0.0)};
  }
}

Region::Bin Region::BinOf(const Axis& axis, int64_t position) const {
  const auto index = static_cast<double>(position);
  const auto size = static_cast<double>(axis.size);
  const auto within = [](double value, double most) {
    return static_cast<int64_t>(std::clamp(value, 0.0, most));
  };
  if (mode_ == Mode::kMaxPixel) {
    return {0, within(axis.start + std::floor(Narrow(index * axis.bin)), size),
            within(axis.start + std::ceil(Narrow((index + 1) * axis.bin)), size), true};
  }
  const double start = axis.start + index * axis.bin;
  constexpr double kWidestWholeBin = 8;
  if (axis.bin <= kWidestWholeBin) {
    return {start, 0, static_cast<int64_t>(axis.samples), true};
  }
  // A box far larger than the image takes no longer than one that covers it.
  const double step = axis.bin / axis.samples;
  const int64_t begin = within((-2 - start) / step, axis.samples);
  const int64_t end = within((size + 2 - start) / step, axis.samples);
  return {start, begin, end, static_cast<double>(end - begin) == axis.samples};
}

Region::Sample Region::SampleOf(const Axis& axis, const Bin& bin, int64_t index) const {
  if (mode_ == Mode::kMaxPixel) {
    return {{{{index * axis.stride, 1}}}, 1};
  }
  const double share = 1 / axis.samples;
  const double place = bin.start + (static_cast<double>(index) + 0.5) * axis.bin * share;
  if (place < -1 || place > static_cast<double>(axis.size)) {
    return {};
  }
  const double held = std::clamp(place, 0.0, static_cast<double>(axis.size - 1));
  const auto low = static_cast<int64_t>(held);
  const double fraction = held - static_cast<double>(low);
  const double total = mode_ == Mode::kAverage ? share : 1;
  return {{{{low * axis.stride, (1 - fraction) * total},
            {std::min(low + 1, axis.size - 1) * axis.stride, fraction * total}}},
          2};
}

}  // namespace plait

#include "inputs/picture_input.hpp"

#include <algorithm>
#include <cmath>

#include "files/picture.hpp"
#include "tensors/elements.hpp"
#include "tensors/quantization.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

/// A mean or a scale, with where it came from.
struct Setting {
  std::string text;
  std::string origin;
  bool is_default = false;

  /// One for each channel.
  std::vector<double> Values(int64_t channels) const {
    std::vector<double> values;
    for (const std::string_view part : Split(text, ",")) {
      // A scale is easier to write as a quotient: 1/255.
      const std::vector<std::string_view> terms = Split(part, "/");
      const double divisor = terms.size() == 1 ? 1 : ParseFloat(terms[1]).value_or(NAN);
      values.push_back(ParseFloat(terms[0]).value_or(NAN) / divisor);
      if (terms.size() > 2 || !std::isfinite(values.back())) {
        FailInput("{}: {} is not a number", origin, Quoted(part));
      }
    }
    if (values.size() != 1 && std::ssize(values) != channels) {
      FailInput("{} has {} values, but the picture has {} channel(s)", origin, values.size(), channels);
    }
    values.resize(channels, values[0]);
    return values;
  }
};

Setting Choose(const std::string& name, const std::string& given,
               const std::map<std::string, std::string>& metadata, const std::string& otherwise) {
  if (!given.empty()) {
    return {given, "--" + name};
  }
  const auto stored = metadata.find("image." + name);
  return stored != metadata.end() ? Setting{stored->second, "the model's image." + name}
                                  : Setting{otherwise, "the default --" + name, true};
}

/// The mean and the scale that take a pixel to an input's value.
struct Normalization {
  Setting mean;
  Setting scale;
  bool gives_reals = false;  ///< Which a quantised input has yet to have as its integers.
};

/// A quantised input's range was measured on normalised pictures, so black and white lie at its ends,
/// whatever the normalisation was. With 8 bits, each step is then one of a pixel.
Normalization ChooseNormalization(const TensorInfo& input, const PictureOptions& options,
                                  const std::map<std::string, std::string>& metadata) {
  const DataType type = input.type.element;
  if (options.is_raw) {
    if (type != DataType::kInt8 && type != DataType::kUInt8) {
      FailInput("--raw-pixels is for an input of i8 or u8, and this is {}", ToString(input.type));
    }
    return {{"0", "--raw-pixels"}, {"1", "--raw-pixels"}};
  }
  const bool takes_reals = IsFloat(type) || input.quantization;
  Normalization chosen{Choose("mean", options.mean, metadata, "0"),
                       Choose("scale", options.scale, metadata, takes_reals ? "1/255" : "1"), takes_reals};
  if (input.quantization && BitsOf(type) == 8 && chosen.mean.is_default && chosen.scale.is_default) {
    const std::string origin = "to fill the quantised range";
    return {{type == DataType::kInt8 ? "128" : "0", origin}, {"1", origin}};
  }
  return chosen;
}

/// Networks that halve a picture five times and join the levels again need a multiple of 32.
int64_t FreeSize(int64_t size) {
  constexpr int64_t kMultiple = 32;
  return std::max<int64_t>((size + kMultiple / 2) / kMultiple, 1) * kMultiple;
}

std::vector<double> Arrange(const Picture& picture, bool channels_first, bool bgr,
                            const std::vector<double>& mean, const std::vector<double>& scale) {
  const int64_t area = picture.height * picture.width;
  const int64_t channels = picture.channels;
  std::vector<double> values(picture.pixels.size());
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float value = picture.pixels[pixel * channels + (bgr ? channels - 1 - channel : channel)];
      values[channels_first ? channel * area + pixel : pixel * channels + channel] =
          (value - mean[channel]) * scale[channel];
    }
  }
  return values;
}

}  // namespace

std::optional<PictureLayout> LayoutOf(const Shape& shape) {
  const size_t rank = shape.Rank();
  if (rank != 3 && rank != 4) {
    return std::nullopt;
  }
  const auto has_channels = [&](size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (has_channels(rank - 3)) {
    return PictureLayout{.channel_axis = rank - 3, .height_axis = rank - 2};
  }
  if (has_channels(rank - 1)) {
    return PictureLayout{.channel_axis = rank - 1, .height_axis = rank - 3};
  }
  return std::nullopt;
}

Tensor PictureInput(std::string_view bytes, const TensorInfo& input, Shape shape,
                    const PictureOptions& options, const std::map<std::string, std::string>& metadata,
                    const Notify& notify) {
  const DataType type = input.type.element;
  const std::optional<PictureLayout> layout = LayoutOf(shape);
  if (!layout) {
    FailInput(
        "a picture needs a height, a width and 1 or 3 channels, but the input is {}; give a .npy file, or "
        "the unknown sizes with --shape",
        ToString(input.type));
  }
  const int64_t channels = shape[layout->channel_axis];
  Picture original = DecodePicture(bytes, channels, notify);
  if (options.is_raw && type == DataType::kInt8) {
    for (float& pixel : original.pixels) {
      pixel = static_cast<int8_t>(std::lround(pixel));
    }
  }
  int64_t& height = shape[layout->height_axis];
  int64_t& width = shape[layout->height_axis + 1];
  if (height == kDynamic || width == kDynamic) {
    notify(
        "the model leaves the size open, so it is the picture's, to a multiple of 32; --shape sets another");
  }
  height = height == kDynamic ? FreeSize(original.height) : height;
  width = width == kDynamic ? FreeSize(original.width) : width;
  shape[0] = shape[0] == kDynamic ? 1 : shape[0];

  const bool channels_first = layout->channel_axis < layout->height_axis;
  const auto [mean, scale, gives_reals] = ChooseNormalization(input, options, metadata);
  const std::vector<double> one = Arrange(Resize(original, height, width), channels_first, options.bgr,
                                          mean.Values(channels), scale.Values(channels));
  std::vector<double> values(shape.Elements());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = gives_reals ? one[i % one.size()] : std::round(one[i % one.size()]);
  }
  notify(Format("{}x{} pixels as {}, {}, channels {}; mean {} ({}), scale {} ({})", original.width,
                original.height, TypeAndShape(type, shape),
                channels == 1 ? "grey"
                : options.bgr ? "BGR"
                              : "RGB",
                channels_first ? "first" : "last", Printable(mean.text), mean.origin, Printable(scale.text),
                scale.origin));
  return gives_reals && input.quantization ? Quantize(values, shape, input, notify)
                                           : CastExactly(TensorView::Of(input.name, shape, values), type);
}

}  // namespace plait::runner

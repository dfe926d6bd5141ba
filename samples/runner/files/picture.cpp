#include "files/picture.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include <stb_image.h>

#include <plait/tensor.hpp>

#include "files/exif.hpp"
#include "files/png.hpp"

namespace plait::runner {
namespace {

using namespace std::string_view_literals;

constexpr float kWhite = 255;
constexpr double kWideSteps = 257;  // Of 16 bits, in one of 8.

struct PictureFormat {
  std::string_view start;
  size_t most_pixels_in_byte;  ///< As far as its compression can go.
};

constexpr auto kFormats = std::to_array<PictureFormat>({
    {"\x89PNG", 8256},      // A bit for each pixel, which deflate shrinks 1032 times.
    {"\xff\xd8\xff", 512},  // A bit for each block of 64.
    {"GIF87a", 2731},       // Twelve bits for a run of 4096.
    {"GIF89a", 2731},
    {"BM", 8},
});

const PictureFormat* FormatOf(std::string_view bytes) {
  const auto* found = std::ranges::find_if(
      kFormats, [&](const PictureFormat& format) { return bytes.starts_with(format.start); });
  return found != kFormats.end() ? found : nullptr;
}

/// Feeds stb_image, which makes up zeros for some formats when it reads past the end, and does not say so.
struct Source {
  std::string_view rest;
  bool ran_out = false;

  static int Read(void* user, char* to, int size) {
    Source& source = *static_cast<Source*>(user);
    const size_t count = source.rest.copy(to, static_cast<size_t>(size));
    source.rest.remove_prefix(count);
    source.ran_out = source.ran_out || (count == 0 && size > 0);
    return static_cast<int>(count);
  }
  static void Skip(void* user, int count) {
    std::string_view& rest = static_cast<Source*>(user)->rest;
    rest.remove_prefix(std::min(static_cast<size_t>(count), rest.size()));
  }
  static int IsAtEnd(void* user) { return static_cast<Source*>(user)->rest.empty() ? 1 : 0; }
};

constexpr stbi_io_callbacks kCallbacks{Source::Read, Source::Skip, Source::IsAtEnd};

/// The decoder allocates on the word of the header.
void CheckSize(std::string_view bytes) {
  constexpr size_t kMostPixels = size_t{1} << 28;
  Source source{bytes};
  int width = 0;
  int height = 0;
  const PictureFormat* format = FormatOf(bytes);
  if (format == nullptr || stbi_info_from_callbacks(&kCallbacks, &source, &width, &height, nullptr) == 0) {
    FailInput("the picture's header is damaged, cut short, or of a kind that cannot be decoded");
  }
  // The height of a BMP is negative if its first row is the top one.
  const int64_t rows = std::abs(int64_t{height});
  const auto pixels = static_cast<size_t>(std::abs(width * rows));
  if (pixels / format->most_pixels_in_byte > bytes.size()) {
    FailInput("the picture is cut short: {} bytes cannot hold {}x{} pixels", bytes.size(), width, rows);
  }
  if (pixels > kMostPixels) {
    FailInput("the picture has {}x{} pixels, and at most {} can be read", width, rows, kMostPixels);
  }
}

Picture Blank(int64_t height, int64_t width, int64_t channels) {
  return {height, width, channels, std::vector<float>(Shape{height, width, channels}.Elements())};
}

Picture TurnUpright(const Picture& stored, size_t orientation) {
  const bool transposed = orientation >= 5;
  const bool mirror_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture upright = transposed ? Blank(stored.width, stored.height, stored.channels)
                               : Blank(stored.height, stored.width, stored.channels);
  for (int64_t row = 0; row < stored.height; ++row) {
    for (int64_t column = 0; column < stored.width; ++column) {
      const int64_t y = mirror_rows ? stored.height - 1 - row : row;
      const int64_t x = mirror_columns ? stored.width - 1 - column : column;
      const int64_t place = transposed ? x * upright.width + y : y * upright.width + x;
      std::copy_n(&stored.pixels[(row * stored.width + column) * stored.channels], stored.channels,
                  &upright.pixels[place * stored.channels]);
    }
  }
  return upright;
}

Picture OnWhite(const stbi_us* rgba, int64_t height, int64_t width, int64_t channels, const Notify& notify) {
  Picture picture = Blank(height, width, channels);
  bool is_opaque = true;
  for (int64_t i = 0; i < height * width; ++i, rgba += 4) {
    const float opacity = static_cast<float>(rgba[3] / kWideSteps) / kWhite;
    // The weights are those of ITU-R BT.601.
    const double grey = (299 * rgba[0] + 587 * rgba[1] + 114 * rgba[2]) / 1000.0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto value = static_cast<float>((channels == 1 ? grey : rgba[channel]) / kWideSteps);
      picture.pixels[i * channels + channel] = opacity * value + (1 - opacity) * kWhite;
    }
    is_opaque = is_opaque && opacity == 1;
  }
  if (!is_opaque) {
    notify("its transparent parts were put on white");
  }
  return picture;
}

/// Resizes the middle axis of [outer, from, inner] with a triangle filter, widened when it shrinks so that
/// every input counts.
std::vector<float> ResizeAxis(const std::vector<float>& values, int64_t outer, int64_t from, int64_t to,
                              int64_t inner) {
  std::vector<float> resized(Shape{outer, to, inner}.Elements());
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(step, 1.0);
  for (int64_t position = 0; position < to; ++position) {
    const double centre = (static_cast<double>(position) + 0.5) * step - 0.5;
    const int64_t first = std::max<int64_t>(std::lround(std::ceil(centre - radius)), 0);
    const int64_t last = std::min<int64_t>(std::lround(std::floor(centre + radius)), from - 1);
    for (int64_t line = 0; line < outer * inner; ++line) {
      const int64_t block = line / inner;
      double sum = 0;
      double total_weight = 0;
      for (int64_t tap = first; tap <= last; ++tap) {
        const double weight = radius - std::abs(static_cast<double>(tap) - centre);
        sum += weight * values[(block * from + tap) * inner + line % inner];
        total_weight += weight;
      }
      resized[(block * to + position) * inner + line % inner] = static_cast<float>(sum / total_weight);
    }
  }
  return resized;
}

}  // namespace

bool IsPicture(std::string_view bytes) {
  // A text may start with "BM" too, but has no zero bytes where a BMP has the size of its header.
  return FormatOf(bytes) != nullptr &&
         (!bytes.starts_with("BM") || (bytes.size() > 16 && bytes.substr(16).starts_with("\0\0"sv)));
}

Picture DecodePicture(std::string_view bytes, int64_t channels, const Notify& notify) {
  if (bytes.starts_with("\x89PNG")) {
    CheckPngChunks(bytes);
  }
  CheckSize(bytes);
  Source source{bytes};
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> rgba(
      stbi_load_16_from_callbacks(&kCallbacks, &source, &width, &height, nullptr, STBI_rgb_alpha),
      stbi_image_free);
  if (source.ran_out) {
    FailInput("the picture is cut short");
  }
  if (rgba == nullptr || width <= 0 || height <= 0) {
    const char* reason = rgba == nullptr ? stbi_failure_reason() : "it has no pixels";
    FailInput("the picture cannot be decoded: {}", reason != nullptr ? reason : "it is damaged");
  }
  Picture picture = OnWhite(rgba.get(), height, width, channels, notify);
  const size_t orientation = OrientationOf(bytes);
  if (orientation == 1) {
    return picture;
  }
  notify("it was turned upright, as its Exif data say");
  return TurnUpright(picture, orientation);
}

Picture Resize(const Picture& picture, int64_t height, int64_t width) {
  const int64_t channels = picture.channels;
  const std::vector<float> narrow =
      ResizeAxis(picture.pixels, picture.height, picture.width, width, channels);
  return {height, width, channels, ResizeAxis(narrow, 1, picture.height, height, width * channels)};
}

}  // namespace plait::runner

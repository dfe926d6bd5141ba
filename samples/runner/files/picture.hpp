/// Decoding and resizing pictures.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "errors.hpp"

namespace plait::runner {

struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  std::vector<float> pixels;  ///< [height, width, channels], from 0 to 255, in fractions for 16 bits.
};

/// Whether the bytes start as PNG, JPEG, BMP or GIF do.
bool IsPicture(std::string_view bytes);

/// The picture as a viewer shows it: upright, and on white where it is transparent. `channels` is 1 for grey
/// or 3 for red, green and blue.
Picture DecodePicture(std::string_view bytes, int64_t channels, const Notify& notify);

/// Bilinear with antialiasing, like Pillow's BILINEAR, which most image models were trained behind.
Picture Resize(const Picture& picture, int64_t height, int64_t width);

}  // namespace plait::runner

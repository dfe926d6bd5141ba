#include "samples/scratch.hpp"

#include <cstdlib>
#include <stdexcept>

#include <stb_image_write.h>

#include "files/disk.hpp"

namespace plait::runner {

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "plait-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw std::runtime_error("cannot make a temporary folder");
  }
  folder_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::Write(std::string_view name, std::string_view bytes) const {
  WriteFile(Path(name), bytes);
  return Path(name);
}

std::string EncodePicture(PictureFormat format, int height, int width, const std::vector<uint8_t>& pixels) {
  const int channels = static_cast<int>(pixels.size()) / (height * width);
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
  };
  std::string bytes;
  if (format == PictureFormat::kPng) {
    stbi_write_png_to_func(append, &bytes, width, height, channels, pixels.data(), 0);
  } else if (format == PictureFormat::kBmp) {
    stbi_write_bmp_to_func(append, &bytes, width, height, channels, pixels.data());
  } else {
    stbi_write_jpg_to_func(append, &bytes, width, height, channels, pixels.data(), /*quality=*/100);
  }
  return bytes;
}

}  // namespace plait::runner

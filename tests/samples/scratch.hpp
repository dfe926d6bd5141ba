/// Files for the runner to read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "files/npy.hpp"

namespace plait::runner {

/// A folder that goes with its test.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string Path(std::string_view name) const { return folder_ / name; }
  /// Returns the path.
  std::string Write(std::string_view name, std::string_view bytes) const;

  template <class T>
  std::string WriteNpy(std::string_view name, const Shape& shape, const std::vector<T>& values) const {
    return Write(name, EncodeNpy(TensorView::Of("", shape, values)));
  }

 private:
  std::filesystem::path folder_;
};

enum class PictureFormat { kPng, kBmp, kJpeg };

/// `pixels` is [height, width, channels].
std::string EncodePicture(PictureFormat format, int height, int width, const std::vector<uint8_t>& pixels);

template <class T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  const std::span<const T> elements = tensor.As<T>();
  return {elements.begin(), elements.end()};
}

}  // namespace plait::runner

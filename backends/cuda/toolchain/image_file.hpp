/// One image in a file: an entry of the cache, or what SaveImage() writes.
#pragma once

#include <filesystem>

#include <plait/cuda/toolchain.hpp>

#include "core/digest.hpp"
#include "os/file.hpp"

namespace plait::cuda {

struct ImageFile {
  Digest key;  ///< All zeros outside the cache.
  SharedImage image;
};

size_t FileSizeOf(const Image& image);
void WriteImageFile(const std::filesystem::path& path, const Digest& key, const Image& image,
                    os::AtLink at_link);
ImageFile ReadImageFile(const std::filesystem::path& path);

}  // namespace plait::cuda

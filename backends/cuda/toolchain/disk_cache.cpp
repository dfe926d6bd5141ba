#include "backends/cuda/toolchain/disk_cache.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/toolchain/image_file.hpp"
#include "core/fail.hpp"
#include "os/file.hpp"

namespace plait::cuda {
namespace {

constexpr std::string_view kExtension = ".cached";

bool IsEntry(const std::filesystem::path& path) {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  const std::string name = path.filename().string();
  return name.find_first_not_of("0123456789abcdef") == kDigits && name.substr(kDigits) == kExtension;
}

size_t TotalSize(const std::vector<os::FileStatus>& files) {
  size_t bytes = 0;
  for (const os::FileStatus& file : files) {
    bytes += file.size;
  }
  return bytes;
}

}  // namespace

DiskCache::DiskCache(std::filesystem::path folder, size_t most_bytes)
    : folder_(std::move(folder)), most_bytes_(most_bytes) {}

SharedImage DiskCache::Find(const Digest& key) const {
  if (folder_.empty()) {
    return nullptr;
  }
  try {
    const ImageFile file = ReadImageFile(PathOf(key));
    if (file.key != key) {
      return nullptr;
    }
    os::MarkModified(PathOf(key));
    return file.image;
  } catch (const Error&) {
    return nullptr;
  }
}

void DiskCache::Store(const Digest& key, const Image& image) const {
  if (folder_.empty() || FileSizeOf(image) > most_bytes_ || !os::MakeFolders(folder_)) {
    return;
  }
  try {
    WriteImageFile(PathOf(key), key, image, os::AtLink::kLink);
  } catch (const Error&) {
    return;
  }
  os::MarkModified(PathOf(key));
  Trim();
}

size_t DiskCache::Bytes() const {
  return folder_.empty() ? 0 : TotalSize(Entries());
}

std::filesystem::path DiskCache::PathOf(const Digest& key) const {
  std::string name;
  for (const uint8_t byte : key) {
    name += Format("{:02x}", byte);
  }
  return os::PathIn(folder_, name.append(kExtension));
}

std::vector<os::FileStatus> DiskCache::Entries() const {
  std::vector<os::FileStatus> files = os::ListFiles(folder_);
  std::erase_if(files, [](const os::FileStatus& file) { return !IsEntry(file.path); });
  return files;
}

void DiskCache::Trim() const {
  std::vector<os::FileStatus> entries = Entries();
  std::ranges::sort(entries, {}, &os::FileStatus::modified);
  size_t bytes = TotalSize(entries);
  for (const os::FileStatus& entry : entries) {
    if (bytes > most_bytes_ && os::RemoveFile(entry.path)) {
      bytes -= entry.size;
    }
  }
}

}  // namespace plait::cuda

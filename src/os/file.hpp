/// Files. Failures throw ErrorCode::kFileAccess or kOutOfMemory, with the path and the system's reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "core/bytes.hpp"

namespace plait::os {

/// A regular file, open for reading.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  uint64_t Size() const { return size_; }
  SharedBytes Read(uint64_t offset, size_t size, const ByteSource& source) const;
  void ReadInto(uint64_t offset, std::span<std::byte> to) const;
  /// All of it, in pages that other processes share. Only on request, since a mapped file that another
  /// process cuts short kills its reader.
  SharedBytes Map() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

/// `folder / name`, for a relative `name`. Out of memory, libstdc++ 12's operator can crash on a folder that
/// ends in "/".
std::filesystem::path PathIn(const std::filesystem::path& folder, std::string_view name);

/// The absolute path of something that exists, with every symbolic link followed.
std::filesystem::path RealPath(const std::filesystem::path& path);

/// What is replaced where the path is a symbolic link.
enum class AtLink {
  kTarget,
  kLink,  ///< For a cache, where a link that somebody has planted must not lead a write out of the folder.
};

/// Writes the pieces end to end. The file has either its old content or all of the new, whatever happens.
void ReplaceFile(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces,
                 AtLink at_link = AtLink::kTarget);

}  // namespace plait::os

/// Reading and writing whole files. All of these throw ErrorCode::kFileAccess.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace plait::runner {

std::string ReadFile(const std::filesystem::path& path);

/// A file that lies whole on the disk beside its place, and leaves an older one there alone until Commit().
/// The place of a symbolic link is its target's. A device or a pipe is written to at once.
class PendingFile {
 public:
  PendingFile(std::filesystem::path path, std::string_view bytes);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void Commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path partial_;  ///< Empty if there is none.
};

inline void WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  PendingFile(path, bytes).Commit();
}

/// Whether it is /dev/fd/N or the like, or a link to that.
bool NamesDescriptor(const std::filesystem::path& path);

void CreateFolder(const std::filesystem::path& path);

}  // namespace plait::runner

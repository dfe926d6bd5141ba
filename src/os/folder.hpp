/// Folders, and what they record of their files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::os {

struct FileStatus {
  std::filesystem::path path;
  uint64_t size = 0;
  int64_t modified = 0;  ///< In nanoseconds.

  bool operator==(const FileStatus&) const = default;
};

/// The regular file that `path` leads to, under its real path.
std::optional<FileStatus> FindFile(const std::filesystem::path& path);
/// Of all that is right in it. Empty if it cannot be read.
std::vector<std::string> ListNames(const std::filesystem::path& folder);
/// The regular files that are right in it, without links. Empty if it cannot be read.
std::vector<FileStatus> ListFiles(const std::filesystem::path& folder);

/// Each tells whether it worked.
bool MakeFolders(const std::filesystem::path& path);
bool RemoveFile(const std::filesystem::path& path);
bool MarkModified(const std::filesystem::path& path);

/// A new folder that only this user can enter, which goes with all that is in it. Failures throw
/// ErrorCode::kFileAccess.
class PrivateFolder {
 public:
  PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  /// It is absolute.
  const std::filesystem::path& Path() const { return path_; }
  void Write(std::string_view name, std::string_view content) const;
  /// Empty if there is no such file.
  std::string Read(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace plait::os

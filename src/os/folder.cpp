#include "os/folder.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include <dirent.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/fail.hpp"
#include "os/file.hpp"
#include "os/host.hpp"

namespace plait::os {
namespace {

std::optional<FileStatus> StatusOf(const std::filesystem::path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  constexpr uint64_t kNanoseconds = 1'000'000'000;
  return FileStatus{path, static_cast<uint64_t>(status.st_size),
                    static_cast<int64_t>(status.st_mtim.tv_sec * kNanoseconds + status.st_mtim.tv_nsec)};
}

}  // namespace

std::optional<FileStatus> FindFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? std::nullopt : StatusOf(real);
}

// libstdc++ 12's directory_iterator ends the process when it runs out of memory.
std::vector<std::string> ListNames(const std::filesystem::path& folder) {
  const auto close = [](DIR* opened) { closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> stream(opendir(folder.c_str()), close);
  std::vector<std::string> names;
  while (const dirent* entry = stream != nullptr ? readdir(stream.get()) : nullptr) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") {
      names.emplace_back(name);
    }
  }
  return names;
}

std::vector<FileStatus> ListFiles(const std::filesystem::path& folder) {
  std::vector<FileStatus> files;
  for (const std::string& name : ListNames(folder)) {
    if (std::optional<FileStatus> file = StatusOf(PathIn(folder, name))) {
      files.push_back(std::move(*file));
    }
  }
  return files;
}

bool MakeFolders(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return !error;
}

bool RemoveFile(const std::filesystem::path& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT;
}

// The kernel's own stamps move in ticks of milliseconds, which would leave files in no order.
bool MarkModified(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), error);
  return !error;
}

PrivateFolder::PrivateFolder() {
  const std::string chosen = EnvironmentVariable("TMPDIR");
  const std::filesystem::path parent = RealPath(chosen.empty() ? "/tmp" : chosen);
  std::string pattern = PathIn(parent, "plait-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) {
    const std::string reason = std::generic_category().message(errno);
    Fail(ErrorCode::kFileAccess, "{}: cannot make a temporary folder: {}", parent.string(), reason);
  }
  try {
    path_ = pattern;
  } catch (...) {
    rmdir(pattern.c_str());
    throw;
  }
}

// std::filesystem::remove_all() would throw when it runs out of memory.
PrivateFolder::~PrivateFolder() {
  constexpr int kOpenFolders = 8;
  const auto remove = [](const char* path, const struct stat* /*status*/, int /*kind*/, FTW* /*place*/) {
    std::remove(path);
    return 0;
  };
  nftw(path_.c_str(), remove, kOpenFolders, FTW_DEPTH | FTW_PHYS);
}

// Unlike ReplaceFile(), this does not wait for the disk. "e" keeps the file from other threads' children.
void PrivateFolder::Write(std::string_view name, std::string_view content) const {
  const std::filesystem::path path = path_ / name;
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  const bool is_written =
      file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  if (file == nullptr || std::fclose(file) != 0 || !is_written) {
    const std::string reason = std::generic_category().message(errno);
    Fail(ErrorCode::kFileAccess, "{}: cannot write: {}", path.string(), reason);
  }
}

std::string PrivateFolder::Read(std::string_view name) const {
  if (!StatusOf(path_ / name)) {
    return {};
  }
  const InputFile file(path_ / name);
  const SharedBytes bytes = file.Read(0, file.Size(), AllocateBytes);
  return {reinterpret_cast<const char*>(bytes.data.get()), bytes.size};
}

}  // namespace plait::os

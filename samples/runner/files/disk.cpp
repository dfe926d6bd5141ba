#include "files/disk.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <fstream>
#include <optional>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "errors.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr int kMostLinks = 40;  // As in Linux.

[[noreturn]] void FailAccess(std::string_view action, const std::filesystem::path& path,
                             std::error_code why) {
  throw Error(ErrorCode::kFileAccess,
              Format("cannot {} {}: {}", action, Printable(path.string()), why.message()));
}

std::error_code LastError() {
  return {errno, std::generic_category()};
}

/// The end of a chain of symbolic links, which need not exist.
std::filesystem::path TargetOf(const std::filesystem::path& path) {
  std::filesystem::path target = path;
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code is_no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(target, is_no_link);
    if (is_no_link) {
      return target;
    }
    target = target.parent_path() / next;
  }
  FailAccess("write", path, std::make_error_code(std::errc::too_many_symbolic_link_levels));
}

/// The descriptor that the caller has given for this file: standard output or error, or the 3 of /dev/fd/3.
std::optional<int> GivenDescriptor(const std::filesystem::path& path, const struct stat& file) {
  std::error_code ignored;
  const int named = std::filesystem::equivalent(path.parent_path(), "/dev/fd", ignored)
                        ? ParseNumber<int>(path.filename().native()).value_or(-1)
                        : -1;
  for (const int descriptor : {named, STDOUT_FILENO, STDERR_FILENO}) {
    struct stat given {};
    if (fstat(descriptor, &given) == 0 && given.st_dev == file.st_dev && given.st_ino == file.st_ino) {
      return descriptor;
    }
  }
  return std::nullopt;
}

/// Sets errno if it fails.
bool WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(written > 0 ? static_cast<size_t>(written) : 0);
  }
  return true;
}

/// A new file beside `target`. Its name is short, since that of the target may be as long as a name can be.
int OpenPartial(const std::filesystem::path& target, std::filesystem::path& partial) {
  static std::atomic<uint64_t> count = 0;
  int descriptor = -1;
  do {
    partial = target.parent_path() / Format(".plait-{}-{}.partial", getpid(), count++);
    descriptor = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  return descriptor;
}

}  // namespace

// It reads to the end instead of asking for the size, so that a pipe will do.
std::string ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<size_t>(file.gcount()));
  }
  if (!file.eof()) {
    FailAccess("read", path, LastError());
  }
  return bytes;
}

PendingFile::PendingFile(std::filesystem::path path, std::string_view bytes) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  // A link that the system refuses to follow, such as another user's in /tmp, is not followed here either.
  if (!exists && errno != ENOENT) {
    FailAccess("write", path_, LastError());
  }
  // A new file would lose what that one holds and all that is printed later. Opening it again would lose the
  // position.
  if (const std::optional<int> given = exists ? GivenDescriptor(path_, old) : std::nullopt) {
    if (!WriteAll(*given, bytes)) {
      FailAccess("write", path_, LastError());
    }
    return;
  }
  target_ = TargetOf(path_);
  const bool is_file = !exists || S_ISREG(old.st_mode);
  const int descriptor =
      is_file ? OpenPartial(target_, partial_) : open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) {
    FailAccess("write", path_, LastError());
  }
  if (exists && is_file) {
    // Some file systems have no modes, which is no reason to fail.
    fchmod(descriptor, old.st_mode & ACCESSPERMS);
  }
  // A full disk may show only when the data are flushed.
  const bool is_written = WriteAll(descriptor, bytes) && (!is_file || fsync(descriptor) == 0);
  const std::error_code error = LastError();
  close(descriptor);
  if (!is_written) {
    unlink(partial_.c_str());
    FailAccess("write", path_, error);
  }
}

PendingFile::~PendingFile() {
  if (!partial_.empty()) {
    unlink(partial_.c_str());
  }
}

void PendingFile::Commit() {
  if (!partial_.empty() && rename(partial_.c_str(), target_.c_str()) != 0) {
    FailAccess("write", path_, LastError());
  }
  partial_.clear();
}

bool NamesDescriptor(const std::filesystem::path& path) {
  std::error_code is_no_link;
  std::filesystem::path link = path;
  for (int links = 0; links <= kMostLinks && !is_no_link; ++links) {
    std::error_code ignored;
    const std::filesystem::path folder = std::filesystem::canonical(link.parent_path(), ignored);
    if (folder.native().starts_with("/proc/") && folder.filename() == "fd") {
      return true;
    }
    link = link.parent_path() / std::filesystem::read_symlink(link, is_no_link);
  }
  return false;
}

void CreateFolder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) {
    FailAccess("create the folder", path, error);
  }
}

}  // namespace plait::runner

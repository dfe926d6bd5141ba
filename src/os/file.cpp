#include "os/file.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/fail.hpp"

namespace plait::os {
namespace {

[[noreturn]] void FailOn(const std::filesystem::path& path, std::string_view action, int error) {
  Fail(error == ENOMEM ? ErrorCode::kOutOfMemory : ErrorCode::kFileAccess, "{}: cannot {}: {}", path.string(),
       action, std::generic_category().message(error));
}

void RequireRegular(const std::filesystem::path& path, const struct stat& status) {
  if (!S_ISREG(status.st_mode)) {
    Fail(ErrorCode::kFileAccess, "{}: is {}, not a file", path.string(),
         S_ISDIR(status.st_mode) ? "a directory" : "a device, pipe or socket");
  }
}

/// Where the links at the end of `path` lead, which need not exist.
std::filesystem::path FollowLinks(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  std::filesystem::path target = path;
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code is_no_link;
    std::filesystem::path next = std::filesystem::read_symlink(target, is_no_link);
    if (is_no_link) {
      return target;
    }
    target = next.is_absolute() ? std::move(next) : PathIn(target.parent_path(), next.native());
  }
  FailOn(path, "write", ELOOP);
}

/// A new file beside `target`, which is gone again unless it takes the target's place. Where the system
/// allows, it has no name until it is whole, so that not even a kill leaves it behind.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& target) : target_(target) {
    const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode);
    // Without privileges, only /proc can give it a name later.
    std::snprintf(unnamed_.data(), unnamed_.size(), "/proc/thread-self/fd/%d", descriptor_);
    if (descriptor_ >= 0 && access(unnamed_.data(), F_OK) != 0) {
      close(std::exchange(descriptor_, -1));
    }
    if (descriptor_ < 0) {
      TakeName([&](const char* name) {
        return (descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kMode)) >= 0;
      });
    }
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    close(descriptor_);
    if (!name_.empty()) {
      unlink(name_.c_str());
    }
  }

  void SetMode(mode_t mode) { Check(fchmod(descriptor_, mode & ACCESSPERMS) == 0); }

  void Append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      Check(written >= 0 || errno == EINTR);
      bytes = bytes.subspan(written > 0 ? written : 0);
    }
  }

  void Commit() {
    Check(fsync(descriptor_) == 0);
    if (name_.empty()) {
      const auto link = [&](const char* name) {
        return linkat(AT_FDCWD, unnamed_.data(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      };
      if (link(target_.c_str())) {
        return;
      }
      // A link cannot replace a file.
      TakeName(link);
    }
    Check(std::rename(name_.c_str(), target_.c_str()) == 0);
    name_.clear();
  }

 private:
  static constexpr mode_t kMode = 0666;  // Less the umask, which mkstemp would ignore.

  /// `create(name)` must fail for one that is taken, which keeps apart the threads that write into a folder.
  template <class Create>
  void TakeName(const Create& create) {
    for (int attempt = 0; name_.empty(); ++attempt) {
      std::filesystem::path name =
          PathIn(target_.parent_path(), Format(".plait-{}-{}.tmp", getpid(), attempt));
      if (create(name.c_str())) {
        name_ = std::move(name);
      } else {
        Check(errno == EEXIST || errno == EINTR);
      }
    }
  }

  void Check(bool succeeded) const {
    if (!succeeded) {
      FailOn(target_, "write", errno);
    }
  }

  std::filesystem::path target_;
  std::filesystem::path name_;  ///< Its temporary one, while it has one.
  std::array<char, 48> unnamed_{};
  int descriptor_ = -1;
};

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {
  if (descriptor_ < 0) {
    FailOn(path_, "open", errno);
  }
  try {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) {
      FailOn(path_, "read", errno);
    }
    RequireRegular(path_, status);
    size_ = static_cast<uint64_t>(status.st_size);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

InputFile::~InputFile() {
  close(descriptor_);
}

SharedBytes InputFile::Read(uint64_t offset, size_t size, const ByteSource& source) const {
  std::shared_ptr<std::byte> data = source(size);
  ReadInto(offset, {data.get(), size});
  return {std::move(data), size};
}

void InputFile::ReadInto(uint64_t offset, std::span<std::byte> to) const {
  for (size_t done = 0; done < to.size();) {
    const ssize_t count =
        pread(descriptor_, to.data() + done, to.size() - done, static_cast<off_t>(offset + done));
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      Fail(ErrorCode::kFileAccess, "{}: the file shrank while it was being read", path_.string());
    } else if (errno != EINTR) {
      FailOn(path_, "read", errno);
    }
  }
}

SharedBytes InputFile::Map() const {
  if (size_ == 0) {
    return {AllocateBytes(0), 0};
  }
  void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor_, 0);
  if (address == MAP_FAILED) {
    FailOn(path_, "map", errno);
  }
  return {{static_cast<std::byte*>(address), [size = size_](std::byte* data) { munmap(data, size); }}, size_};
}

std::filesystem::path PathIn(const std::filesystem::path& folder, std::string_view name) {
  return Format("{}{}{}", folder.native(), folder.has_filename() ? "/" : "", name);
}

std::filesystem::path RealPath(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) {
    FailOn(path, "open", error.value());
  }
  return real;
}

void ReplaceFile(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces,
                 AtLink at_link) {
  const bool follows = at_link == AtLink::kTarget;
  struct stat old {};
  const bool is_found = (follows ? stat : lstat)(path.c_str(), &old) == 0;
  // A link that the system refuses to follow, such as another user's in /tmp, is not followed here either.
  if (!is_found && errno != ENOENT) {
    FailOn(path, "write", errno);
  }
  const bool exists = is_found && !S_ISLNK(old.st_mode);
  if (exists) {
    RequireRegular(path, old);
  }
  Replacement file(follows ? FollowLinks(path) : path);
  if (exists) {
    file.SetMode(old.st_mode);
  }
  for (const std::span<const std::byte> piece : pieces) {
    file.Append(piece);
  }
  file.Commit();
}

}  // namespace plait::os

#include "files/disk.hpp"

#include <array>
#include <cerrno>
#include <fstream>

#include <unistd.h>

#include "errors.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

[[noreturn]] void FailAccess(std::string_view action, const std::filesystem::path& path,
                             std::error_code why) {
  throw Error(ErrorCode::kFileAccess,
              fmt::format("cannot {} {}: {}", action, Printable(path.string()), why.message()));
}

std::error_code LastError() {
  return {errno, std::generic_category()};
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

void WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path partial = fmt::format("{}.{}.partial", path.string(), getpid());
  std::ofstream file(partial, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  std::error_code error = LastError();
  if (file) {
    std::filesystem::rename(partial, path, error);
  }
  if (!file || error) {
    std::error_code ignored;
    std::filesystem::remove(partial, ignored);
    FailAccess("write", path, error);
  }
}

void CreateFolder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) {
    FailAccess("create the folder", path, error);
  }
}

}  // namespace plait::runner

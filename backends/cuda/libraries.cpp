#include "backends/cuda/libraries.hpp"

#include <cuda.h>

#include "core/fail.hpp"
#include "os/file.hpp"
#include "os/host.hpp"

namespace plait::cuda {

std::vector<std::filesystem::path> ToolkitFolders(const std::filesystem::path& toolkit) {
  if (!toolkit.empty()) {
    return {toolkit};
  }
  std::vector<std::filesystem::path> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string folder = os::EnvironmentVariable(variable); !folder.empty()) {
      folders.emplace_back(folder);
    }
  }
  folders.emplace_back("/usr/local/cuda");
  return folders;
}

os::Library LoadToolkitLibrary(std::string_view name, const std::filesystem::path& toolkit) {
  return LoadToolkitLibrary(name, CUDA_VERSION / 1000, toolkit);
}

os::Library LoadToolkitLibrary(std::string_view name, int version, const std::filesystem::path& toolkit) {
  const std::string file = Format("lib{}.so.{}", name, version);
  const std::vector<std::filesystem::path> folders = ToolkitFolders(toolkit);
  std::string reason = Format("{} was not found", file);
  if (toolkit.empty()) {
    try {
      return os::Library(file);
    } catch (const Error& error) {
      reason = error.what();
    }
  }
  for (const std::filesystem::path& folder : folders) {
    for (const char* libraries : {"lib64", "lib"}) {
      const std::filesystem::path path = os::PathIn(folder, libraries) / file;
      if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) {
        return os::Library(std::filesystem::absolute(path));
      }
    }
  }
  Fail(ErrorCode::kUnsupported, "{}; looked in the CUDA Toolkit at {}", reason,
       Join(folders, [](const std::filesystem::path& folder) { return folder.string(); }));
}

}  // namespace plait::cuda

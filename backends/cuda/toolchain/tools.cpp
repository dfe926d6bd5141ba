#include "backends/cuda/toolchain/tools.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <cuda.h>

#include "backends/cuda/libraries.hpp"
#include "core/fail.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process.hpp"

namespace plait::cuda {
namespace {

using Paths = std::vector<std::filesystem::path>;

/// What NVRTC and nvJitLink 13.0 ask getenv() for, less those that only govern locks, traces and caches.
constexpr std::array kVariables = {"CAN_FINALIZE_DEBUG",     "EDG_BASE",       "EDG_MODULES_PATH",
                                   "LLVM_OVERRIDE_PRODUCER", "NVRTCWIZ",       "NVRTC_APPEND_FLAGS",
                                   "NVVM_IR_VER_CHK",        "NV_NVVM_VERSION"};

/// Relative folders are left out: a compiler is never taken from wherever the process happens to be.
void AddSearchPath(const char* variable, Paths& folders) {
  const std::string list = os::EnvironmentVariable(variable);
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(':', start), list.size());
    if (list[start] == '/') {
      folders.emplace_back(list.substr(start, end - start));
    }
    start = end + 1;
  }
}

std::optional<os::FileStatus> FindIn(const Paths& folders, std::string_view name) {
  for (const std::filesystem::path& folder : folders) {
    if (std::optional<os::FileStatus> file = os::FindFile(os::PathIn(folder, name))) {
      return file;
    }
  }
  return std::nullopt;
}

os::FileStatus FindLibrary(std::string_view name, const std::filesystem::path& toolkit) {
  const std::string soname = Format("lib{}.so.{}", name, CUDA_VERSION / 1000);
  Paths folders;
  if (toolkit.empty()) {
    if (std::optional<os::FileStatus> loaded = os::FindFile(os::LoadedLibrary(soname))) {
      return *loaded;
    }
    AddSearchPath("LD_LIBRARY_PATH", folders);
  }
  for (const std::filesystem::path& folder : ToolkitFolders(toolkit)) {
    folders.insert(folders.end(), {os::PathIn(folder, "lib64"), os::PathIn(folder, "lib")});
  }
  if (std::optional<os::FileStatus> file = FindIn(folders, soname)) {
    return *file;
  }
  // The dynamic loader tells of its other places only by loading.
  const std::filesystem::path path = LoadToolkitLibrary(name, toolkit).Path();
  if (std::optional<os::FileStatus> file = os::FindFile(path)) {
    return *file;
  }
  Fail(ErrorCode::kUnsupported, "{} was removed after it was loaded", path.string());
}

}  // namespace

std::string IdentityOf(const os::FileStatus& file) {
  return Format("{} {} {}", file.size, file.modified, file.path.string());
}

os::FileStatus FindProgram(std::string_view name, const std::filesystem::path& toolkit) {
  Paths folders = ToolkitFolders(toolkit);
  for (std::filesystem::path& folder : folders) {
    folder = os::PathIn(folder, "bin");
  }
  if (toolkit.empty()) {
    AddSearchPath("PATH", folders);
  }
  if (std::optional<os::FileStatus> file = FindIn(folders, name)) {
    return *file;
  }
  Fail(ErrorCode::kUnsupported, "{} was not found; looked in {}", name,
       Join(folders, [](const std::filesystem::path& folder) { return folder.string(); }));
}

ToolLibrary::ToolLibrary(std::string_view name, std::filesystem::path toolkit)
    : name_(name), toolkit_(std::move(toolkit)) {}

std::string ToolLibrary::Identity() const {
  std::string identity = IdentityOf(File());
  for (const char* variable : kVariables) {
    identity += '\0';
    identity += os::EnvironmentVariable(variable);
  }
  return identity;
}

const os::Library& ToolLibrary::Load() const {
  const os::FileStatus& file = File();
  return library_.Get([&] {
    // Or the new build's results would be filed under the old one's identity.
    if (os::FindFile(file.path) != file) {
      Fail(ErrorCode::kUnsupported, "{} has changed since this toolchain found it", file.path.string());
    }
    return os::Library(file.path);
  });
}

const os::FileStatus& ToolLibrary::File() const {
  return file_.Get([&] { return FindLibrary(name_, toolkit_); });
}

DefaultFloatMode::DefaultFloatMode() {
  std::fegetenv(&callers_);
  std::fesetenv(FE_DFL_ENV);
}

DefaultFloatMode::~DefaultFloatMode() {
  std::fesetenv(&callers_);
}

std::vector<const char*> PointersTo(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) {
    pointers.push_back(text.c_str());
  }
  return pointers;
}

void FailWithLog(std::string_view tool, std::string_view log) {
  const auto says = [&](std::string_view words) { return log.find(words) != std::string_view::npos; };
  ErrorCode code = ErrorCode::kInvalidArgument;
  if (says("is not defined for option 'gpu-name'") || says("is not defined for option 'arch'") ||
      says("invalid value for --gpu-architecture")) {
    code = ErrorCode::kUnsupported;
  } else if (says("Memory allocation failure")) {
    code = ErrorCode::kOutOfMemory;
  }
  Fail(code, "{} failed: {}", tool, log.substr(0, log.find_last_not_of('\n') + 1));
}

}  // namespace plait::cuda

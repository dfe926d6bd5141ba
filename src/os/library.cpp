#include "os/library.hpp"

#include <algorithm>
#include <string_view>

#include <dlfcn.h>
#include <link.h>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "os/loaded_object.hpp"

namespace plait::os {
namespace {

std::string_view BuildIdIn(std::string_view notes, size_t alignment) {
  alignment = std::max(alignment, alignof(ElfW(Nhdr)));
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const size_t content = std::min(RoundUp(sizeof(note) + note.n_namesz, alignment), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID) {
      return notes.substr(content, note.n_descsz);
    }
    notes.remove_prefix(std::min(RoundUp(content + note.n_descsz, alignment), notes.size()));
  }
  return {};
}

/// The loader has no name for the program itself.
std::filesystem::path PathOf(const link_map& object) {
  std::error_code error;
  std::filesystem::path path =
      std::filesystem::canonical(*object.l_name != '\0' ? object.l_name : "/proc/self/exe", error);
  return error ? std::filesystem::path(object.l_name) : path;
}

}  // namespace

Library::Library(const std::filesystem::path& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    Fail(ErrorCode::kUnsupported, "{}", static_cast<const char*>(dlerror()));
  }
}

void* Library::Find(const char* symbol) const {
  return dlsym(handle_, symbol);
}

void* Library::Require(const char* symbol) const {
  void* address = Find(symbol);
  if (address == nullptr) {
    Fail(ErrorCode::kUnsupported, "{} has no symbol {}", Path().string(), symbol);
  }
  return address;
}

std::filesystem::path Library::Path() const {
  link_map* object = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &object) == 0 ? PathOf(*object) : std::filesystem::path();
}

std::filesystem::path OwnFolder() {
  Dl_info info;
  void* object = nullptr;
  const bool is_found = dladdr1(reinterpret_cast<void*>(&PathOf), &info, &object, RTLD_DL_LINKMAP) != 0;
  return is_found ? PathOf(*static_cast<link_map*>(object)).parent_path() : std::filesystem::path();
}

std::string OwnBuildId() {
  // Nothing may be thrown through the loader, which holds its lock.
  std::string_view id;
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* found) {
    if (!Contains(*object, reinterpret_cast<uintptr_t>(&PathOf))) {
      return 0;
    }
    for (const auto& segment : SegmentsOf(*object)) {
      if (auto& first = *static_cast<std::string_view*>(found); segment.p_type == PT_NOTE && first.empty()) {
        first =
            BuildIdIn({reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr), segment.p_memsz},
                      segment.p_align);
      }
    }
    return 1;
  };
  dl_iterate_phdr(visit, &id);
  return std::string(id);
}

}  // namespace plait::os

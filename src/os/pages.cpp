#include "os/pages.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/loaded_object.hpp"

namespace plait::os {
namespace {

uintptr_t PageSize() {
  return static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
}

void* MapAnywhere(size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return address != MAP_FAILED ? address : nullptr;
}

bool IsSystemLibrary(std::string_view path) {
  constexpr std::array kNames = {"libc.so",   "libm.so",     "libstdc++.so",
                                 "libc++.so", "libgcc_s.so", "linux-vdso.so"};
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(kNames, [&](const char* known) { return name.starts_with(known); });
}

// Reads whole pages, the sanitizers' red zones and other threads' variables among them.
__attribute__((no_sanitize("address", "thread"))) void ReadPages(uintptr_t begin, uintptr_t end) {
  const uintptr_t page_size = PageSize();
  for (uintptr_t page = begin & ~(page_size - 1); page < end; page += page_size) {
    static_cast<void>(*reinterpret_cast<const volatile char*>(page));
  }
}

int TouchObject(dl_phdr_info* object, size_t /*size*/, void* addresses) {
  const auto holds = [&](const void* address) {
    return Contains(*object, reinterpret_cast<uintptr_t>(address));
  };
  if (holds(reinterpret_cast<const void*>(&TouchCode)) || IsSystemLibrary(object->dlpi_name) ||
      std::ranges::any_of(*static_cast<std::span<const void* const>*>(addresses), holds)) {
    for (const auto& header : SegmentsOf(*object)) {
      if (header.p_type == PT_LOAD && (header.p_flags & PF_R) != 0) {
        const uintptr_t begin = object->dlpi_addr + header.p_vaddr;
        ReadPages(begin, begin + header.p_memsz);
      }
    }
  }
  return 0;
}

}  // namespace

void* MapPages(size_t bytes) noexcept {
  if (bytes < kHugePage) {
    return MapAnywhere(bytes);
  }
  // Only huge pages that lie wholly inside the block are used, so it starts on one, and never has more
  // resident than its size.
  const size_t room = bytes + kHugePage;
  void* first = room > bytes ? MapAnywhere(room) : nullptr;
  if (first == nullptr) {
    return nullptr;
  }
  const size_t skipped = -reinterpret_cast<uintptr_t>(first) % kHugePage;
  std::byte* block = static_cast<std::byte*>(first) + skipped;
  if (skipped > 0) {
    munmap(first, skipped);
  }
  munmap(block + bytes + -bytes % PageSize(), kHugePage - skipped);
  // It is advice, and a refusal changes nothing.
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

void UnmapPages(void* address, size_t bytes) noexcept {
  munmap(address, bytes);
}

void ReturnFreeHeap() noexcept {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

void TouchForWriting(std::span<std::byte> memory) noexcept {
  const auto touch = [&](size_t offset) {
    volatile std::byte* byte = &memory[offset];
    const std::byte value = *byte;
    *byte = value;
  };
  const size_t page_size = PageSize();
  for (size_t offset = 0; offset < memory.size(); offset += page_size) {
    touch(offset);
  }
  if (!memory.empty()) {
    touch(memory.size() - 1);
  }
}

void TouchForReading(std::span<const std::byte> memory) noexcept {
  if (!memory.empty()) {
    const auto begin = reinterpret_cast<uintptr_t>(memory.data());
    ReadPages(begin, begin + memory.size());
  }
}

void TouchCode(std::span<const void* const> addresses) noexcept {
  dl_iterate_phdr(TouchObject, &addresses);
}

}  // namespace plait::os

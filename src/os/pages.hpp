#pragma once

#include <cstddef>
#include <span>

namespace plait::os {

inline constexpr size_t kHugePage = size_t{2} << 20;

/// Zeroed pages straight from the operating system; null if it refuses.
void* MapPages(size_t bytes) noexcept;
void UnmapPages(void* address, size_t bytes) noexcept;

/// Has the C library give back the pages of its heap that hold nothing, where it can.
void ReturnFreeHeap() noexcept;

/// Makes the pages resident and writable now, so that using them later faults no more. They keep their
/// contents.
void TouchForWriting(std::span<std::byte> memory) noexcept;
/// The same for memory that is only read, and that other threads may be reading.
void TouchForReading(std::span<const std::byte> memory) noexcept;
/// Maps in the code and constants of this library, of the system libraries that kernels call, and of
/// whichever library or program holds one of the addresses.
void TouchCode(std::span<const void* const> addresses) noexcept;

}  // namespace plait::os

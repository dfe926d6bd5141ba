#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace plait {

/// Zeroed host memory aligned to kMemoryAlignment, never null. A large block is mapped by itself, so that it
/// goes back to the operating system when the last owner lets go. Throws ErrorCode::kOutOfMemory.
std::shared_ptr<std::byte> AllocateBytes(size_t size);

/// Where a model's file and constants get their memory: AllocateBytes(), or a runtime that counts it. It may
/// wait, and whatever it throws must reach the caller, whether it is an Error or not.
using ByteSource = std::function<std::shared_ptr<std::byte>(size_t size)>;

/// Immutable bytes, and a share in whatever owns them.
struct SharedBytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  static SharedBytes CopyOf(std::span<const std::byte> bytes, const ByteSource& source = AllocateBytes);
  std::span<const std::byte> Span() const { return {data.get(), size}; }
  /// `part`, which lies inside these bytes, without a copy.
  std::shared_ptr<const std::byte> Share(const std::byte* part) const { return {data, part}; }
};

}  // namespace plait

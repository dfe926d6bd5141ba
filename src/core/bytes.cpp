#include "core/bytes.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/host_memory.hpp"

namespace plait {

std::shared_ptr<std::byte> AllocateBytes(size_t size) {
  void* block = AllocateZeroed(size);
  if (block == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "could not allocate {} bytes", size);
  }
  return {static_cast<std::byte*>(block), [size](std::byte* data) { FreeZeroed(data, size); }};
}

SharedBytes SharedBytes::CopyOf(std::span<const std::byte> bytes, const ByteSource& source) {
  std::shared_ptr<std::byte> data = source(bytes.size());
  std::ranges::copy(bytes, data.get());
  return {std::move(data), bytes.size()};
}

}  // namespace plait

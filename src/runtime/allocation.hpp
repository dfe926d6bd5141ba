#pragma once

#include <cstddef>
#include <memory>

#include <plait/memory.hpp>

namespace plait {

/// Memory from a runtime's allocator. The allocator and the space must outlive it.
class Allocation {
 public:
  Allocation() = default;
  /// Throws ErrorCode::kOutOfMemory if the allocator refuses.
  Allocation(Allocator& allocator, IMemorySpace& space, size_t bytes, MemoryUse use);

  std::byte* Data() const { return data_.get(); }
  size_t Bytes() const { return data_ != nullptr ? data_.get_deleter().bytes : 0; }

 private:
  struct Release {
    Allocator* allocator;
    IMemorySpace* space;
    size_t bytes;
    MemoryUse use;

    void operator()(std::byte* data) const { allocator->Free(*space, data, bytes, use); }
  };

  std::unique_ptr<std::byte, Release> data_;
};

}  // namespace plait

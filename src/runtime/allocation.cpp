#include "runtime/allocation.hpp"

#include "core/fail.hpp"

namespace plait {

Allocation::Allocation(Allocator& allocator, IMemorySpace& space, size_t bytes, MemoryUse use)
    : data_(bytes > 0 ? static_cast<std::byte*>(allocator.Allocate(space, bytes, use)) : nullptr,
            {&allocator, &space, bytes, use}) {
  if (bytes > 0 && data_ == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "could not allocate {} bytes of {} memory for {}", bytes, space.Name(),
         use == MemoryUse::kWeights ? "weights" : "a working-memory handle");
  }
}

}  // namespace plait

#include "runtime/working_memory.hpp"

#include <algorithm>
#include <exception>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "os/pages.hpp"

namespace plait {

std::span<std::byte> WorkingMemory::Arena(SpaceId space) const {
  const Allocation& arena = spaces_[space].arena;
  return space == kHostSpace && buffer_ ? *buffer_ : std::span(arena.Data(), arena.Bytes());
}

void WorkingMemory::Reserve(std::span<const ArenaSize> sizes, bool keep_contents) {
  if (buffer_ && sizes[kHostSpace].bytes > buffer_->size()) {
    Fail(ErrorCode::kOutOfMemory, "the run needs {} bytes of working memory, but the caller's buffer has {}",
         sizes[kHostSpace].bytes, buffer_->size());
  }
  // A Loop that grows a little in each round would otherwise move the arena in each.
  const bool is_midway = keep_contents;
  // A handle that is prepared for real time stays so, if a larger run finds no memory.
  keep_contents = keep_contents || is_resident_;
  try {
    for (SpaceId space = 0; space < spaces_.size(); ++space) {
      if (space != kHostSpace && sizes[space].bytes > 0 && spaces_[space].context == nullptr) {
        spaces_[space].context = network_.program.spaces[space].CreateContext();
      }
      if (const size_t held = Arena(space).size(); sizes[space].bytes > held) {
        const size_t with_spare = is_midway ? RoundUp(held + held / 4, kMemoryAlignment) : 0;
        Grow(space, std::max(sizes[space].bytes, with_spare), keep_contents);
      }
    }
  } catch (...) {
    if (!keep_contents) {
      const std::optional<std::span<std::byte>> buffer = buffer_;
      Release();
      buffer_ = buffer;
    }
    throw;
  }
  is_allocated_ = true;
}

void WorkingMemory::Grow(SpaceId space, size_t bytes, bool keep_contents) {
  Allocation& arena = spaces_[space].arena;
  ++version_;
  if (!keep_contents) {
    arena = {};
  }
  Allocation larger(*network_.environment->allocator, *network_.program.spaces[space].memory, bytes,
                    MemoryUse::kWorking);
  if (space == kHostSpace) {
    if (is_resident_) {
      os::TouchForWriting({larger.Data(), bytes});
    }
    std::copy_n(arena.Data(), arena.Bytes(), larger.Data());
  } else if (arena.Bytes() > 0) {
    CopyOnDevice(space, arena, larger);
  }
  arena = std::move(larger);
}

void WorkingMemory::CopyOnDevice(SpaceId space, const Allocation& from, const Allocation& to) {
  const Shape shape = {static_cast<int64_t>(from.Bytes())};
  const PlannedTensor source = PlannedTensor::Dense(DataType::kUInt8, shape, from.Data());
  const PlannedTensor destination = PlannedTensor::Dense(DataType::kUInt8, shape, to.Data());
  const PlannedTensor* operands[] = {&source, &destination};
  const WorkingMemDescriptor tensors{{operands, 1}, {operands + 1, 1}};
  const IWorkload& copy = *network_.program.spaces[space].copy;
  const ExecutionData data = copy.Plan(tensors, 1);
  PLAIT_ASSERT(data.scratch_bytes == 0);
  const RunOptions options;
  IContext& context = *Context(space);
  copy.Run(tensors, data, RunContext(options, &context));
  context.Wait(context.Record());
}

void WorkingMemory::UseBuffer(std::span<std::byte> buffer) {
  if (reinterpret_cast<uintptr_t>(buffer.data()) % kMemoryAlignment != 0) {
    Fail(ErrorCode::kInvalidArgument, "a working buffer must be aligned to {} bytes", kMemoryAlignment);
  }
  spaces_[kHostSpace].arena = {};
  buffer_ = buffer;
  ++version_;
  is_allocated_ = true;
  if (is_resident_) {
    KeepResident();
  }
}

void WorkingMemory::KeepResident() {
  is_resident_ = true;
  os::TouchForWriting(Arena(kHostSpace));
}

void WorkingMemory::Release() noexcept {
  for (SpaceMemory& space : spaces_) {
    space.context.reset();
    space.arena = {};
  }
  buffer_.reset();
  ++version_;
  is_allocated_ = false;
  is_resident_ = false;
}

size_t WorkingMemory::Bytes() const {
  size_t bytes = 0;
  for (const SpaceMemory& space : spaces_) {
    bytes += space.arena.Bytes();
  }
  return bytes;
}

void WorkingMemory::Drain() {
  std::exception_ptr first_error;
  for (const SpaceMemory& space : spaces_) {
    try {
      if (space.context != nullptr) {
        space.context->Wait(space.context->Record());
      }
    } catch (...) {
      first_error = first_error ? first_error : std::current_exception();
    }
  }
  if (first_error) {
    std::rethrow_exception(first_error);
  }
}

}  // namespace plait

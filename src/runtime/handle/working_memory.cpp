#include "runtime/handle/working_memory.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "os/pages.hpp"

namespace plait {
namespace {

std::unique_ptr<IContext> CreateContext(const IBackend& backend, std::optional<void*> stream) {
  std::unique_ptr<IContext> context = backend.CreateContext(stream);
  if (context == nullptr) {
    Fail(ErrorCode::kInternal, "backend {} has memory of its own, but gave no context", Quote(backend.Id()));
  }
  return context;
}

}  // namespace

std::span<std::byte> WorkingMemory::Arena(SpaceId space) const {
  const Buffer& arena = spaces_[space].arena;
  return space == kHostSpace && buffer_ ? *buffer_ : std::span(arena.Data(), arena.Bytes());
}

Amounts WorkingMemory::Missing(std::span<const ArenaSize> sizes) const {
  Amounts missing;
  for (SpaceId space = 0; space < sizes.size(); ++space) {
    if (sizes[space].bytes <= Arena(space).size()) {
      continue;
    }
    if (space == kHostSpace && buffer_) {
      Fail(ErrorCode::kOutOfMemory,
           "the run needs {} bytes of working memory, but the caller's buffer has {}", sizes[space].bytes,
           buffer_->size());
    }
    missing.Add(*network_.accounts[space], sizes[space].bytes);
  }
  return missing;
}

void WorkingMemory::DropSmaller(std::span<const ArenaSize> sizes) noexcept {
  for (SpaceId space = 0; space < sizes.size() && !is_resident_; ++space) {
    if (sizes[space].bytes > Arena(space).size()) {
      AwaitQueued();
      spaces_[space].arena = {};
      ++version_;
    }
  }
}

void WorkingMemory::Reserve(std::span<const ArenaSize> sizes, Growth growth, Claim& claim) {
  try {
    for (SpaceId space = 0; space < spaces_.size(); ++space) {
      if (space != kHostSpace && sizes[space].is_space_used && spaces_[space].context == nullptr) {
        spaces_[space].context =
            CreateContext(*network_.program.spaces[space].backend, spaces_[space].stream);
      }
      const size_t bytes = sizes[space].bytes;
      if (const size_t held = Arena(space).size(); bytes > held) {
        // A Loop that grows a little in each round would otherwise move the arena, or start again, in each.
        const size_t wished = growth == Growth::kMidway         ? held + held / 4
                              : growth == Growth::kAfterRestart ? 2 * bytes
                                                                : 0;
        Replace(space, claim.Allocate(*network_.accounts[space], MemoryUse::kWorking, bytes, wished));
      }
    }
  } catch (...) {
    if (growth != Growth::kMidway && !is_resident_) {
      Shed();
    }
    throw;
  }
  is_allocated_ = true;
}

void WorkingMemory::Replace(SpaceId space, Buffer larger) {
  Buffer& arena = spaces_[space].arena;
  if (space == kHostSpace) {
    if (is_resident_) {
      os::TouchForWriting({larger.Data(), larger.Bytes()});
    }
    std::copy_n(arena.Data(), arena.Bytes(), larger.Data());
  } else if (arena.Bytes() > 0) {
    CopyOnDevice(space, arena, larger);
  }
  arena = std::move(larger);
  ++version_;
}

void WorkingMemory::CopyOnDevice(SpaceId space, const Buffer& from, const Buffer& to) {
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
  const Launch launch{&copy, &tensors, &data, network_.program.workload_count, "moving the arena"};
  context.Run({&launch, 1}, IContext::kNoBinding, RunContext(options, &context));
  context.Synchronize();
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

void WorkingMemory::UseStream(SpaceId space, std::optional<void*> stream) {
  if (SpaceMemory& memory = spaces_[space]; memory.stream != stream) {
    AwaitQueued();
    memory.context.reset();
    memory.stream = stream;
  }
}

void WorkingMemory::KeepResident() {
  is_resident_ = true;
  os::TouchForWriting(Arena(kHostSpace));
}

void WorkingMemory::Shed() noexcept {
  AwaitQueued();
  for (SpaceMemory& space : spaces_) {
    space.context.reset();
    space.arena = {};
  }
  ++version_;
  is_allocated_ = buffer_.has_value();
}

void WorkingMemory::Release() noexcept {
  buffer_.reset();
  is_resident_ = false;
  Shed();
  for (SpaceMemory& space : spaces_) {
    space.stream.reset();
  }
}

void WorkingMemory::SetLasting(bool is_lasting) noexcept {
  for (SpaceMemory& space : spaces_) {
    space.arena.SetLasting(is_lasting);
  }
}

Amounts WorkingMemory::Held() const {
  Amounts held;
  for (SpaceId space = 0; space < spaces_.size(); ++space) {
    held.Add(*network_.accounts[space], spaces_[space].arena.Bytes());
  }
  return held;
}

uint64_t WorkingMemory::Accounts() const {
  uint64_t accounts = 0;
  for (SpaceId space = 0; space < spaces_.size(); ++space) {
    const bool holds_any = spaces_[space].arena.Bytes() > 0 || spaces_[space].context != nullptr;
    accounts |= holds_any ? network_.accounts[space]->bit : 0;
  }
  return accounts;
}

size_t WorkingMemory::Bytes() const {
  size_t bytes = 0;
  for (const SpaceMemory& space : spaces_) {
    bytes += space.arena.Bytes();
  }
  return bytes;
}

void WorkingMemory::AwaitQueued() noexcept {
  if (!std::exchange(has_work_queued_, false)) {
    return;
  }
  for (const SpaceMemory& space : spaces_) {
    try {
      if (space.context != nullptr) {
        space.context->Synchronize();
      }
    } catch (...) {
      first_error_ = first_error_ ? first_error_ : std::current_exception();
    }
  }
}

void WorkingMemory::Drain() {
  LeaveQueued();
  AwaitQueued();
  if (first_error_) {
    std::rethrow_exception(std::exchange(first_error_, nullptr));
  }
}

}  // namespace plait

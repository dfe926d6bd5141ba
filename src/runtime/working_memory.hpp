#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "plan/segment.hpp"
#include "runtime/network.hpp"

namespace plait {

/// A handle's arena in each memory space, and its context on each device.
class WorkingMemory {
 public:
  explicit WorkingMemory(const LoadedNetwork& network)
      : network_(network), spaces_(network.program.spaces.size()) {}

  /// Grows the arenas that are too small. With `keep_contents` they move with their contents and a failure
  /// changes nothing. Without, the old memory goes first, and a failure leaves none.
  void Reserve(std::span<const ArenaSize> sizes, bool keep_contents);
  void UseBuffer(std::span<std::byte> buffer);
  /// Faults the host arena in, now and whenever it grows.
  void KeepResident();
  void Release() noexcept;

  bool IsAllocated() const { return is_allocated_; }
  /// Without the caller's buffer.
  size_t Bytes() const;
  std::span<std::byte> Arena(SpaceId space) const;
  std::span<const std::byte> CallersBuffer() const { return buffer_.value_or(std::span<std::byte>()); }
  IContext* Context(SpaceId space) const { return spaces_[space].context.get(); }
  /// Changes whenever an arena moves.
  uint64_t Version() const { return version_; }

  /// Waits for all that is queued on any device, and then throws the first error.
  void Drain();

 private:
  struct SpaceMemory {
    Allocation arena;
    std::unique_ptr<IContext> context;
  };

  void Grow(SpaceId space, size_t bytes, bool keep_contents);
  void CopyOnDevice(SpaceId space, const Allocation& from, const Allocation& to);

  const LoadedNetwork& network_;
  std::vector<SpaceMemory> spaces_;
  std::optional<std::span<std::byte>> buffer_;
  uint64_t version_ = 1;
  bool is_allocated_ = false;
  bool is_resident_ = false;
};

}  // namespace plait

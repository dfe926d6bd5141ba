#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "plan/segment.hpp"
#include "runtime/load/network.hpp"
#include "runtime/memory/claim.hpp"

namespace plait {

/// A handle's arena in each memory space, and its context on each device.
class WorkingMemory {
 public:
  /// How an arena that is too small is replaced.
  enum class Growth : uint8_t {
    kExact,
    kMidway,        ///< It moves with its contents, and a failure changes nothing.
    kAfterRestart,  ///< For a run that could not grow midway, and would best not have to again.
  };

  explicit WorkingMemory(const LoadedNetwork& network)
      : network_(network), spaces_(network.program.spaces.size()) {}

  /// The new arenas that these sizes need. Throws if the caller's buffer is too small.
  Amounts Missing(std::span<const ArenaSize> sizes) const;
  /// Frees the arenas that are too small, so that they do not count beside their successors.
  void DropSmaller(std::span<const ArenaSize> sizes) noexcept;
  /// Takes what is missing from the claim. Unless the contents must be kept, a failure leaves no memory.
  void Reserve(std::span<const ArenaSize> sizes, Growth growth, Claim& claim);
  void UseBuffer(std::span<std::byte> buffer);
  void UseStream(SpaceId space, std::optional<void*> stream);
  /// Faults the host arena in, now and whenever it grows, and keeps it whatever fails.
  void KeepResident();
  /// Gives back all that is not the caller's.
  void Shed() noexcept;
  /// Forgets the caller's buffer and streams, and KeepResident() too.
  void Release() noexcept;

  void SetLasting(bool is_lasting) noexcept;

  bool IsAllocated() const { return is_allocated_; }
  bool IsResident() const { return is_resident_; }
  // These leave out the caller's buffer.
  size_t Bytes() const;
  Amounts Held() const;
  uint64_t Accounts() const;

  std::span<std::byte> Arena(SpaceId space) const;
  bool HasCallersBuffer() const { return buffer_.has_value(); }
  std::span<const std::byte> CallersBuffer() const { return buffer_.value_or(std::span<std::byte>()); }
  IContext* Context(SpaceId space) const { return spaces_[space].context.get(); }
  bool HasCallersStream(SpaceId space) const { return spaces_[space].stream.has_value(); }
  /// Changes whenever an arena moves or a context goes.
  uint64_t Version() const { return version_; }

  /// Waits for all that is queued on any device, and then throws the first error.
  void Drain();
  /// Instead of that. The work is waited for before its memory goes, and its error kept for Drain().
  void LeaveQueued() { has_work_queued_ = true; }

 private:
  struct SpaceMemory {
    Buffer arena;
    std::unique_ptr<IContext> context;
    std::optional<void*> stream;
  };

  void AwaitQueued() noexcept;

  void Replace(SpaceId space, Buffer larger);
  void CopyOnDevice(SpaceId space, const Buffer& from, const Buffer& to);

  const LoadedNetwork& network_;
  std::vector<SpaceMemory> spaces_;
  std::optional<std::span<std::byte>> buffer_;
  uint64_t version_ = 1;
  bool is_allocated_ = false;
  bool is_resident_ = false;
  bool has_work_queued_ = false;
  std::exception_ptr first_error_;
};

}  // namespace plait

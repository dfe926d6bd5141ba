#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>

#include "runtime/memory/account.hpp"

namespace plait {

/// The door of a handle, which admits one caller, or the manager when it takes the handle's memory back.
/// Entering and leaving take no lock unless the manager is inside or somebody waits for memory.
class Tenancy {
 public:
  struct Reclaimed {
    size_t bytes;
    uint64_t reclaimable;  ///< What is left, as for Leave().
  };
  /// Gives up some of what the handle has in an account. It does not throw.
  using Reclaim = std::function<Reclaimed(const Account&)>;

  Tenancy(MemoryManager& manager, Reclaim reclaim);
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy();

  /// False if another caller is inside. It waits for the manager.
  bool Enter();
  /// `reclaimable` has the bits of the accounts in which the manager may now reclaim memory.
  void Leave(uint64_t reclaimable) noexcept;

 private:
  friend class MemoryManager;

  /// The manager never enters a handle that is closed, so such a handle never waits for it.
  enum class Door : uint8_t { kOpen, kClosed, kCallerInside, kManagerInside };

  // Under the manager's lock.
  bool Offers(const Account& account) const {
    return door_ == Door::kOpen && (reclaimable_ & account.bit) != 0;
  }
  /// The bytes freed, or nothing if a caller got in first.
  std::optional<size_t> TryReclaim(Account& account);

  MemoryManager& manager_;
  Reclaim reclaim_;
  std::list<Tenancy*>::iterator place_;
  std::atomic<Door> door_ = Door::kClosed;
  std::atomic<uint64_t> reclaimable_ = 0;
  std::atomic<Clock::time_point> left_at_{};
};

}  // namespace plait

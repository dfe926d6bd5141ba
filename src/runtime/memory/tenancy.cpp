#include "runtime/memory/tenancy.hpp"

#include "runtime/memory/manager.hpp"

namespace plait {

Tenancy::Tenancy(MemoryManager& manager, Reclaim reclaim) : manager_(manager), reclaim_(std::move(reclaim)) {
  const std::scoped_lock lock(manager_.mutex_);
  place_ = manager_.tenants_.insert(manager_.tenants_.end(), this);
}

Tenancy::~Tenancy() {
  const std::scoped_lock lock(manager_.mutex_);
  manager_.tenants_.erase(place_);
}

bool Tenancy::Enter() {
  for (Door door = door_; door != Door::kCallerInside;) {
    if (door == Door::kManagerInside) {
      const std::scoped_lock until_it_has_left(manager_.mutex_);
      door = door_;
    } else if (door_.compare_exchange_weak(door, Door::kCallerInside)) {
      return true;
    }
  }
  return false;
}

void Tenancy::Leave(uint64_t reclaimable) noexcept {
  if (reclaimable == 0) {
    door_ = Door::kClosed;
    return;
  }
  reclaimable_.store(reclaimable, std::memory_order_relaxed);
  if (manager_.CanRunShort()) {
    left_at_.store(Clock::now(), std::memory_order_relaxed);
  }
  door_ = Door::kOpen;
  manager_.Wake();
}

std::optional<size_t> Tenancy::TryReclaim(Account& account) {
  Door door = Door::kOpen;
  if (!door_.compare_exchange_strong(door, Door::kManagerInside)) {
    return std::nullopt;
  }
  const Reclaimed reclaimed = reclaim_(account);
  reclaimable_ = reclaimed.reclaimable;
  ++account.reclaims;
  door_ = reclaimable_ != 0 ? Door::kOpen : Door::kClosed;
  return reclaimed.bytes;
}

}  // namespace plait

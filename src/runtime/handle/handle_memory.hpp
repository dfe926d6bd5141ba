/// All the memory of a handle, and how one call comes by more.
#pragma once

#include <span>
#include <vector>

#include "runtime/handle/plan_cache.hpp"
#include "runtime/handle/state.hpp"
#include "runtime/handle/working_memory.hpp"
#include "runtime/memory/tenancy.hpp"

namespace plait {

struct HandleMemory {
  HandleMemory(const LoadedNetwork& loaded, StateLife life);

  /// The accounts in which Reclaim() would free something.
  uint64_t Reclaimable() const;
  /// Frees the arenas if one is in this account, and otherwise the plans. Returns the bytes.
  size_t Reclaim(const Account& account) noexcept;
  /// Frees all that can be reclaimed.
  void Shed() noexcept;
  /// At the end of a call, makes the charge for plans exact. Plans that find no room are dropped.
  void Settle(bool may_be_reclaimed) noexcept;

  const LoadedNetwork& network;
  Charge plan_charge;
  PlanCache plans;
  WorkingMemory arenas;
  State state;

 private:
  void DropPlans() noexcept;
};

/// Gets one call the memory for its segments, one after another.
///
/// It never waits while it holds memory that others could use. Where there is no room, the call goes back to
/// its start, and waits there for all that it has turned out to need. That is safe since a run changes
/// nothing before its last segment has its memory.
class Provision {
 public:
  Provision(HandleMemory& memory, Claim& claim, WorkingSet* set = nullptr)
      : memory_(memory), claim_(claim), set_(set) {}

  /// Gives the newest segment of the cache its arenas, and leaves the claim with credit for `results`. False
  /// if that would take waiting.
  bool TryFor(const Segment& segment, const Amounts& results = {});
  /// The same for its plan alone.
  bool TryForPlan(const Segment& segment) { return TryCover(segment, {}, {}); }
  /// After either has failed. The handle's plans may be gone afterwards.
  void WaitAtStart();

 private:
  bool TryCover(const Segment& segment, std::span<const ArenaSize> sizes, const Amounts& results);
  Amounts UnchargedPlans() const;
  void Note(const Segment& segment, std::span<const ArenaSize> sizes, const Amounts& results);
  /// All that was noted, for a handle that has shed what it can.
  Amounts Needed() const;

  HandleMemory& memory_;
  Claim& claim_;
  WorkingSet* set_;
  bool is_midway_ = false;
  bool has_restarted_midway_ = false;
  Restarts restarts_;

  // The most that the call has needed.
  std::vector<ArenaSize> arenas_;
  size_t plan_bytes_ = 0;
  Amounts results_;
};

}  // namespace plait

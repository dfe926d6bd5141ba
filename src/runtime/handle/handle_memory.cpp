#include "runtime/handle/handle_memory.hpp"

#include <algorithm>

#include "runtime/memory/resident.hpp"

namespace plait {

HandleMemory::HandleMemory(const LoadedNetwork& loaded, StateLife life)
    : network(loaded),
      plan_charge(*loaded.accounts[kHostSpace], Heading::kPlans, 0),
      plans(loaded.program),
      arenas(loaded),
      state(loaded, life) {}

uint64_t HandleMemory::Reclaimable() const {
  if (arenas.IsResident()) {
    return 0;
  }
  const bool has_plans = plans.Bytes() > (arenas.HasCallersBuffer() ? plans.GuideBytes() : 0);
  return arenas.Accounts() | (has_plans ? network.accounts[kHostSpace]->bit : 0);
}

void HandleMemory::DropPlans() noexcept {
  // Without its guide, a plan might not fit the memory that the handle keeps.
  plans.Clear(/*keep_newest=*/false, /*keep_guide=*/arenas.HasCallersBuffer() || arenas.Accounts() != 0);
  plan_charge.ShrinkTo(plans.Bytes());
}

size_t HandleMemory::Reclaim(const Account& account) noexcept {
  const size_t before = arenas.Bytes() + plan_charge.Bytes();
  if ((arenas.Accounts() & account.bit) != 0) {
    arenas.Shed();
  } else {
    Shed();
  }
  return before - arenas.Bytes() - plan_charge.Bytes();
}

void HandleMemory::Shed() noexcept {
  if (!arenas.IsResident()) {
    arenas.Shed();
  }
  DropPlans();
}

void HandleMemory::Settle(bool may_be_reclaimed) noexcept {
  if (plans.Bytes() > plan_charge.Bytes()) {
    Account& host = *network.accounts[kHostSpace];
    Charge more = host.manager.GrantSpare(host, plans.Bytes() - plan_charge.Bytes());
    plan_charge.MoveFrom(more, more.Bytes());
  }
  if (plans.Bytes() > plan_charge.Bytes()) {
    DropPlans();
  }
  plan_charge.ShrinkTo(plans.Bytes());
  const bool is_lasting = !may_be_reclaimed || arenas.IsResident();
  plan_charge.SetLasting(is_lasting);
  arenas.SetLasting(is_lasting);
  state.Settle();
}

Amounts Provision::UnchargedPlans() const {
  const size_t bytes = memory_.plans.Bytes();
  return {*memory_.network.accounts[kHostSpace], bytes - std::min(bytes, memory_.plan_charge.Bytes())};
}

void Provision::Note(const Segment& segment, std::span<const ArenaSize> sizes, const Amounts& results) {
  arenas_.resize(std::max(arenas_.size(), sizes.size()));
  for (size_t space = 0; space < sizes.size(); ++space) {
    arenas_[space].bytes = std::max(arenas_[space].bytes, sizes[space].bytes);
  }
  plan_bytes_ = std::max(plan_bytes_, segment.Bytes());
  if (segment.IsLast()) {
    results_ = results;
  }
}

Amounts Provision::Needed() const {
  const WorkingMemory& arenas = memory_.arenas;
  Amounts needed = results_ + Amounts(*memory_.network.accounts[kHostSpace], plan_bytes_);
  if (arenas.IsResident()) {
    return needed + arenas.Missing(arenas_);
  }
  for (size_t space = arenas.HasCallersBuffer() ? kHostSpace + 1 : 0; space < arenas_.size(); ++space) {
    needed.Add(*memory_.network.accounts[space], arenas_[space].bytes);
  }
  return needed;
}

bool Provision::TryCover(const Segment& segment, std::span<const ArenaSize> sizes, const Amounts& results) {
  WorkingMemory& arenas = memory_.arenas;
  Account& host = *memory_.network.accounts[kHostSpace];
  // After a restart the results are known, and the segments before the last must leave their room alone.
  const Amounts buffers = arenas.Missing(sizes) + (segment.IsLast() ? results : results_);
  // A handle that is never idle for long would otherwise keep those in line waiting for ever.
  const bool must_give_way = !claim_.IsAdmitted() && host.manager.HasLine(memory_.Reclaimable());
  if (buffers.IsEmpty() && memory_.plans.Bytes() <= memory_.plan_charge.Bytes() && !must_give_way &&
      (set_ == nullptr || !set_->NeedsPins())) {
    claim_.Admit();
    return true;
  }
  Note(segment, sizes, results);
  claim_.CheckFits(Needed() + memory_.network.weight_bytes + memory_.state.Held() +
                   (arenas.IsResident() ? arenas.Held() : Amounts()) +
                   (set_ != nullptr ? set_->Bytes() : Amounts()));
  if (must_give_way) {
    return false;
  }
  if (!is_midway_) {
    arenas.DropSmaller(sizes);
  }
  if (!claim_.TryCover(buffers + UnchargedPlans(), set_)) {
    memory_.plans.Clear(/*keep_newest=*/true, /*keep_guide=*/true);
    if (!claim_.TryCover(buffers + UnchargedPlans(), set_)) {
      return false;
    }
  }
  Charge more = claim_.Take(host, Heading::kPlans, UnchargedPlans().Of(host));
  memory_.plan_charge.MoveFrom(more, more.Bytes());
  return true;
}

bool Provision::TryFor(const Segment& segment, const Amounts& results) {
  using Growth = WorkingMemory::Growth;
  std::span<const ArenaSize> sizes = segment.arenas;
  std::vector<ArenaSize> at_once;
  if (has_restarted_midway_ && !is_midway_) {
    at_once = segment.arenas;
    for (size_t space = 0; space < at_once.size(); ++space) {
      at_once[space].bytes = std::max(at_once[space].bytes, arenas_[space].bytes);
    }
    sizes = at_once;
  }
  if (!TryCover(segment, sizes, results)) {
    return false;
  }
  const Growth growth = is_midway_              ? Growth::kMidway
                        : has_restarted_midway_ ? Growth::kAfterRestart
                                                : Growth::kExact;
  memory_.arenas.Reserve(sizes, growth, claim_);
  is_midway_ = true;
  return true;
}

void Provision::WaitAtStart() {
  const bool was_midway = std::exchange(is_midway_, false);
  has_restarted_midway_ = has_restarted_midway_ || was_midway;
  if (set_ != nullptr) {
    set_->Unpin();
  }
  memory_.Shed();
  // A run that has not begun loses nothing by its wait.
  if (was_midway) {
    restarts_.Note(Needed(), claim_.Timeout());
  }
  claim_.Await(Needed(), set_);
}

}  // namespace plait

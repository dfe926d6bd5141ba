#include "runtime/memory/claim.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/time.hpp"
#include "runtime/memory/resident.hpp"

namespace plait {

void Claim::CheckFits(const Amounts& bytes) const {
  for (const auto& [account, total] : bytes + holdings_.lasting + holdings_.passing) {
    if (account->budget && total > *account->budget) {
      ++account->refusals;
      Fail(ErrorCode::kNeverFits, "it needs at least {} bytes of {} memory in all, but the budget is {}",
           total, account->id, *account->budget);
    }
  }
}

Amounts Claim::Uncovered(const Amounts& bytes) const {
  Amounts uncovered;
  for (auto [account, missing] : bytes) {
    for (const Charge& charge : admission_.credit) {
      missing -= charge.GetAccount() == account ? std::min(missing, charge.Bytes()) : 0;
    }
    uncovered.Add(*account, account->budget ? missing : 0);
  }
  return uncovered;
}

bool Claim::TryCover(const Amounts& bytes, WorkingSet* set) {
  const Demand demand{Uncovered(bytes), set != nullptr && set->NeedsPins() ? set : nullptr};
  if ((!demand.bytes.IsEmpty() || demand.set != nullptr) &&
      !manager_.TryGrant(demand, is_admitted_, admission_)) {
    return false;
  }
  is_admitted_ = true;
  return true;
}

bool Claim::Wait(const Amounts& bytes, WorkingSet* set, MemoryManager::Turn turn) {
  manager_.Withdraw(admission_);
  const Clock::time_point start = Clock::now();
  const Clock::duration timeout = std::max(options_.memory_timeout.value_or(manager_.DefaultTimeout()), {});
  is_admitted_ = manager_.Grant({Uncovered(bytes), set, holdings_.is_load}, turn, options_,
                                After(start, timeout - waited_), admission_);
  waited_ += Clock::now() - start;
  return is_admitted_;
}

void Claim::Await(const Amounts& bytes, WorkingSet* set) {
  if (!Wait(bytes, set,
            holdings_.is_in_the_way ? MemoryManager::Turn::kAnyTime : MemoryManager::Turn::kInOrder)) {
    throw GiveWay{bytes + holdings_.passing};
  }
}

void Claim::Cover(const Amounts& bytes, const std::function<void()>& let_go) {
  CheckFits(bytes);
  if (TryCover(bytes)) {
    return;
  }
  if (let_go) {
    let_go();
  }
  Await(bytes);
}

Charge Claim::Take(Account& account, Heading heading, size_t bytes, size_t wished) {
  Charge taken(account, heading, account.budget ? 0 : bytes);
  for (Charge& charge : admission_.credit) {
    if (charge.GetAccount() == &account) {
      taken.MoveFrom(charge, std::min(charge.Bytes(), bytes - taken.Bytes()));
    }
  }
  std::erase_if(admission_.credit, [](const Charge& charge) { return charge.Bytes() == 0; });
  PLAIT_ASSERT(taken.Bytes() == bytes);
  if (wished > bytes) {
    Charge spare = manager_.GrantSpare(account, wished - bytes);
    taken.MoveFrom(spare, spare.Bytes() / kMemoryAlignment * kMemoryAlignment);
  }
  return taken;
}

}  // namespace plait

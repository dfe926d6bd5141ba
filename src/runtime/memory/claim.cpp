#include "runtime/memory/claim.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/time.hpp"
#include "runtime/memory/resident.hpp"

namespace plait {

void Restarts::Note(const Amounts& needed, Clock::duration timeout) {
  const Clock::time_point now = Clock::now();
  for (const auto& [account, bytes] : needed) {
    if (const size_t before = most_needed_.Of(*account); bytes > before) {
      most_needed_.Add(*account, bytes - before);
      learnt_at_ = now;
    }
  }
  if (learnt_at_ != now && now - learnt_at_ >= timeout) {
    Fail(ErrorCode::kBudgetBusy,
         "no room came in time: other calls took it each time that this one started again");
  }
}

void Claim::CheckFits(const Amounts& bytes) const {
  for (const auto& [account, total] : bytes + holdings_.fixed) {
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
    for (const Charge& charge : credit_) {
      missing -= charge.GetAccount() == account ? std::min(missing, charge.Bytes()) : 0;
    }
    uncovered.Add(*account, account->budget ? missing : 0);
  }
  return uncovered;
}

bool Claim::TryCover(const Amounts& bytes, WorkingSet* set) {
  const Demand demand{Uncovered(bytes), set != nullptr && set->NeedsPins() ? set : nullptr};
  if ((!demand.bytes.IsEmpty() || demand.set != nullptr) &&
      !manager_.TryGrant(demand, is_admitted_, credit_)) {
    return false;
  }
  is_admitted_ = true;
  return true;
}

Clock::duration Claim::Timeout() const {
  return std::max(options_.memory_timeout.value_or(manager_.DefaultTimeout()), Clock::duration::zero());
}

void Claim::Await(const Amounts& bytes, WorkingSet* set) {
  credit_.clear();
  const Clock::time_point start = Clock::now();
  const Demand demand{Uncovered(bytes), set, !holdings_.taken.IsEmpty(), holdings_.is_load};
  is_admitted_ = manager_.Grant(demand, options_, After(start, Timeout() - waited_), credit_);
  waited_ += Clock::now() - start;
  if (!is_admitted_) {
    throw GiveWay{bytes + holdings_.taken};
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
  for (Charge& charge : credit_) {
    if (charge.GetAccount() == &account) {
      taken.MoveFrom(charge, std::min(charge.Bytes(), bytes - taken.Bytes()));
    }
  }
  std::erase_if(credit_, [](const Charge& charge) { return charge.Bytes() == 0; });
  PLAIT_ASSERT(taken.Bytes() == bytes);
  if (wished > bytes) {
    Charge spare = manager_.GrantSpare(account, wished - bytes);
    taken.MoveFrom(spare, spare.Bytes() / kMemoryAlignment * kMemoryAlignment);
  }
  return taken;
}

}  // namespace plait

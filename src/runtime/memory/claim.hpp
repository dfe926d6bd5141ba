/// One call's dealings with the memory manager.
///
/// A call first has its demand covered, all at once, and then takes its buffers from that credit, which
/// cannot fail for lack of room. Credit that it leaves goes back with the claim. Without a budget all of this
/// is bookkeeping, and takes no lock.
#pragma once

#include <functional>
#include <vector>

#include "runtime/memory/manager.hpp"

namespace plait {

/// What a call has beside the demands that it makes.
struct Holdings {
  Amounts lasting;  ///< It was there before the call, like the weights of a loaded network.
  Amounts passing;  ///< The call took it earlier, and it cannot be swapped out.
  /// Whether other calls may be waiting for anything that the call took earlier. Then it needs Persist().
  bool is_in_the_way = false;
  bool is_load = false;
};

class Claim {
 public:
  /// `options` must outlive it.
  Claim(MemoryManager& manager, const RunOptions& options) : manager_(manager), options_(options) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { manager_.Withdraw(admission_); }

  const RunOptions& Options() const { return options_; }
  /// Whether it has been through the line. From then on it may pass the others, as it is to end soon.
  bool IsAdmitted() const { return is_admitted_; }

  void SetHoldings(Holdings holdings) { holdings_ = std::move(holdings); }
  /// Throws ErrorCode::kNeverFits if these bytes and the holdings are more than a budget.
  void CheckFits(const Amounts& bytes) const;

  /// Brings the credit up to `bytes`, and pins the set. False if that would take waiting.
  bool TryCover(const Amounts& bytes, WorkingSet* set = nullptr);
  /// The same, but waits. The caller has let go of all that is not among its holdings.
  void Await(const Amounts& bytes, WorkingSet* set = nullptr);
  /// All three in turn. If it has to wait, it calls `let_go` first.
  void Cover(const Amounts& bytes, const std::function<void()>& let_go = {});

  /// `bytes` of the credit, and up to `wished` in all if that much is free.
  Charge Take(Account& account, Heading heading, size_t bytes, size_t wished = 0);
  Buffer Allocate(Account& account, MemoryUse use, size_t bytes, size_t wished = 0) {
    return {Take(account, HeadingOf(use), bytes, wished), use};
  }

  /// Returns what `attempt` does. If it would have to wait while it is in the way, and another call does the
  /// same, it is unwound instead, and called again when there is room for all that it has needed so far.
  template <class Attempt>
  auto Persist(const Attempt& attempt) {
    for (;;) {
      try {
        return attempt();
      } catch (const GiveWay& unwound) {
        SetHoldings({.is_load = holdings_.is_load});
        Wait(unwound.needed, nullptr, MemoryManager::Turn::kLast);
      }
    }
  }

 private:
  struct GiveWay {
    Amounts needed;
  };

  /// What the credit lacks of `bytes`, in the accounts that have a budget.
  Amounts Uncovered(const Amounts& bytes) const;
  bool Wait(const Amounts& bytes, WorkingSet* set, MemoryManager::Turn turn);

  MemoryManager& manager_;
  const RunOptions& options_;
  Holdings holdings_;
  Admission admission_;
  bool is_admitted_ = false;
  Clock::duration waited_{};
};

}  // namespace plait

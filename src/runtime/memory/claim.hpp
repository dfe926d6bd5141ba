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
  Amounts fixed;  ///< It must stay beside them, like the weights of its network.
  /// What the call itself took earlier, fixed or not. Others may be waiting for it, so with any it needs
  /// Claim::Persist().
  Amounts taken;

  bool is_load = false;
};

/// Watches something that goes back to its start for lack of memory. Normally it knows of more that it needs
/// each time. If not, it lost the memory to another call, and may go on doing so only for as long as it may
/// wait.
class Restarts {
 public:
  void Note(const Amounts& needed, Clock::duration timeout);

 private:
  Amounts most_needed_;
  Clock::time_point learnt_at_;  ///< When that last rose.
};

class Claim {
 public:
  /// `options` must outlive it.
  Claim(MemoryManager& manager, const RunOptions& options) : manager_(manager), options_(options) {}

  const RunOptions& Options() const { return options_; }
  Clock::duration Timeout() const;
  /// Whether it has been through the line. From then on it may pass the others, as it is to end soon.
  bool IsAdmitted() const { return is_admitted_; }
  /// For a call that needs nothing to begin.
  void Admit() { is_admitted_ = true; }

  void SetHoldings(Holdings holdings) { holdings_ = std::move(holdings); }
  /// Throws ErrorCode::kNeverFits if these bytes and the fixed holdings are more than a budget.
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

  /// Returns what `attempt` does. If it gets stuck with memory that it has taken, it is unwound, and called
  /// again when there is room for all that it has needed so far.
  template <class Attempt>
  auto Persist(const Attempt& attempt) {
    for (Restarts restarts;;) {
      try {
        return attempt();
      } catch (const GiveWay& unwound) {
        SetHoldings({.is_load = holdings_.is_load});
        restarts.Note(unwound.needed, Timeout());
        Await(unwound.needed);
      }
    }
  }

 private:
  struct GiveWay {
    Amounts needed;
  };

  /// What the credit lacks of `bytes`, in the accounts that have a budget.
  Amounts Uncovered(const Amounts& bytes) const;

  MemoryManager& manager_;
  const RunOptions& options_;
  Holdings holdings_;
  std::vector<Charge> credit_;
  bool is_admitted_ = false;
  Clock::duration waited_{};
};

}  // namespace plait

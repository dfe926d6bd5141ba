/// An accepted request: what it is to do, and where it stands.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include <plait/threadpool.hpp>

namespace plait {

class Scheduler;

/// The part of a request that the scheduler does not look into.
class IWork {
 public:
  virtual ~IWork() = default;
  /// Fills in the outputs, or throws.
  virtual void Run(const RunOptions& options, Answer& answer) = 0;
};

struct ScheduledJob {
  enum class Phase : uint8_t {
    kNew,
    kBlocked,  ///< Until earlier requests are done.
    kReady,
    kDoomed,  ///< To be answered with `doom`, without a run.
    kTaken,   ///< By a thread, which runs or answers it.
    kDone,
  };
  using List = std::list<std::shared_ptr<ScheduledJob>>;
  using Lane = std::list<ScheduledJob*>;
  using Timers = std::multimap<Clock::time_point, ScheduledJob*>;

  /// Why a request is answered without a run. It owns no memory, so that dooming one cannot fail.
  struct Doom {
    ErrorCode status = ErrorCode::kOk;
    const char* message = "";
  };

  // Set before it is accepted. The thread that takes it lets go of the last two.
  std::weak_ptr<Scheduler> scheduler;
  Priority priority = Priority::kMedium;
  const void* lane_key = nullptr;  ///< Requests with the same key run one at a time, in order.
  std::stop_source stop;
  RunOptions options;  ///< With the token of `stop`.
  std::unique_ptr<IWork> work;
  std::shared_ptr<IAsyncExecutionCallback> callback;

  // Under the scheduler's lock.
  Phase phase = Phase::kNew;
  List::iterator place;  ///< In the list for its phase.
  std::optional<Lane::iterator> place_in_lane;
  std::optional<Timers::iterator> timer;
  size_t blockers = 0;
  std::vector<std::weak_ptr<ScheduledJob>> dependents;
  Doom doom;

  /// For tokens, which may outlive the scheduler.
  std::mutex mutex;
  std::condition_variable is_done;
  std::optional<ErrorCode> status;

  /// Cancels the job, from any thread, until this is destroyed. So it goes before all the rest.
  std::optional<std::stop_callback<std::function<void()>>> callers_stop;

  /// Null for a token that was moved from.
  static ScheduledJob* Of(const Token& token) { return token.job_.get(); }
  static Token TokenOf(std::shared_ptr<ScheduledJob> job) { return Token(std::move(job)); }
};

}  // namespace plait

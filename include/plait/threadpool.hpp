/// Asynchronous runs. IRuntime::CreateThreadpool() makes a pool.
#pragma once

#include <cstddef>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <plait/allocation.hpp>

namespace plait {

/// Higher ones go first, but not for ever: Medium is passed over at most 4 times in a row, and Low 16.
enum class Priority { kHigh, kMedium, kLow };

struct ThreadpoolOptions {
  size_t threads = 0;  ///< How many requests run at once; 0 for UsableCpus(). They start when needed.
  size_t queue_capacity = 1024;  ///< How many more may be accepted and waiting.
};

struct ScheduledJob;

/// Stands for an accepted request. Copies share it, any thread may use it, and it may outlive its pool.
class PLAIT_API Token {
 public:
  /// The request is answered with ErrorCode::kCancelled, unless it ends first.
  void Cancel() const;
  /// Whether it has been answered, and its callback has returned.
  bool IsDone() const;
  /// Blocks until it is done, and returns its status.
  ErrorCode Wait() const;

 private:
  friend struct ScheduledJob;

  explicit Token(std::shared_ptr<ScheduledJob> job) : job_(std::move(job)) {}

  std::shared_ptr<ScheduledJob> job_;
};

/// What it points to (elements, output buffers, the handle and the profiler) must last until the answer.
struct Request {
  NetworkId network{};  ///< Runs on a handle that the runtime lends.
  /// Runs on this handle instead, with its state. The requests for one handle run one at a time, in the order
  /// in which they were scheduled.
  IWorkingMemHandle* handle = nullptr;
  std::vector<TensorView> inputs{};
  std::span<OutputBuffer> outputs{};  ///< If empty, the answer owns the outputs.

  /// Instead of all the above, as IRuntime::ExecuteChain(). Schedule() looks its allocations up.
  std::optional<Chain> chain{};
  bool release_inputs = false;  ///< For the chain.

  Priority priority = Priority::kMedium;
  /// Requests of the same pool that must be done first. It holds no thread until then, and is cancelled if
  /// one of them fails.
  std::vector<Token> after{};
  RunOptions options{};  ///< The deadline and the stop token hold in the queue too.
};

struct Answer {
  ErrorCode status = ErrorCode::kOk;
  std::string message;      ///< Of an error.
  Clock::time_point start;  ///< When a thread took it up. For one that never ran, it is `end`.
  Clock::time_point end;
  std::vector<Tensor> outputs;
  std::vector<AllocationId> allocations;  ///< The results of a chain, for the receiver to release.
};

class PLAIT_API IAsyncExecutionCallback {
 public:
  virtual ~IAsyncExecutionCallback() = default;
  /// Called once, on a thread of the pool. It may schedule, cancel, throw (which is ignored) or destroy the
  /// pool. It must not wait for another request of the pool.
  virtual void Notify(Answer answer) = 0;
};

/// It holds errors as a status, not as an exception.
class PLAIT_API Future : public std::future<Answer> {
 public:
  explicit Future(std::future<Answer> answer) : future(std::move(answer)) {}

  /// Polls for a moment before it sleeps, since waking takes longer than many a small run.
  Answer get();
};

struct Scheduled {
  Token token;
  Future answer;
};

/// Runs requests on threads of its own, and answers each that it accepts exactly once. Every method may be
/// called from any thread. It starts new threads in a child that was forked while no call was in progress.
///
/// Only plait implements it, and later versions add methods.
class PLAIT_API Threadpool {
 public:
  /// Calls Shutdown().
  virtual ~Threadpool() = default;

  /// Throws, and never calls back, if the queue is full (ErrorCode::kQueueFull), if the pool was shut down
  /// (kCancelled), or if a network, the handle, an allocation or a token is not known (kInvalidArgument).
  virtual Token Schedule(Request request, std::shared_ptr<IAsyncExecutionCallback> callback) = 0;
  virtual Scheduled Schedule(Request request) = 0;

  /// Blocks until no request is left unanswered. It is an error in a callback.
  virtual void Drain() = 0;
  /// Accepts no more, cancels what is queued or running, and waits for the answers. In a callback it does not
  /// wait: they follow.
  virtual void Shutdown() = 0;
};

}  // namespace plait

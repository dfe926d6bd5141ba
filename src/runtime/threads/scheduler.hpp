#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/threads/job_queue.hpp"

namespace plait {

/// The threads of a Threadpool. Each keeps it alive, since a callback may destroy the pool.
///
/// It may have one thread more than it runs requests on, so that a request which is cancelled or overdue in
/// the queue gets its answer while all the others are busy.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  Scheduler(size_t width, size_t queue_capacity) : width_(width), queue_capacity_(queue_capacity) {}

  /// Throws, or else the job's callback will be called.
  void Accept(const std::shared_ptr<ScheduledJob>& job, std::span<const Token> after);
  void Cancel(ScheduledJob& job);
  void Drain();
  void Shutdown();
  /// After Shutdown() in a callback, lets the threads end by themselves.
  void Abandon();

 private:
  // Under the lock.
  bool IsOwnThread() const;
  bool HasWork() const { return queue_.HasDoomed() || (running_ < width_ && queue_.HasReady()); }
  void StartThread();
  /// Sees to it that a thread looks at the queue, if anything there needs one.
  void Dispatch() noexcept;
  void Idle(std::unique_lock<std::mutex>& lock, bool may_spin);

  void Work();
  /// Runs the job unless it is doomed, and calls back.
  ErrorCode Serve(ScheduledJob& job) noexcept;

  const size_t width_;
  const size_t queue_capacity_;
  std::atomic<size_t> unanswered_ = 0;  ///< It falls before a callback, which may then schedule another.

  std::mutex mutex_;
  JobQueue queue_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  size_t running_ = 0;
  bool is_closed_ = false;
  bool is_abandoned_ = false;
  std::condition_variable has_news_;
  std::condition_variable is_drained_;
  std::atomic<bool> is_spinning_ =
      false;  ///< One idle thread polls this for a moment, and clearing it wakes that.
  bool has_spinner_ = false;
};

}  // namespace plait

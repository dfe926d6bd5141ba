#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>

#include "runtime/threads/job.hpp"

namespace plait {

/// Decides which accepted request is next. It knows nothing of threads, and is used under its scheduler's
/// lock. Only Add() allocates, so nothing can keep an accepted request from its answer.
class JobQueue {
 public:
  using Job = ScheduledJob;

  void Add(const std::shared_ptr<Job>& job, std::span<const Token> after);
  /// Does nothing once a thread has taken it.
  void Doom(Job& job, Job::Doom doom) noexcept;
  void DoomOverdue(Clock::time_point now) noexcept;
  /// Dooms all that wait, and asks those that were taken to stop.
  void DoomAll(Job::Doom doom) noexcept;

  bool HasDoomed() const { return !doomed_.empty(); }
  bool HasReady() const;
  bool IsEmpty() const { return size_ == 0; }
  /// The earliest of those that wait.
  Clock::time_point NextDeadline() const {
    return timers_.empty() ? Clock::time_point::max() : timers_.begin()->first;
  }

  /// A doomed one if there is any, and otherwise a ready one.
  std::shared_ptr<Job> Take() noexcept;
  /// For one that was taken and has been answered.
  void Finish(Job& job, ErrorCode status) noexcept;

 private:
  static constexpr size_t kPriorities = 3;

  Job::List& ListOf(const Job& job);
  void Move(Job& job, Job::Phase phase) noexcept;
  void Unblock(Job& job) noexcept;
  void LeaveLane(Job& job) noexcept;
  void StopTimer(Job& job) noexcept;
  size_t NextPriority() noexcept;

  Job::List blocked_;
  std::array<Job::List, kPriorities> ready_;
  Job::List doomed_;
  Job::List taken_;
  size_t size_ = 0;
  std::array<size_t, kPriorities> passed_over_{};
  std::map<const void*, Job::Lane> lanes_;
  Job::Timers timers_;
};

}  // namespace plait

#include "runtime/threads/job_queue.hpp"

#include <algorithm>

namespace plait {
namespace {

using Phase = ScheduledJob::Phase;

constexpr ScheduledJob::Doom kAfterFailure{ErrorCode::kCancelled,
                                           "a request that this one waited for did not succeed"};

// How many times in a row each priority may be passed over. Medium is one short of what is promised, since
// Low may come first.
constexpr std::array<size_t, 3> kPatience = {0, 3, 16};

}  // namespace

ScheduledJob::List& JobQueue::ListOf(const Job& job) {
  switch (job.phase) {
    case Phase::kReady:
      return ready_[static_cast<size_t>(job.priority)];
    case Phase::kDoomed:
      return doomed_;
    case Phase::kTaken:
      return taken_;
    default:
      return blocked_;
  }
}

void JobQueue::Move(Job& job, Phase phase) noexcept {
  Job::List& from = ListOf(job);
  job.phase = phase;
  Job::List& to = ListOf(job);
  to.splice(to.end(), from, job.place);
}

void JobQueue::Add(const std::shared_ptr<Job>& job, std::span<const Token> after) {
  // What can fail comes first. A job that is not accepted stays kNew, and so is ignored as a dependent.
  Job::List node = {job};
  Job::Lane lane_node;
  Job::Timers timer_node;
  bool follows_failure = false;
  for (const Token& token : after) {
    Job& earlier = *ScheduledJob::Of(token);
    if (earlier.phase != Phase::kDone) {
      earlier.dependents.push_back(job);
      ++job->blockers;
    } else if (earlier.status != ErrorCode::kOk) {
      follows_failure = true;
    }
  }
  if (job->options.deadline != Clock::time_point::max()) {
    timer_node.emplace(job->options.deadline, job.get());
  }
  if (job->lane_key != nullptr) {
    lane_node.push_back(job.get());
    Job::Lane& lane = lanes_[job->lane_key];
    job->blockers += lane.empty() ? 0 : 1;
    job->place_in_lane = lane_node.begin();
    lane.splice(lane.end(), lane_node);
  }
  if (!timer_node.empty()) {
    job->timer = timers_.insert(timer_node.extract(timer_node.begin()));
  }
  job->place = node.begin();
  job->phase = Phase::kBlocked;
  blocked_.splice(blocked_.end(), node);
  ++size_;
  if (follows_failure) {
    Doom(*job, kAfterFailure);
  } else if (job->blockers == 0) {
    Move(*job, Phase::kReady);
  }
}

void JobQueue::StopTimer(Job& job) noexcept {
  if (job.timer) {
    timers_.erase(*std::exchange(job.timer, std::nullopt));
  }
}

void JobQueue::Doom(Job& job, Job::Doom doom) noexcept {
  if (job.phase == Phase::kBlocked || job.phase == Phase::kReady) {
    job.doom = doom;
    StopTimer(job);
    Move(job, Phase::kDoomed);
  }
}

void JobQueue::DoomOverdue(Clock::time_point now) noexcept {
  while (NextDeadline() <= now) {
    Doom(*timers_.begin()->second, {ErrorCode::kDeadline, "the request passed its deadline in the queue"});
  }
}

void JobQueue::DoomAll(Job::Doom doom) noexcept {
  for (Job::List* list : {&ready_[0], &ready_[1], &ready_[2], &blocked_}) {
    while (!list->empty()) {
      Doom(*list->front(), doom);
    }
  }
  for (const std::shared_ptr<Job>& job : taken_) {
    job->stop.request_stop();
  }
}

bool JobQueue::HasReady() const {
  return !std::ranges::all_of(ready_, &Job::List::empty);
}

size_t JobQueue::NextPriority() noexcept {
  size_t chosen = kPriorities;
  for (size_t level = 0; level < kPriorities; ++level) {
    if (!ready_[level].empty() && (chosen == kPriorities || passed_over_[level] >= kPatience[level])) {
      chosen = level;
    }
  }
  for (size_t level = 0; level < kPriorities; ++level) {
    passed_over_[level] = level == chosen || ready_[level].empty() ? 0 : passed_over_[level] + 1;
  }
  return chosen;
}

std::shared_ptr<ScheduledJob> JobQueue::Take() noexcept {
  std::shared_ptr<Job> job = HasDoomed() ? doomed_.front() : ready_[NextPriority()].front();
  StopTimer(*job);
  Move(*job, Phase::kTaken);
  return job;
}

void JobQueue::Unblock(Job& job) noexcept {
  if (--job.blockers == 0 && job.phase == Phase::kBlocked) {
    Move(job, Phase::kReady);
  }
}

void JobQueue::LeaveLane(Job& job) noexcept {
  const auto lane = lanes_.find(job.lane_key);
  const bool was_first = *job.place_in_lane == lane->second.begin();
  lane->second.erase(*job.place_in_lane);
  if (lane->second.empty()) {
    lanes_.erase(lane);
  } else if (was_first) {
    Unblock(*lane->second.front());
  }
}

void JobQueue::Finish(Job& job, ErrorCode status) noexcept {
  for (const std::weak_ptr<Job>& waiting : std::exchange(job.dependents, {})) {
    if (const std::shared_ptr<Job> dependent = waiting.lock(); dependent != nullptr) {
      status == ErrorCode::kOk ? Unblock(*dependent) : Doom(*dependent, kAfterFailure);
    }
  }
  if (job.place_in_lane) {
    LeaveLane(job);
  }
  taken_.erase(job.place);
  job.phase = Phase::kDone;
  --size_;
  {
    const std::scoped_lock lock(job.mutex);
    job.status = status;
  }
  job.is_done.notify_all();
}

}  // namespace plait

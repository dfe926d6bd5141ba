#include "runtime/threads/scheduler.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/threads/spin.hpp"

namespace plait {
namespace {

// Long enough for a caller to wake up with its answer and send the next request.
constexpr std::chrono::microseconds kSpin(100);

constexpr ScheduledJob::Doom kCancelled{ErrorCode::kCancelled, "the request was cancelled before it ran"};

void SetError(Answer& answer, ErrorCode status, const char* message) noexcept {
  answer.status = status;
  try {
    answer.message = message;
  } catch (const std::bad_alloc&) {
    answer.message.clear();
  }
}

void RunCatching(ScheduledJob& job, Answer& answer) noexcept {
  try {
    job.work->Run(job.options, answer);
  } catch (const Error& error) {
    SetError(answer, error.Code(), error.what());
  } catch (const std::bad_alloc&) {
    SetError(answer, ErrorCode::kOutOfMemory, "the heap is out of memory");
  } catch (const std::exception& error) {
    SetError(answer, ErrorCode::kInternal, error.what());
  } catch (...) {
    SetError(answer, ErrorCode::kInternal, "a backend threw something that is not an exception");
  }
}

}  // namespace

void Scheduler::Accept(const std::shared_ptr<ScheduledJob>& job, std::span<const Token> after) {
  for (size_t index = 0; index < after.size(); ++index) {
    if (ScheduledJob::Of(after[index]) == nullptr ||
        ScheduledJob::Of(after[index])->scheduler.lock().get() != this) {
      Fail(ErrorCode::kInvalidArgument, "token {} of those to wait for is not from this thread pool", index);
    }
  }
  const std::scoped_lock lock(mutex_);
  if (is_closed_) {
    Fail(ErrorCode::kCancelled, "the thread pool has been shut down");
  }
  if (const size_t unanswered = unanswered_; unanswered >= width_ && unanswered - width_ >= queue_capacity_) {
    Fail(ErrorCode::kQueueFull,
         "the queue is full: {} requests are unanswered, for {} threads and a capacity of {}", unanswered,
         width_, queue_capacity_);
  }
  if (threads_.empty()) {
    StartThread();
  }
  queue_.Add(job, after);
  ++unanswered_;
  if (job->stop.stop_requested()) {
    queue_.Doom(*job, kCancelled);
  }
  Dispatch();
}

void Scheduler::Cancel(ScheduledJob& job) {
  const std::scoped_lock lock(mutex_);
  queue_.Doom(job, kCancelled);
  Dispatch();
}

bool Scheduler::IsOwnThread() const {
  return std::ranges::count(threads_, std::this_thread::get_id(), &std::thread::get_id) != 0;
}

void Scheduler::Drain() {
  std::unique_lock lock(mutex_);
  if (IsOwnThread()) {
    Fail(ErrorCode::kInvalidArgument, "a callback cannot wait for its own thread pool to drain");
  }
  is_drained_.wait(lock, [&] { return queue_.IsEmpty(); });
}

void Scheduler::Shutdown() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  queue_.DoomAll({ErrorCode::kCancelled, "the thread pool was shut down before the request ran"});
  has_news_.notify_all();
  Dispatch();
  if (IsOwnThread()) {
    return;
  }
  is_drained_.wait(lock, [&] { return queue_.IsEmpty(); });
  std::vector<std::thread> threads = std::exchange(threads_, {});
  lock.unlock();
  std::ranges::for_each(threads, &std::thread::join);
}

void Scheduler::Abandon() {
  const std::scoped_lock lock(mutex_);
  is_abandoned_ = true;
  std::ranges::for_each(threads_, &std::thread::detach);
}

void Scheduler::StartThread() {
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(os::StartThread("plait-request", [self = shared_from_this()] { self->Work(); }));
  ++idle_;
}

void Scheduler::Dispatch() noexcept {
  if (!HasWork() && queue_.NextDeadline() == Clock::time_point::max()) {
    return;
  }
  if (has_spinner_) {
    is_spinning_ = false;
  } else if (idle_ > 0) {
    has_news_.notify_one();
  } else if (threads_.size() <= width_ && !is_abandoned_) {
    try {
      StartThread();
    } catch (const std::exception&) {
      // There is a thread already, which will come to it.
    }
  }
}

void Scheduler::Idle(std::unique_lock<std::mutex>& lock, bool may_spin) {
  if (!may_spin || has_spinner_) {
    has_news_.wait_until(lock, queue_.NextDeadline());
    return;
  }
  has_spinner_ = is_spinning_ = true;
  lock.unlock();
  if (!SpinUntil(kSpin, [&] { return !is_spinning_ && lock.try_lock(); })) {
    lock.lock();
  }
  has_spinner_ = false;
}

void Scheduler::Work() {
  std::unique_lock lock(mutex_);
  for (bool has_just_served = false; !is_closed_ || !queue_.IsEmpty();) {
    queue_.DoomOverdue(Clock::now());
    if (!HasWork()) {
      Idle(lock, std::exchange(has_just_served, false));
      continue;
    }
    const size_t runs = queue_.HasDoomed() ? 0 : 1;
    const std::shared_ptr<ScheduledJob> job = queue_.Take();
    running_ += runs;
    --idle_;
    Dispatch();
    lock.unlock();
    const ErrorCode status = Serve(*job);
    lock.lock();
    running_ -= runs;
    ++idle_;
    queue_.Finish(*job, status);
    has_just_served = true;
    if (queue_.IsEmpty()) {
      is_drained_.notify_all();
    }
  }
  has_news_.notify_all();
}

ErrorCode Scheduler::Serve(ScheduledJob& job) noexcept {
  Answer answer{.start = Clock::now()};
  answer.end = answer.start;
  if (job.doom.status != ErrorCode::kOk) {
    SetError(answer, job.doom.status, job.doom.message);
  } else {
    RunCatching(job, answer);
    answer.end = Clock::now();
  }
  // By the time of the answer, the request holds nothing.
  job.callers_stop.reset();
  job.work.reset();
  --unanswered_;
  const ErrorCode status = answer.status;
  try {
    std::exchange(job.callback, nullptr)->Notify(std::move(answer));
  } catch (...) {
    // The request has had its answer, and there is nobody else to tell.
  }
  return status;
}

}  // namespace plait

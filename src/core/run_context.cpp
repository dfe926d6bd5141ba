#include <algorithm>
#include <array>
#include <atomic>

#include <plait/backend.hpp>

#include "core/fail.hpp"
#include "core/foreign_code.hpp"
#include "core/time.hpp"
#include "os/float_mode.hpp"

namespace plait {
namespace {

/// Each worker begins with a range of neighbouring tasks, and then helps with the others. So it mostly gets
/// the same part of a tensor from one workload to the next, which is in its cache.
class TaskRanges {
 public:
  TaskRanges(int64_t tasks, size_t workers) : count_(std::min(workers, kMostRanges)) {
    const auto count = static_cast<int64_t>(count_);
    for (int64_t index = 0, first = 0; index < count; ++index) {
      ranges_[index].next.store(first, std::memory_order_relaxed);
      ranges_[index].end = first += tasks / count + (index < tasks % count ? 1 : 0);
    }
  }

  /// `body` returns whether to go on.
  template <class Body>
  void Drain(size_t worker, const Body& body) {
    for (size_t turn = 0; turn < count_; ++turn) {
      Range& range = ranges_[(worker + turn) % count_];
      for (int64_t task = 0; range.next < range.end && (task = range.next++) < range.end;) {
        if (!body(task)) {
          return;
        }
      }
    }
  }

 private:
  static constexpr size_t kMostRanges = 16;

  struct alignas(kMemoryAlignment) Range {
    std::atomic<int64_t> next;
    int64_t end;
  };

  size_t count_;
  std::array<Range, kMostRanges> ranges_;
};

}  // namespace

void RunContext::CheckInterrupt() const {
  if (options_.stop.stop_requested()) {
    Fail(ErrorCode::kCancelled, "the run was cancelled");
  }
  if (IsLate(options_)) {
    Fail(ErrorCode::kDeadline, "the run passed its deadline");
  }
}

void RunContext::ForEachTask(int64_t tasks, const void* body, Task call) const {
  const int64_t workers =
      executor_ != nullptr ? std::min(static_cast<int64_t>(executor_->Workers()), tasks) : 1;
  if (workers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) {
      CheckInterrupt();
      call(body, task, 0);
    }
    return;
  }
  struct Job {
    TaskRanges ranges;
    const void* body;
    Task call;
    const RunOptions& options;
    std::atomic<bool> is_cut_short = false;
  } job{{tasks, static_cast<size_t>(workers)}, body, call, options_};
  const IExecutor::Job drain = [](void* argument, size_t worker) noexcept {
    const os::FloatModeScope float_mode;
    Job& shared = *static_cast<Job*>(argument);
    shared.ranges.Drain(worker, [&](int64_t task) {
      if (IsInterrupted(shared.options)) {
        shared.is_cut_short = true;
        return false;
      }
      shared.call(shared.body, task, worker);
      return true;
    });
  };
  executor_->Run(static_cast<size_t>(workers), drain, &job);
  if (job.is_cut_short) {
    CheckInterrupt();
  }
}

void Launch::Run(const RunContext& context) const {
  context.CheckInterrupt();
  IProfiler* profiler = context.Options().profiler;
  const Clock::time_point start = profiler != nullptr ? Clock::now() : Clock::time_point();
  try {
    CallForeign([&] { workload->Run(*tensors, *data, context); });
  } catch (const Error& error) {
    Rethrow(error, label);
  }
  if (profiler != nullptr) {
    profiler->Record(index, data->kernel, start, Clock::now());
  }
}

}  // namespace plait

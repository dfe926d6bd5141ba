#include <algorithm>
#include <atomic>

#include <plait/backend.hpp>

#include "core/fail.hpp"
#include "os/float_mode.hpp"

namespace plait {

void RunContext::CheckInterrupt() const {
  if (options_.stop.stop_requested()) {
    Fail(ErrorCode::kCancelled, "the run was cancelled");
  }
  if (options_.deadline != Clock::time_point::max() && Clock::now() >= options_.deadline) {
    Fail(ErrorCode::kDeadline, "the run passed its deadline");
  }
}

void RunContext::ForEachTask(int64_t tasks, const void* body, Task call) const {
  const int64_t workers =
      executor_ != nullptr ? std::min(static_cast<int64_t>(executor_->Workers()), tasks) : 1;
  if (workers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) {
      call(body, task, 0);
    }
    return;
  }
  struct Queue {
    int64_t tasks;
    const void* body;
    Task call;
    std::atomic<int64_t> next = 0;
  } queue{tasks, body, call};
  const IExecutor::Job drain = [](void* argument, size_t worker) noexcept {
    const os::FloatModeScope float_mode;
    Queue& shared = *static_cast<Queue*>(argument);
    for (int64_t task = shared.next++; task < shared.tasks; task = shared.next++) {
      shared.call(shared.body, task, worker);
    }
  };
  executor_->Run(static_cast<size_t>(workers), drain, &queue);
}

void Launch::Run(const RunContext& context) const {
  context.CheckInterrupt();
  IProfiler* profiler = context.Options().profiler;
  const Clock::time_point start = profiler != nullptr ? Clock::now() : Clock::time_point();
  try {
    workload->Run(*tensors, *data, context);
  } catch (const Error& error) {
    Rethrow(error, label);
  }
  if (profiler != nullptr) {
    profiler->Record(index, data->kernel, start, Clock::now());
  }
}

}  // namespace plait

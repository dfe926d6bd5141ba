#pragma once

#include <algorithm>

#include <plait/execution.hpp>

namespace plait {

/// `time + duration`, or the end of the clock if that is earlier.
inline Clock::time_point After(Clock::time_point time, Clock::duration duration) {
  return time + std::min(duration, Clock::time_point::max() - time);
}

inline bool IsLate(const RunOptions& options) {
  return options.deadline != Clock::time_point::max() && Clock::now() >= options.deadline;
}

/// For a task, which may not throw as RunContext::CheckInterrupt() does.
inline bool IsInterrupted(const RunOptions& options) {
  return options.stop.stop_requested() || IsLate(options);
}

}  // namespace plait

#pragma once

#include <algorithm>

#include <plait/execution.hpp>

namespace plait {

/// `time + duration`, or the end of the clock if that is earlier.
inline Clock::time_point After(Clock::time_point time, Clock::duration duration) {
  return time + std::min(duration, Clock::time_point::max() - time);
}

}  // namespace plait

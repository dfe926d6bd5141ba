#pragma once

#include <plait/execution.hpp>

#include "os/thread.hpp"

namespace plait {

/// Polls for at most `limit`, which spares the system calls of a sleep where the wait is short.
template <class Condition>
bool SpinUntil(Clock::duration limit, const Condition& condition) {
  for (const Clock::time_point end = Clock::now() + limit; !condition(); os::Relax()) {
    if (Clock::now() >= end) {
      return false;
    }
  }
  return true;
}

}  // namespace plait

/// Where exceptions become statuses.
#pragma once

#include <plait/plait.h>

namespace plait::c {

/// Returns `status`, and describes it in `*error` unless `error` is null.
plait_status Report(plait_status status, const char* message, const plait_error** error) noexcept;

plait_status Guard(const plait_error** error, void (*call)(const void* body), const void* body) noexcept;

/// Calls the body of a C function. Its type is erased, so that all of them share one set of catch blocks.
template <class Body>
plait_status Guard(const plait_error** error, const Body& body) noexcept {
  return Guard(
      error, [](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
}

}  // namespace plait::c

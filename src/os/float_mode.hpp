#pragma once

#include <cstdint>

namespace plait::os {

/// While it lives, this thread rounds to nearest, traps nothing and treats denormals as zero, which would
/// otherwise slow kernels down many times. Then the caller's mode and status flags are put back.
class FloatModeScope {
 public:
  FloatModeScope() noexcept;
  ~FloatModeScope();
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

 private:
  uint64_t control_ = 0;
  uint64_t status_ = 0;
};

}  // namespace plait::os

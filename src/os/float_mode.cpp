#include "os/float_mode.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace plait::os {

#if defined(__x86_64__)

// MXCSR holds the mode and the flags. The x87 unit computes nothing here, but the C library reads the
// rounding mode from its control word.
FloatModeScope::FloatModeScope() noexcept : status_(_mm_getcsr()) {
  constexpr unsigned kMaskAll = 0x1f80;
  constexpr unsigned kFlushToZero = 0x8000;
  constexpr unsigned kDenormalsAreZero = 0x0040;
  constexpr uint16_t kDefaultX87 = 0x037f;
  uint16_t x87 = 0;
  asm volatile("fnstcw %0" : "=m"(x87));
  control_ = x87;
  asm volatile("fldcw %0" : : "m"(kDefaultX87));
  _mm_setcsr(kMaskAll | kFlushToZero | kDenormalsAreZero);
}

FloatModeScope::~FloatModeScope() {
  const auto x87 = static_cast<uint16_t>(control_);
  asm volatile("fldcw %0" : : "m"(x87));
  _mm_setcsr(static_cast<unsigned>(status_));
}

#elif defined(__aarch64__)

FloatModeScope::FloatModeScope() noexcept {
  constexpr uint64_t kFlushToZero = uint64_t{1} << 24;
  asm volatile("mrs %0, fpcr" : "=r"(control_));
  asm volatile("mrs %0, fpsr" : "=r"(status_));
  asm volatile("msr fpcr, %0" : : "r"(kFlushToZero));
}

FloatModeScope::~FloatModeScope() {
  asm volatile("msr fpcr, %0" : : "r"(control_));
  asm volatile("msr fpsr, %0" : : "r"(status_));
}

#else
#error "plait supports x86-64 and AArch64"
#endif

}  // namespace plait::os

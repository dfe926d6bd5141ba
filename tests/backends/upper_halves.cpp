#include "backends/upper_halves.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace plait::test {

#if defined(__x86_64__)

namespace {

bool ReportsUse() {
  constexpr unsigned kUpperHalves = 0x44;
  unsigned in_use = 0;
  asm volatile("xgetbv" : "=a"(in_use) : "c"(1) : "edx");
  return (in_use & kUpperHalves) != 0;
}

bool Tells() {
  constexpr unsigned kStateLeaf = 0xd;
  constexpr unsigned kHasUseRegister = 4;
  unsigned features = 0;
  unsigned other = 0;
  if (!__builtin_cpu_supports("avx") ||
      __get_cpuid_count(kStateLeaf, 1, &features, &other, &other, &other) == 0 ||
      (features & kHasUseRegister) == 0) {
    return false;
  }
  ClearUpperHalves();
  return !ReportsUse();
}

const bool kTells = (__builtin_cpu_init(), Tells());

}  // namespace

void ClearUpperHalves() {
  if (__builtin_cpu_supports("avx")) {
    asm volatile("vzeroupper");
  }
}

bool AreUpperHalvesInUse() {
  return kTells && ReportsUse();
}

#else

void ClearUpperHalves() {}

bool AreUpperHalvesInUse() {
  return false;
}

#endif

}  // namespace plait::test

#include "os/host.hpp"

#include <cstdint>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace plait::os {

#if defined(__x86_64__)

// __builtin_cpu_supports() would keep its answers in a mutable global.
CpuFeatures DetectCpuFeatures() {
  const auto has = [](uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; };
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || !has(ecx, bit_OSXSAVE | bit_AVX | bit_FMA) ||
      __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) {
    return {};
  }
  constexpr uint32_t kYmmState = 0x06;
  constexpr uint32_t kZmmState = 0xe6;
  uint32_t saved = 0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  const bool avx2 = has(saved, kYmmState) && has(ebx, bit_AVX2);
  const bool avx512 =
      avx2 && has(saved, kZmmState) && has(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  const bool avx512_vnni = avx512 && has(ecx, bit_AVX512VNNI);
  const bool avx512_vbmi = avx512 && has(ecx, bit_AVX512VBMI);
  const bool has_more = eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0;
  return {.avx2 = avx2,
          .avx512 = avx512,
          .avx_vnni = avx2 && has_more && has(eax, bit_AVXVNNI),
          .avx512_vnni = avx512_vnni,
          .avx512_vbmi = avx512_vbmi,
          .avx512_bf16 = avx512 && has_more && has(eax, bit_AVX512BF16)};
}

#else

CpuFeatures DetectCpuFeatures() {
  return {.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
}

#endif

std::string EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace plait::os

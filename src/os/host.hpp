/// What the process can find out about where it runs.
#pragma once

#include <string>

namespace plait::os {

/// Each is set only if the operating system saves the registers too.
struct CpuFeatures {
  bool avx2 = false;    ///< With FMA.
  bool avx512 = false;  ///< F, DQ, BW and VL.
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_vbmi = false;
  bool avx512_bf16 = false;
  bool neon_dot = false;
};

CpuFeatures DetectCpuFeatures();

/// Empty if it is not set.
std::string EnvironmentVariable(const char* name);

}  // namespace plait::os

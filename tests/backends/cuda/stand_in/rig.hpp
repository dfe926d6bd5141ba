/// What the stand-in's own tests work with: a context, two streams, and kernels compiled by the real NVRTC.
#pragma once

#include <string>
#include <vector>

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include "tests/backends/cuda/stand_in/control.hpp"

#define REQUIRE_OK(call) REQUIRE(static_cast<int>(call) == 0)

namespace plait::stand_in {

/// The parameter of every kernel here.
struct Params {
  CUdeviceptr out = 0;
  CUdeviceptr in = 0;
  long long n = 0;  ///< To the kernel, an int and its padding.
};

/// A kernel `run` with this body, which sees `out`, `in`, `n` and its thread `t`. It is a cubin for "sm_" and
/// PTX for "compute_".
std::string Compile(const std::string& body, const std::string& target = "sm_90");

/// Whether exactly one violation has been found since the last look, and it has these words.
bool Caught(const std::string& words);

/// A test fails if it leaves a violation that it has not taken.
struct Rig {
  Rig();
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  static CUdeviceptr Allocate(size_t floats);
  static CUfunction Load(const std::string& image, CUmodule* module = nullptr);
  static CUresult Launch(CUfunction kernel, unsigned threads, Params params, CUstream on,
                         unsigned blocks = 1);
  CUdeviceptr Upload(const std::vector<float>& values) const;
  std::vector<float> Download(CUdeviceptr address, size_t floats) const;
  /// Compiles, launches and waits.
  CUresult Run(const std::string& body, unsigned threads, Params params, unsigned blocks = 1) const;
  /// Makes `later` wait for what `earlier` has been given.
  static void Order(CUstream earlier, CUstream later);

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUstream other = nullptr;
};

}  // namespace plait::stand_in

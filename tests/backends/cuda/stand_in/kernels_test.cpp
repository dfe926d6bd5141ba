/// Faults planted in kernels and launches, each after a correct twin.
#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <numeric>

#include "tests/backends/cuda/stand_in/rig.hpp"

namespace plait::stand_in {
namespace {

using Floats = std::vector<float>;

Floats Counting(size_t size) {
  Floats values(size);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

size_t CountNans(const Floats& values) {
  return std::ranges::count_if(values, [](float value) { return std::isnan(value); });
}

TEST_CASE("a kernel's fault is a sticky error that names it") {
  struct Case {
    std::string body;
    int good;
    int bad;
    CUresult status;
    std::string words;
  };
  const std::vector<Case> cases = {
      {"out[n] = 1;", 62, 63, CUDA_ERROR_ILLEGAL_ADDRESS, "wrote past"},
      {"out[n] = 1;", 0, -1, CUDA_ERROR_ILLEGAL_ADDRESS, "wrote before"},
      {"out[n] = in[n];", 62, 63, CUDA_ERROR_ILLEGAL_ADDRESS, "wrote past"},
      {"out[0] = in[n];", 62, 64, CUDA_ERROR_ILLEGAL_ADDRESS, "an access outside"},
      {"out[0] = in[n];", 0, -20000, CUDA_ERROR_ILLEGAL_ADDRESS, "an access outside"},
      {"__shared__ float s[64]; s[t + n] = 1;", 0, 1, CUDA_ERROR_ILLEGAL_ADDRESS, "an index outside"},
      {"*(float4*)out = *(const float4*)(in + n);", 4, 2, CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned"},
      {"*(float4*)(out + n) = make_float4(1, 2, 3, 4);", 4, 1, CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned"},
      {"const float4 v = *(const float4*)(in + n); out[0] = v.y;", 4, 1, CUDA_ERROR_MISALIGNED_ADDRESS,
       "a misaligned"},
      {"if (t < n) __syncthreads();\nelse __syncthreads();", 64, 9, CUDA_ERROR_LAUNCH_FAILED,
       "a divergent barrier"},
      {"if (t >= n) return; out[0] = __shfl_xor_sync(~0u, 1.f, 1);", 32, 31, CUDA_ERROR_LAUNCH_FAILED,
       "a shuffle names"},
      {"if (t < n) __syncwarp(); __syncthreads();", 32, 5, CUDA_ERROR_LAUNCH_FAILED, "a shuffle names"},
      {"out[0] = t / n;", 1, 0, CUDA_ERROR_LAUNCH_FAILED, "an integer division"}};
  for (const Case& test : cases) {
    INFO(test.body);
    const Rig rig;
    const CUdeviceptr in = rig.Upload(Counting(63));
    const CUdeviceptr out = Rig::Allocate(63);
    REQUIRE_OK(rig.Run(test.body, 64, {out, in, test.good}));
    CHECK(rig.Run(test.body, 64, {out, in, test.bad}) == test.status);
    CHECK(Caught("kernel run: " + test.words));
    CHECK(cuMemsetD8Async(out, 0, 4, rig.other) == test.status);
  }
}

TEST_CASE_METHOD(Rig, "the rest of an old address in a parameter's padding makes no pointer") {
  const CUdeviceptr out = Allocate(1);
  const CUdeviceptr old = Allocate(1);
  REQUIRE_OK(cuMemFree(old));
  REQUIRE_OK(Run("out[0] = n & 0xff;", 1, {out, 0, static_cast<long long>(old + 3)}));
  CHECK(Download(out, 1) == Floats{3});
}

TEST_CASE_METHOD(Rig, "a missing barrier gives a wrong answer") {
  const std::string body = "float* s = Tile<64>(); s[t] = t; if (n) __syncthreads(); out[t] = s[63 - t];";
  const CUdeviceptr out = Allocate(64);
  REQUIRE_OK(Run(body, 64, {out, 0, 1}));
  Floats reversed = Counting(64);
  std::reverse(reversed.begin(), reversed.end());
  CHECK(Download(out, 64) == reversed);
  REQUIRE_OK(Run(body, 64, {out, 0, 0}));
  CHECK(CountNans(Download(out, 64)) == 32);
}

TEST_CASE_METHOD(Rig, "device memory is poisoned, and shared memory for each block") {
  const CUdeviceptr out = Allocate(8);
  CHECK(CountNans(Download(out, 8)) == 8);
  const std::string body = "__shared__ float s; if (n) s = 1; s += 1; out[blockIdx.x] = s; s = 0;";
  REQUIRE_OK(Run(body, 1, {out, 0, 1}, 8));
  CHECK(Download(out, 8) == Floats(8, 2));
  REQUIRE_OK(Run(body, 1, {out, 0, 0}, 8));
  CHECK(CountNans(Download(out, 8)) == 8);
}

TEST_CASE_METHOD(Rig, "shuffles read the lanes that CUDA's do") {
  const CUdeviceptr out = Allocate(256);
  REQUIRE_OK(Run(R"(
    double sum = t;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    out[t] = sum;
    out[64 + t] = __shfl_down_sync(~0u, t, 3, 16);
    out[128 + t] = __shfl_up_sync(~0u, t, 3);
    out[192 + t] = __shfl_sync(~0u, t, 9, 8);)",
                 64, {out}));
  const Floats values = Download(out, 256);
  for (int t = 0; t < 64; ++t) {
    CHECK(values[t] == (t < 32 ? 496 : 1520));
    CHECK(values[64 + t] == (t % 16 < 13 ? t + 3 : t));
    CHECK(values[128 + t] == (t % 32 < 3 ? t : t - 3));
    CHECK(values[192 + t] == t - t % 8 + 1);
  }
}

TEST_CASE_METHOD(Rig, "a kernel flushes to zero, and leaves the caller's mode and handlers") {
  struct sigaction before = {};
  struct sigaction after = {};
  sigaction(SIGSEGV, nullptr, &before);
  const CUdeviceptr out = Allocate(3);
  REQUIRE_OK(Run("out[0] = in[0] * in[0]; out[1] = expf(in[1]); out[2] = pow(rsqrt(4.0), 2.0 + in[1]);", 1,
                 {out, Upload({1e-20F, 0})}));
  CHECK(Download(out, 3) == Floats{0, 1, 0.25});
  const volatile float small = 1e-20F;
  CHECK(small * small > 0);
  sigaction(SIGSEGV, nullptr, &after);
  CHECK(after.sa_handler == before.sa_handler);
}

TEST_CASE_METHOD(Rig, "a launch is checked against its kernel") {
  for (const char* target : {"sm_90", "compute_80"}) {
    CUfunction kernel = Load(Compile("out[t] = 7;", target));
    Params params = {Allocate(256)};
    REQUIRE_OK(Launch(kernel, 256, params, stream));
    CHECK(Download(params.out, 256) == Floats(256, 7));
    CHECK(Launch(kernel, 257, params, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(Caught("a bound of 256"));
    CHECK(Launch(kernel, 1, params, stream, 0) == CUDA_ERROR_INVALID_VALUE);
    CHECK(Caught("a grid of 0"));
    size_t size = 16;
    std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &params, CU_LAUNCH_PARAM_BUFFER_SIZE,
                                  &size};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra.data()) ==
          CUDA_ERROR_INVALID_VALUE);
    CHECK(Caught("a parameter of 24 bytes"));
  }
}

TEST_CASE_METHOD(Rig, "an image must suit the device") {
  CUmodule module = nullptr;
  const auto load = [&](const std::string& image) {
    return cuModuleLoadDataEx(&module, image.data(), 0, nullptr, nullptr);
  };
  Configure({.capability = 86});
  REQUIRE_OK(load(Compile("", "sm_80")));
  CUfunction kernel = nullptr;
  CHECK(cuModuleGetFunction(&kernel, module, "walk") == CUDA_ERROR_NOT_FOUND);
  for (const char* target : {"sm_75", "sm_89", "sm_90", "compute_90"}) {
    CHECK(load(Compile("", target)) == CUDA_ERROR_NO_BINARY_FOR_GPU);
    CHECK(Caught("no code for sm_86"));
  }
  CHECK(load("// plait kernel\n") == CUDA_ERROR_INVALID_IMAGE);
  CHECK(Caught("not a cubin"));
}

TEST_CASE_METHOD(Rig, "the driver's compiler links PTX, or gives its message") {
  std::array<char, 512> log = {};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size())};
  CUlinkState linker = nullptr;
  REQUIRE_OK(cuLinkCreate(2, options.data(), values.data(), &linker));
  const auto add = [&](std::string ptx) {
    return cuLinkAddData(linker, CU_JIT_INPUT_PTX, ptx.data(), ptx.size(), "", 0, nullptr, nullptr);
  };
  const std::string ptx = Compile("out[t] = 3;", "compute_80");
  CHECK(add("nonsense\n" + ptx) == CUDA_ERROR_INVALID_PTX);
  CHECK(std::string(log.data()).find("line 1") != std::string::npos);
  REQUIRE_OK(add(ptx));
  void* cubin = nullptr;
  size_t size = 0;
  REQUIRE_OK(cuLinkComplete(linker, &cubin, &size));
  const CUdeviceptr out = Allocate(2);
  REQUIRE_OK(Launch(Load({static_cast<char*>(cubin), size}), 2, {out}, stream));
  CHECK(Download(out, 2) == Floats{3, 3});
  REQUIRE_OK(cuLinkDestroy(linker));
}

}  // namespace
}  // namespace plait::stand_in

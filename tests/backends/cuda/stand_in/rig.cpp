#include "tests/backends/cuda/stand_in/rig.hpp"

#include <array>

#include <nvrtc.h>

namespace plait::stand_in {

std::string Compile(const std::string& body, const std::string& target) {
  const std::string source = R"(// plait kernel
struct Params { float* out; const float* in; int n; };
template <int kSize> __device__ float* Tile() { __shared__ float tile[kSize]; return tile; }
extern "C" __global__ void __launch_bounds__(256) run(const __grid_constant__ Params params) {
  float* out = params.out;
  const float* in = params.in;
  const int n = params.n;
  const int t = threadIdx.x;
)" + body + "\n}\n";
  const std::string whole = source + "__device__ char source[] = R\"source(" + source + ")source\";\n";
  nvrtcProgram program = nullptr;
  REQUIRE_OK(nvrtcCreateProgram(&program, whole.c_str(), "test.cu", 0, nullptr, nullptr));
  const std::string option = "-arch=" + target;
  const char* options = option.c_str();
  REQUIRE_OK(nvrtcCompileProgram(program, 1, &options));
  const bool ptx = target.starts_with("compute");
  size_t size = 0;
  REQUIRE_OK((ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
  std::string image(size, '\0');
  REQUIRE_OK((ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, image.data()));
  REQUIRE_OK(nvrtcDestroyProgram(&program));
  return image;
}

bool Caught(const std::string& words) {
  const std::vector<std::string> violations = TakeViolations();
  return violations.size() == 1 && violations[0].find(words) != std::string::npos;
}

Rig::Rig() {
  REQUIRE_OK(cuInit(0));
  REQUIRE_OK(cuDevicePrimaryCtxRetain(&context, 0));
  REQUIRE_OK(cuCtxPushCurrent(context));
  REQUIRE_OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  REQUIRE_OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
}

Rig::~Rig() {
  ResetSettings();
  cuCtxPopCurrent(nullptr);
  cuDevicePrimaryCtxRelease(0);
  CHECK(TakeViolations().empty());
}

CUdeviceptr Rig::Allocate(size_t floats) {
  CUdeviceptr address = 0;
  REQUIRE_OK(cuMemAlloc(&address, floats * sizeof(float)));
  return address;
}

CUfunction Rig::Load(const std::string& image, CUmodule* module) {
  CUmodule loaded = nullptr;
  REQUIRE_OK(cuModuleLoadDataEx(&loaded, image.data(), 0, nullptr, nullptr));
  if (module != nullptr) {
    *module = loaded;
  }
  CUfunction kernel = nullptr;
  REQUIRE_OK(cuModuleGetFunction(&kernel, loaded, "run"));
  return kernel;
}

CUresult Rig::Launch(CUfunction kernel, unsigned threads, Params params, CUstream on, unsigned blocks) {
  size_t size = sizeof(params);
  std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &params, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                                CU_LAUNCH_PARAM_END};
  return cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, on, nullptr, extra.data());
}

CUdeviceptr Rig::Upload(const std::vector<float>& values) const {
  const CUdeviceptr address = Allocate(values.size());
  REQUIRE_OK(cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(float), stream));
  return address;
}

std::vector<float> Rig::Download(CUdeviceptr address, size_t floats) const {
  std::vector<float> values(floats);
  REQUIRE_OK(cuMemcpyDtoHAsync(values.data(), address, floats * sizeof(float), stream));
  return values;
}

CUresult Rig::Run(const std::string& body, unsigned threads, Params params, unsigned blocks) const {
  REQUIRE_OK(Launch(Load(Compile(body)), threads, params, stream, blocks));
  return cuStreamSynchronize(stream);
}

void Rig::Order(CUstream earlier, CUstream later) {
  CUevent event = nullptr;
  REQUIRE_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  REQUIRE_OK(cuEventRecord(event, earlier));
  REQUIRE_OK(cuStreamWaitEvent(later, event, 0));
  REQUIRE_OK(cuEventDestroy(event));
}

}  // namespace plait::stand_in

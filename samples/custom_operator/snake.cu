// The kernel of snake.hpp:  nvcc --ptx -arch=compute_80 snake.cu
struct Params {
  float* y;
  const float* x;
  long long count;
  float alpha;
};

extern "C" __global__ void snake(const __grid_constant__ Params params) {
  const long long i = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < params.count) {
    const float sine = sinf(params.alpha * params.x[i]);
    params.y[i] = params.x[i] + sine * sine / params.alpha;
  }
}

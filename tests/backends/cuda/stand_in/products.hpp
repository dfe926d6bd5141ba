/// The matrix product behind both cuBLAS stand-ins.
#pragma once

#include <cublasLt.h>

#include "tests/backends/cuda/stand_in/machine.hpp"

namespace plait::stand_in {

/// Column-major, as it is stored. Sizes and strides are in elements.
struct Layout {
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batches = 1;
  int64_t batch_stride = 0;
};

struct Matrix {
  Layout layout;
  const void* address = nullptr;
  bool transposed = false;
};

/// d = epilogue(alpha a b + beta c + bias).
struct Product {
  Matrix a, b, c, d, bias;
  float alpha = 1;
  float beta = 0;
  bool tf32 = false;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void* workspace = nullptr;
  size_t workspace_size = 0;
};

size_t SizeOf(cudaDataType type);
/// Whether it means TF32. Throws for any but the two kinds of f32.
bool IsTf32(cublasComputeType_t compute);
/// Reads alpha or beta.
float HostScalar(const void* pointer);
void CheckWorkspace(const void* workspace, size_t size);
/// Checks types and shapes, and no addresses.
void CheckLayouts(const Product& product);
void SubmitProduct(const Product& product, CUstream stream);

/// Call, with cuBLAS's nearest status.
cublasStatus_t BlasCall(std::string_view function, Needs needs, const Body& body);
const char* BlasStatusText(cublasStatus_t status);

}  // namespace plait::stand_in

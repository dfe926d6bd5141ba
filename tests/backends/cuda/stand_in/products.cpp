#include "tests/backends/cuda/stand_in/products.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "tests/backends/cuda/stand_in/half.hpp"

namespace plait::stand_in {
namespace {

/// To nearest even, with `dropped` fewer bits.
float Shorten(float value, int dropped) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded =
      std::isnan(value) ? INT32_MAX : bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::bit_cast<float>(rounded >> dropped << dropped);
}

/// A matrix where its bytes really are.
struct Operand : Matrix {
  std::byte* data = nullptr;
  size_t size = 0;

  int64_t Offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * layout.batch_stride +
           (transposed ? row * layout.leading + column : column * layout.leading + row);
  }

  float Get(int64_t batch, int64_t row, int64_t column) const {
    const int64_t at = Offset(batch, row, column);
    if (layout.type == CUDA_R_32F) {
      return reinterpret_cast<const float*>(data)[at];
    }
    const uint16_t bits = reinterpret_cast<const uint16_t*>(data)[at];
    return layout.type == CUDA_R_16F ? HalfToFloat(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  }

  void Set(int64_t batch, int64_t row, int64_t column, float value) const {
    const int64_t at = Offset(batch, row, column);
    if (layout.type == CUDA_R_32F) {
      reinterpret_cast<float*>(data)[at] = value;
    } else {
      reinterpret_cast<uint16_t*>(data)[at] =
          layout.type == CUDA_R_16F ? FloatToHalf(value) : std::bit_cast<uint32_t>(Shorten(value, 16)) >> 16;
    }
  }
};

int64_t Rows(const Matrix& matrix) {
  return matrix.transposed ? matrix.layout.columns : matrix.layout.rows;
}

int64_t Columns(const Matrix& matrix) {
  return matrix.transposed ? matrix.layout.rows : matrix.layout.columns;
}

Operand Locate(const Matrix& matrix, bool writes, Work& work) {
  const Layout& layout = matrix.layout;
  const auto address = reinterpret_cast<uint64_t>(matrix.address);
  Require(address % SizeOf(layout.type) == 0, CUDA_ERROR_INVALID_VALUE,
          "a matrix is misaligned for its type");
  const size_t size = SizeOf(layout.type) * ((layout.batches - 1) * layout.batch_stride +
                                             (layout.columns - 1) * layout.leading + layout.rows);
  return {matrix, Translate(address, size, writes, work), size};
}

bool Overlap(const Operand& a, const Operand& b) {
  return a.data < b.data + b.size && b.data < a.data + a.size;
}

std::vector<float> Pack(const Operand& operand, int64_t batch, bool tf32) {
  const int64_t rows = Rows(operand);
  const int64_t columns = Columns(operand);
  std::vector<float> packed(rows * columns);
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      const float value = operand.Get(batch, row, column);
      packed[column * rows + row] = tf32 ? Shorten(value, 13) : value;
    }
  }
  return packed;
}

/// A panel of `a` stays in the cache while the columns of `b` pass.
std::vector<float> Multiply(const std::vector<float>& a, const std::vector<float>& b, int64_t m, int64_t n,
                            int64_t k) {
  constexpr int64_t kPanel = 32;
  std::vector<float> sums(m * n);
  for (int64_t first = 0; first < k; first += kPanel) {
    const int64_t end = std::min(k, first + kPanel);
    for (int64_t j = 0; j < n; ++j) {
      float* __restrict sum = &sums[j * m];
      for (int64_t p = first; p < end; ++p) {
        const float factor = b[j * k + p];
        for (int64_t i = 0; i < m; ++i) {
          sum[i] += a[p * m + i] * factor;
        }
      }
    }
  }
  return sums;
}

float Activate(float x, cublasLtEpilogue_t epilogue, bool relu_drops_nan) {
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) {
    return x > 0 || (std::isnan(x) && !relu_drops_nan) ? x : 0;
  }
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) {
    return 0.5F * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<float>) * (x + 0.044715F * x * x * x)));
  }
  return x;
}

}  // namespace

size_t SizeOf(cudaDataType type) {
  Require(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF, CUDA_ERROR_NOT_SUPPORTED,
          "the stand-in lacks data type ", type);
  return type == CUDA_R_32F ? 4 : 2;
}

bool IsTf32(cublasComputeType_t compute) {
  Require(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_ERROR_NOT_SUPPORTED,
          "the stand-in lacks compute type ", compute);
  return compute == CUBLAS_COMPUTE_32F_FAST_TF32;
}

float HostScalar(const void* pointer) {
  Require(pointer != nullptr && !IsDeviceAddress(reinterpret_cast<uint64_t>(pointer)),
          CUDA_ERROR_INVALID_VALUE, "alpha and beta must be on the host");
  return *static_cast<const float*>(pointer);
}

void CheckWorkspace(const void* workspace, size_t size) {
  const auto address = reinterpret_cast<uint64_t>(workspace);
  Require(size == 0 || (IsDeviceAddress(address) && address % 256 == 0), CUDA_ERROR_INVALID_VALUE,
          "the workspace is not device memory aligned to 256 bytes");
}

void CheckLayouts(const Product& product) {
  const Layout& d = product.d.layout;
  for (const Matrix* matrix : {&product.a, &product.b, &product.c, &product.d}) {
    const Layout& layout = matrix->layout;
    SizeOf(layout.type);
    Require(layout.rows > 0 && layout.columns > 0 && layout.batches > 0, CUDA_ERROR_INVALID_VALUE,
            "a matrix is empty");
    Require(layout.leading >= layout.rows, CUDA_ERROR_INVALID_VALUE, "a leading dimension of ",
            layout.leading, " is less than the ", layout.rows, " rows");
    Require(layout.batches == d.batches && layout.batch_stride >= 0, CUDA_ERROR_INVALID_VALUE,
            "the batch counts differ, or a stride is negative");
  }
  Require(Rows(product.a) == d.rows && Columns(product.b) == d.columns &&
              Columns(product.a) == Rows(product.b) && product.c.layout.rows == d.rows &&
              product.c.layout.columns == d.columns,
          CUDA_ERROR_INVALID_VALUE, "the shapes do not match");
  const cudaDataType type = product.a.layout.type;
  Require(product.b.layout.type == type && product.c.layout.type == d.type &&
              (d.type == type || d.type == CUDA_R_32F) && (!product.tf32 || type == CUDA_R_32F),
          CUDA_ERROR_NOT_SUPPORTED, "the types do not go together");
  // One after the other, or interleaved within the leading dimension.
  Require(d.batches == 1 || d.batch_stride >= (d.columns - 1) * d.leading + d.rows ||
              (d.batch_stride >= d.rows && (d.batches - 1) * d.batch_stride + d.rows <= d.leading),
          CUDA_ERROR_INVALID_VALUE, "the batches of the result overlap");
}

void SubmitProduct(const Product& product, CUstream stream) {
  CheckLayouts(product);
  CheckWorkspace(product.workspace, product.workspace_size);
  Work work{"a product"};
  const Operand a = Locate(product.a, false, work);
  const Operand b = Locate(product.b, false, work);
  const Operand c = product.beta != 0 ? Locate(product.c, false, work) : Operand{};
  const Operand d = Locate(product.d, true, work);
  const Operand bias =
      (product.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? Locate(product.bias, false, work) : Operand{};
  Operand workspace{.size = product.workspace_size};
  if (workspace.size > 0) {
    workspace.data = Translate(reinterpret_cast<uint64_t>(product.workspace), workspace.size, true, work);
  }
  const bool in_place = c.data == d.data && c.layout.leading == d.layout.leading && c.size == d.size;
  Require(!Overlap(d, a) && !Overlap(d, b) && !Overlap(d, bias) && (in_place || !Overlap(d, c)),
          CUDA_ERROR_INVALID_VALUE, "the result overlaps an operand");
  for (const Operand* operand : {&a, &b, &c, &d, &bias}) {
    Require(!Overlap(workspace, *operand), CUDA_ERROR_INVALID_VALUE, "the workspace overlaps a matrix");
  }
  const bool relu_drops_nan = TheMachine().settings.lt_relu_drops_nan;
  work.run = [=] {
    // Only its ends, since all of it would take longer than most products.
    const size_t scribbled = std::min<size_t>(workspace.size, 64 << 10);
    std::fill_n(workspace.data, scribbled, std::byte{0xff});
    std::fill_n(workspace.data + workspace.size - scribbled, scribbled, std::byte{0xff});
    const int64_t m = Rows(d);
    const int64_t n = Columns(d);
    for (int64_t batch = 0; batch < d.layout.batches; ++batch) {
      const std::vector<float> sums =
          Multiply(Pack(a, batch, product.tf32), Pack(b, batch, product.tf32), m, n, Columns(a));
      for (int64_t j = 0; j < n; ++j) {
        for (int64_t i = 0; i < m; ++i) {
          float value = product.alpha * sums[j * m + i];
          value += c.data != nullptr ? product.beta * c.Get(batch, i, j) : 0;
          value += bias.data != nullptr ? bias.Get(batch, i, 0) : 0;
          d.Set(batch, i, j, Activate(value, product.epilogue, relu_drops_nan));
        }
      }
    }
  };
  Submit(FindStream(stream), std::move(work));
  ++TheMachine().counters.products;
}

cublasStatus_t BlasCall(std::string_view function, Needs needs, const Body& body) {
  switch (Call(function, needs, body)) {
    case CUDA_SUCCESS:
      return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return CUBLAS_STATUS_ALLOC_FAILED;
    case CUDA_ERROR_INVALID_VALUE:
      return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_HANDLE:
      return CUBLAS_STATUS_NOT_INITIALIZED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

const char* BlasStatusText(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "out of memory";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "invalid argument";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "not supported";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "not initialised";
    default:
      return "execution failed";
  }
}

}  // namespace plait::stand_in

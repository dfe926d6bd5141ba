/// All that a workload can do on the device. Nothing here waits, but for the product of two sparse
/// matrices.
#pragma once

#include <cstddef>
#include <cstdint>

#include <plait/execution.hpp>

#include "backends/cuda/kernels/common.hpp"
#include "backends/cuda/sparse/library.hpp"
#include "core/arithmetic.hpp"
#include "graph/ops/epilogue.hpp"

struct CUfunc_st;  // NOLINT(readability-identifier-naming): the driver's

namespace plait::cuda {

/// It lasts as long as its backend.
struct LoadedKernel {
  CUfunc_st* function = nullptr;
  int threads = 0;
};

/// A kernel's one parameter is a struct, whose first member is the address that it writes to.
template <class Params>
struct KernelOf : LoadedKernel {};

/// Strides count elements. One of `row_stride` and `column_stride` is 1, and the other spans that axis.
struct Matrices {
  void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  int64_t batch_stride = 0;
};

/// Sums are f32 whatever these are.
struct ProductTypes {
  DataType operands = DataType::kFloat32;
  DataType result = DataType::kFloat32;
  bool uses_tf32 = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a null pointer in the comparison with 0.
  auto operator<=>(const ProductTypes&) const = default;
};

/// y = activation(a b + bias + residual) for each of a batch. No size is 0.
struct Product {
  ProductTypes types;
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  Matrices a;
  Matrices b;
  // These three have contiguous rows and the type of the result. The bias is one row.
  Matrices y;
  Matrices bias;
  Matrices residual;
  ActivationKind activation = ActivationKind::kNone;  ///< Or kRelu or kGeluTanh.

  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

class Stream {
 public:
  /// The grid has one dimension.
  template <class Params>
  void Launch(const KernelOf<Params>& kernel, int64_t blocks, const Params& params) {
    LaunchKernel(kernel, blocks, &params, sizeof(params));
  }
  /// For a kernel that calls ForEachItem().
  template <class Params>
  void LaunchOver(const KernelOf<Params>& kernel, int64_t items, const Params& params) {
    // Enough to fill the largest GPU many times over.
    constexpr int64_t kMostBlocks = 1 << 16;
    Launch(kernel, std::min(DivideUp<int64_t>(items, kernel.threads), kMostBlocks), params);
  }

  virtual void LaunchKernel(const LoadedKernel& kernel, int64_t blocks, const void* params, size_t bytes) = 0;

  /// For the workload that is being queued.
  virtual kernel::FaultSink Faults() const = 0;
  /// False if cuBLASLt has no algorithm for it.
  virtual bool TryMultiply(const Product& product) = 0;
  /// For a product without bias, residual or activation.
  virtual void Multiply(const Product& product) = 0;
  virtual void Multiply(const SparseProduct& product) = 0;
  virtual void Multiply(const StructuredProduct& product) = 0;
  /// False if cuSPARSE lacks the room for it, or finds another number of entries. It waits to count them, and
  /// so cannot be captured.
  virtual bool TryMultiply(const SparseSparseProduct& product) = 0;

 protected:
  ~Stream() = default;
};

}  // namespace plait::cuda

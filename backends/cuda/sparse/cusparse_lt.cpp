#include "backends/cuda/sparse/cusparse_lt.hpp"

#include <cusparseLt.h>

#include "backends/cuda/scratch_parts.hpp"

namespace plait::cuda {
namespace {

constexpr cusparseOperation_t kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
/// The widest access of its kernels.
constexpr uint32_t kPromisedAlignment = 16;
constexpr float kOne = 1;
constexpr float kZero = 0;

struct Api {
  /// Throws ErrorCode::kUnsupported for what it declines.
  void Check(cusparseStatus_t status, std::string_view action) const {
    if (status != CUSPARSE_STATUS_SUCCESS) {
      device.CheckAlive();
      const bool declines =
          status == CUSPARSE_STATUS_NOT_SUPPORTED || status == CUSPARSE_STATUS_ARCH_MISMATCH;
      Fail(declines                                 ? ErrorCode::kUnsupported
           : status == CUSPARSE_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory
                                                    : ErrorCode::kInternal,
           "cuSPARSELt could not {}: {}", action, cusparseLtGetErrorString(status));
    }
  }

  int Property(libraryPropertyType property) const {
    int value = 0;
    Check(cusparseLtGetProperty(property, &value), "tell its version");
    return value;
  }

  const Device& device;
  os::Library library;
  PLAIT_CUDA_IMPORT(cusparseLtGetProperty);
  PLAIT_CUDA_IMPORT(cusparseLtGetErrorString);
  PLAIT_CUDA_IMPORT(cusparseLtInit);
  PLAIT_CUDA_IMPORT(cusparseLtDestroy);
  PLAIT_CUDA_IMPORT(cusparseLtStructuredDescriptorInit);
  PLAIT_CUDA_IMPORT(cusparseLtDenseDescriptorInit);
  PLAIT_CUDA_IMPORT(cusparseLtMatDescriptorDestroy);
  PLAIT_CUDA_IMPORT(cusparseLtMatmulDescriptorInit);
  PLAIT_CUDA_IMPORT(cusparseLtMatmulAlgSelectionInit);
  PLAIT_CUDA_IMPORT(cusparseLtMatmulAlgSelectionDestroy);
  PLAIT_CUDA_IMPORT(cusparseLtMatmulPlanInit);
  PLAIT_CUDA_IMPORT(cusparseLtMatmulPlanDestroy);
  PLAIT_CUDA_IMPORT(cusparseLtMatmulGetWorkspace);
  PLAIT_CUDA_IMPORT(cusparseLtSpMMACompressedSize);
  PLAIT_CUDA_IMPORT(cusparseLtSpMMACompress);
  PLAIT_CUDA_IMPORT(cusparseLtMatmul);
};

/// One of the library's structures, which stay where they were initialised.
template <class Structure>
class Initialised {
 public:
  using Destroy = cusparseStatus_t (*)(const Structure*);

  template <class Init, class... Arguments>
  Initialised(const Api& api, Init init, Destroy destroy, const cusparseLtHandle_t* handle,
              Arguments... arguments)
      : destroy_(destroy) {
    api.Check(init(handle, &structure_, arguments...), "describe a product");
  }
  Initialised(const Initialised&) = delete;
  Initialised& operator=(const Initialised&) = delete;
  ~Initialised() {
    if (destroy_ != nullptr) {
      destroy_(&structure_);
    }
  }

  const Structure* Get() const { return &structure_; }

 private:
  Structure structure_{};
  Destroy destroy_;
};

/// With the default algorithm: a search would choose by time, and the bits with it.
class Plan {
 public:
  struct Buffers {
    void* packed;
    void* for_packing;
    void* for_product;
  };

  Plan(const Api& api, const cusparseLtHandle_t* handle, const StructuredProduct& product)
      : api_(api),
        handle_(handle),
        type_(product.type == DataType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF),
        a_(api, api.cusparseLtStructuredDescriptorInit, api.cusparseLtMatDescriptorDestroy, handle,
           product.rows, product.depth, product.depth, kPromisedAlignment, type_, CUSPARSE_ORDER_ROW,
           CUSPARSELT_SPARSITY_50_PERCENT),
        b_(Dense(product.depth, product.columns)),
        y_(Dense(product.rows, product.columns)),
        operation_(api, api.cusparseLtMatmulDescriptorInit, nullptr, handle, kPlain, kPlain, a_.Get(),
                   b_.Get(), y_.Get(), y_.Get(), CUSPARSE_COMPUTE_32F),
        algorithm_(api, api.cusparseLtMatmulAlgSelectionInit, api.cusparseLtMatmulAlgSelectionDestroy, handle,
                   operation_.Get(), CUSPARSELT_MATMUL_ALG_DEFAULT),
        plan_(api, api.cusparseLtMatmulPlanInit, api.cusparseLtMatmulPlanDestroy, handle, operation_.Get(),
              algorithm_.Get()) {}

  const cusparseLtMatmulPlan_t* Get() const { return plan_.Get(); }

  Buffers TakeBuffers(ScratchParts& scratch) const {
    size_t packed = 0;
    size_t for_packing = 0;
    size_t for_product = 0;
    api_.Check(api_.cusparseLtSpMMACompressedSize(handle_, Get(), &packed, &for_packing), "size a matrix");
    api_.Check(api_.cusparseLtMatmulGetWorkspace(handle_, Get(), &for_product), "size a workspace");
    const auto take = [&](size_t bytes) {
      return scratch.Take(DataType::kUInt8, {static_cast<int64_t>(bytes)}).data;
    };
    return {take(packed), take(for_packing), take(for_product)};
  }

 private:
  using Matrix = Initialised<cusparseLtMatDescriptor_t>;

  Matrix Dense(int64_t rows, int64_t columns) const {
    return Matrix(api_, api_.cusparseLtDenseDescriptorInit, api_.cusparseLtMatDescriptorDestroy, handle_,
                  rows, columns, columns, kPromisedAlignment, type_, CUSPARSE_ORDER_ROW);
  }

  const Api& api_;
  const cusparseLtHandle_t* handle_;
  cudaDataType type_;
  Matrix a_;
  Matrix b_;
  Matrix y_;
  Initialised<cusparseLtMatmulDescriptor_t> operation_;
  Initialised<cusparseLtMatmulAlgSelection_t> algorithm_;
  Initialised<cusparseLtMatmulPlan_t> plan_;
};

/// Nothing if the library is missing or declines.
template <class Action>
auto UnlessUnsupported(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.Code() != ErrorCode::kUnsupported) {
      throw;
    }
    return {};
  }
}

class CusparseLt final : public ICusparseLt {
 public:
  CusparseLt(const Device& device, const std::filesystem::path& toolkit)
      : api_{device, LoadToolkitLibrary("cusparseLt", CUSPARSELT_VER_MAJOR, toolkit)} {
    // The sizes of its structures have changed between versions of one file name.
    if (api_.Property(MAJOR_VERSION) != CUSPARSELT_VER_MAJOR ||
        api_.Property(MINOR_VERSION) != CUSPARSELT_VER_MINOR) {
      Fail(ErrorCode::kUnsupported, "cuSPARSELt is not of its header's version");
    }
    Session trial;
    Open(trial);
  }

  std::optional<size_t> WorkspaceFor(const StructuredProduct& product, Session& session) const override {
    return UnlessUnsupported([&] {
      ScratchParts scratch;
      Plan(api_, Open(session), product).TakeBuffers(scratch);
      return std::optional(scratch.Bytes());
    });
  }

  DescribedProduct Describe(const StructuredProduct& product, Session& session) const override {
    const cusparseLtHandle_t* handle = Open(session);
    const auto plan = std::make_shared<const Plan>(api_, handle, product);
    ScratchParts scratch(product.workspace.data);
    const Plan::Buffers buffers = plan->TakeBuffers(scratch);
    CheckWorkspace("cuSPARSELt", scratch.Bytes(), product.workspace);
    return [this, handle, plan, buffers, product](CUstream stream) {
      api_.Check(api_.cusparseLtSpMMACompress(handle, plan->Get(), product.a, buffers.packed,
                                              buffers.for_packing, stream),
                 "pack a matrix");
      api_.Check(api_.cusparseLtMatmul(handle, plan->Get(), &kOne, buffers.packed, product.b, &kZero,
                                       product.y, product.y, buffers.for_product, &stream, 1),
                 "multiply");
    };
  }

 private:
  const cusparseLtHandle_t* Open(Session& session) const {
    if (session == nullptr) {
      auto created = std::make_unique<cusparseLtHandle_t>();
      api_.Check(api_.cusparseLtInit(created.get()), "start");
      session.reset(created.release(), [this](cusparseLtHandle_t* handle) {
        const std::unique_ptr<cusparseLtHandle_t> owned(handle);
        if (const CurrentContext current = api_.device.EnterAnyway(); current.IsEntered()) {
          api_.cusparseLtDestroy(handle);
        }
      });
    }
    return static_cast<const cusparseLtHandle_t*>(session.get());
  }

  Api api_;
};

}  // namespace

std::unique_ptr<const ICusparseLt> TryLoadCusparseLt(const Device& device,
                                                     const std::filesystem::path& toolkit) {
  return UnlessUnsupported([&] { return std::make_unique<const CusparseLt>(device, toolkit); });
}

}  // namespace plait::cuda

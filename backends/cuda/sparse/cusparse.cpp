#include "backends/cuda/sparse/cusparse.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <cusparse.h>

#include "backends/cuda/workload.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

constexpr cusparseOperation_t kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;

// The manual promises the same bits from both each time. With COO, one copy of a matrix serves both.
constexpr cusparseSpMVAlg_t kSpMvAlgorithm = CUSPARSE_SPMV_COO_ALG2;
constexpr cusparseSpMMAlg_t kSpMmAlgorithm = CUSPARSE_SPMM_COO_ALG2;

/// SpMM has given zeros for the dense columns past the limit of a grid, so it gets this many at a time.
constexpr int64_t kMostDenseColumns = 1 << 15;

/// In the precision of a product.
struct Scalars {
  explicit Scalars(DataType element) {
    static constexpr float kSingles[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    const bool is_double = element == DataType::kFloat64;
    type = is_double ? CUDA_R_64F : CUDA_R_32F;
    zero = is_double ? static_cast<const void*>(&kDoubles[0]) : &kSingles[0];
    one = is_double ? static_cast<const void*>(&kDoubles[1]) : &kSingles[1];
  }

  cudaDataType type;
  const void* zero;
  const void* one;
};

/// An argument of a call as the library takes it.
template <class Argument>
Argument Raw(Argument argument) {
  return argument;
}

template <class Object>
Object* Raw(const std::shared_ptr<Object>& descriptor) {
  return descriptor.get();
}

/// With addresses that cuSPARSE accepts, for questions about sizes.
SparseProduct WithPlaceholders(SparseProduct product) {
  auto* const somewhere = reinterpret_cast<void*>(kAlignment);
  CompactMatrix& matrix = product.matrix;
  product.by_column = product.by_row = somewhere;
  matrix.values = matrix.column_indices = matrix.row_indices = matrix.offsets = somewhere;
  return product;
}

bool CanBeDescribed(const CompactMatrix& matrix) {
  return matrix.rows <= INT64_MAX / matrix.columns && matrix.entries <= matrix.rows * matrix.columns;
}

}  // namespace

struct Cusparse::Api {
  void Check(cusparseStatus_t status, std::string_view action) const {
    if (status != CUSPARSE_STATUS_SUCCESS) {
      device.CheckAlive();
      Fail(status == CUSPARSE_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kInternal,
           "cuSPARSE could not {}: {}", action, cusparseGetErrorString(status));
    }
  }

  cusparseHandle_t Open(Session& session) const {
    if (session.plain == nullptr) {
      cusparseHandle_t created = nullptr;
      Check(cusparseCreate(&created), "start");
      session.plain.reset(created, [this](cusparseHandle_t handle) {
        // As the process ends the driver may be gone, and cuSPARSE's own state with it.
        if (const CurrentContext current = device.EnterAnyway(); current.IsEntered()) {
          cusparseDestroy(handle);
        }
      });
    }
    return session.plain.get();
  }

  cusparseHandle_t OpenOn(CUstream stream, Session& session) const {
    Check(cusparseSetStream(Open(session), stream), "take a stream");
    return session.plain.get();
  }

  template <class Object, class... Parameters, class Destroy, class... Arguments>
  std::shared_ptr<Object> Make(cusparseStatus_t (*create)(Object**, Parameters...), Destroy destroy,
                               Arguments... arguments) const {
    Object* object = nullptr;
    Check(create(&object, arguments...), "describe an operand");
    return {object, destroy};
  }

  static cusparseIndexType_t IndexOf(const CompactMatrix& matrix) {
    return matrix.index == DataType::kInt64 ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I;
  }
  auto Coo(const CompactMatrix& matrix) const {
    return Make(cusparseCreateCoo, cusparseDestroySpMat, matrix.rows, matrix.columns, matrix.entries,
                matrix.row_indices, matrix.column_indices, matrix.values, IndexOf(matrix),
                CUSPARSE_INDEX_BASE_ZERO, Scalars(matrix.type).type);
  }
  auto Csr(const CompactMatrix& matrix) const {
    return Make(cusparseCreateCsr, cusparseDestroySpMat, matrix.rows, matrix.columns, matrix.entries,
                matrix.offsets, matrix.column_indices, matrix.values, IndexOf(matrix), IndexOf(matrix),
                CUSPARSE_INDEX_BASE_ZERO, Scalars(matrix.type).type);
  }
  /// From element `first` on of one of the product's dense operands.
  auto Dense(const SparseProduct& product, const void* data, int64_t first, int64_t rows, int64_t columns,
             cusparseOrder_t order = CUSPARSE_ORDER_ROW) const {
    void* start =
        static_cast<std::byte*>(const_cast<void*>(data)) + first * ElementBytes(product.matrix.type);
    return Make(cusparseCreateDnMat, cusparseDestroyDnMat, rows, columns, product.width, start,
                Scalars(product.matrix.type).type, order);
  }

  /// Calls `visit(measure, run, arguments...)` for each call that makes up a product. `measure` takes the
  /// arguments and tells the size of a workspace, and `run` takes them and that workspace.
  template <class Visit>
  void ForEachCall(cusparseHandle_t handle, const SparseProduct& product, const Visit& visit) const {
    const CompactMatrix& matrix = product.matrix;
    const Scalars scalars(matrix.type);
    if (product.kind == SparseProduct::kSampled) {
      const auto a = Dense(product, product.by_row, 0, matrix.rows, product.width);
      const auto b = Dense(product, product.by_column, 0, product.width, matrix.columns, CUSPARSE_ORDER_COL);
      visit(cusparseSDDMM_bufferSize, cusparseSDDMM, handle, kPlain, kPlain, scalars.one, a, b, scalars.zero,
            Csr(matrix), scalars.type, CUSPARSE_SDDMM_ALG_DEFAULT);
    } else if (product.kind == SparseProduct::kVector) {
      const auto vector = [&](const void* data, int64_t size) {
        return Make(cusparseCreateDnVec, cusparseDestroyDnVec, size, const_cast<void*>(data), scalars.type);
      };
      visit(cusparseSpMV_bufferSize, cusparseSpMV, handle, kPlain, scalars.one, Coo(matrix),
            vector(product.by_column, matrix.columns), scalars.zero, vector(product.by_row, matrix.rows),
            scalars.type, kSpMvAlgorithm);
    } else {
      for (int64_t first = 0; first < product.width; first += kMostDenseColumns) {
        const int64_t width = std::min(kMostDenseColumns, product.width - first);
        const auto b = Dense(product, product.by_column, first, matrix.columns, width);
        const auto y = Dense(product, product.by_row, first, matrix.rows, width);
        visit(cusparseSpMM_bufferSize, cusparseSpMM, handle, kPlain, kPlain, scalars.one, Coo(matrix), b,
              scalars.zero, y, scalars.type, kSpMmAlgorithm);
      }
    }
  }

  template <class Measure, class... Arguments>
  size_t BytesFor(Measure measure, const Arguments&... arguments) const {
    size_t bytes = 0;
    Check(measure(Raw(arguments)..., &bytes), "size a workspace");
    return bytes;
  }

  /// False for the statuses with which SpGEMM declines.
  bool Accepts(cusparseStatus_t status, std::string_view action) const {
    if (status == CUSPARSE_STATUS_INSUFFICIENT_RESOURCES || status == CUSPARSE_STATUS_NOT_SUPPORTED) {
      return false;
    }
    Check(status, action);
    return true;
  }

  const Device& device;
  os::Library library;
  PLAIT_CUDA_IMPORT(cusparseCreate);
  PLAIT_CUDA_IMPORT(cusparseDestroy);
  PLAIT_CUDA_IMPORT(cusparseGetErrorString);
  PLAIT_CUDA_IMPORT(cusparseSetStream);
  PLAIT_CUDA_IMPORT(cusparseCreateCoo);
  PLAIT_CUDA_IMPORT(cusparseCreateCsr);
  PLAIT_CUDA_IMPORT(cusparseCsrSetPointers);
  PLAIT_CUDA_IMPORT(cusparseSpMatGetSize);
  PLAIT_CUDA_IMPORT(cusparseDestroySpMat);
  PLAIT_CUDA_IMPORT(cusparseCreateDnVec);
  PLAIT_CUDA_IMPORT(cusparseDestroyDnVec);
  PLAIT_CUDA_IMPORT(cusparseCreateDnMat);
  PLAIT_CUDA_IMPORT(cusparseDestroyDnMat);
  PLAIT_CUDA_IMPORT(cusparseSpMV_bufferSize);
  PLAIT_CUDA_IMPORT(cusparseSpMV);
  PLAIT_CUDA_IMPORT(cusparseSpMM_bufferSize);
  PLAIT_CUDA_IMPORT(cusparseSpMM);
  PLAIT_CUDA_IMPORT(cusparseSDDMM_bufferSize);
  PLAIT_CUDA_IMPORT(cusparseSDDMM);
  PLAIT_CUDA_IMPORT(cusparseSpGEMM_createDescr);
  PLAIT_CUDA_IMPORT(cusparseSpGEMM_destroyDescr);
  PLAIT_CUDA_IMPORT(cusparseSpGEMM_workEstimation);
  PLAIT_CUDA_IMPORT(cusparseSpGEMM_compute);
  PLAIT_CUDA_IMPORT(cusparseSpGEMM_copy);
};

Cusparse::Cusparse(const Device& device, std::filesystem::path toolkit)
    : device_(device), toolkit_(std::move(toolkit)) {}

Cusparse::~Cusparse() = default;

bool Cusparse::TryLoad() const {
  const std::scoped_lock lock(mutex_);
  try {
    if (api_ == nullptr) {
      api_ = std::make_unique<const Api>(
          Api{device_, LoadToolkitLibrary("cusparse", CUSPARSE_VER_MAJOR, toolkit_)});
    }
  } catch (const Error& error) {
    if (error.Code() != ErrorCode::kUnsupported) {
      throw;
    }
    return false;
  }
  const CurrentContext current = device_.Enter();
  api_->Open(planning_);
  return true;
}

bool Cusparse::HasStructuredProducts() const {
  const std::scoped_lock lock(mutex_);
  if (structured_ == nullptr) {
    const CurrentContext current = device_.Enter();
    structured_ = TryLoadCusparseLt(device_, toolkit_);
  }
  return structured_ != nullptr;
}

size_t Cusparse::WorkspaceFor(const SparseProduct& product) const {
  const std::scoped_lock lock(mutex_);
  const CurrentContext current = device_.Enter();
  // Never none, so that it has an address.
  size_t most = kAlignment;
  api_->ForEachCall(planning_.plain.get(), WithPlaceholders(product),
                    [&](auto measure, auto /*run*/, const auto&... arguments) {
                      most = std::max(most, api_->BytesFor(measure, arguments...));
                    });
  return RoundUp(most, kAlignment);
}

std::optional<size_t> Cusparse::WorkspaceFor(const StructuredProduct& product) const {
  const std::scoped_lock lock(mutex_);
  const CurrentContext current = device_.Enter();
  return structured_->WorkspaceFor(product, planning_.structured);
}

DescribedProduct Cusparse::Describe(const SparseProduct& product, Session& session) const {
  const Api* api = api_.get();
  cusparseHandle_t handle = api->Open(session);
  std::vector<std::function<cusparseStatus_t()>> calls;
  api->ForEachCall(handle, product, [&](auto measure, auto run, const auto&... arguments) {
    CheckWorkspace("cuSPARSE", api->BytesFor(measure, arguments...), product.workspace);
    calls.emplace_back([=, workspace = product.workspace.data] { return run(Raw(arguments)..., workspace); });
  });
  return [api, handle, calls = std::move(calls)](CUstream stream) {
    api->Check(api->cusparseSetStream(handle, stream), "take a stream");
    for (const auto& call : calls) {
      api->Check(call(), "multiply");
    }
  };
}

DescribedProduct Cusparse::Describe(const StructuredProduct& product, Session& session) const {
  return structured_->Describe(product, session.structured);
}

template <class Product>
const DescribedProduct& Cusparse::Find(const Product& product, int64_t workload, Session& session) const {
  std::shared_ptr<const Kept>& kept = session.by_workload[workload];
  const Product* last = kept != nullptr ? std::get_if<Product>(&kept->product) : nullptr;
  if (last == nullptr || *last != product) {
    kept.reset(new Kept{product, Describe(product, session)}, [this](const Kept* old) {
      const CurrentContext current = device_.EnterAnyway();
      delete old;
    });
  }
  return kept->enqueue;
}

void Cusparse::Multiply(const SparseProduct& product, int64_t workload, CUstream stream,
                        Session& session) const {
  Find(product, workload, session)(stream);
}

void Cusparse::Multiply(const StructuredProduct& product, int64_t workload, CUstream stream,
                        Session& session) const {
  Find(product, workload, session)(stream);
}

bool Cusparse::TryMultiply(const SparseSparseProduct& product, CUstream stream, Session& session) const {
  if (!CanBeDescribed(product.a) || !CanBeDescribed(product.b) || !CanBeDescribed(product.y)) {
    return false;
  }
  const Api& api = *api_;
  const CompactMatrix& result = product.y;
  const Scalars scalars(result.type);
  cusparseHandle_t handle = api.OpenOn(stream, session);
  const auto a = api.Csr(product.a);
  const auto b = api.Csr(product.b);
  const auto y = api.Csr({.type = result.type,
                          .index = result.index,
                          .rows = result.rows,
                          .columns = result.columns,
                          .offsets = result.offsets});
  const auto state = api.Make(api.cusparseSpGEMM_createDescr, api.cusparseSpGEMM_destroyDescr);
  const auto call = [&](auto function, auto... buffer) {
    return api.Accepts(function(handle, kPlain, kPlain, scalars.one, a.get(), b.get(), scalars.zero, y.get(),
                                scalars.type, CUSPARSE_SPGEMM_ALG1, state.get(), buffer...),
                       "multiply two sparse matrices");
  };

  size_t first_bytes = 0;
  if (!call(api.cusparseSpGEMM_workEstimation, &first_bytes, nullptr) ||
      RoundUp(first_bytes, kAlignment) >= product.workspace.bytes ||
      !call(api.cusparseSpGEMM_workEstimation, &first_bytes, product.workspace.data)) {
    return false;
  }
  // What it asks for next is an upper bound. It may be given less, and says if that is too little.
  const size_t used = RoundUp(first_bytes, kAlignment);
  size_t second_bytes = 0;
  if (!call(api.cusparseSpGEMM_compute, &second_bytes, nullptr)) {
    return false;
  }
  second_bytes = std::min(second_bytes, product.workspace.bytes - used);
  if (!call(api.cusparseSpGEMM_compute, &second_bytes,
            static_cast<std::byte*>(product.workspace.data) + used)) {
    return false;
  }
  CompactMatrix found;
  api.Check(api.cusparseSpMatGetSize(y.get(), &found.rows, &found.columns, &found.entries),
            "count a product");
  if (found.entries != result.entries) {
    return false;
  }
  api.Check(api.cusparseCsrSetPointers(y.get(), result.offsets, result.column_indices, result.values),
            "place a product");
  return call(api.cusparseSpGEMM_copy);
}

}  // namespace plait::cuda

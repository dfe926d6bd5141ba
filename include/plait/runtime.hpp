/// The header that an application includes.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <plait/allocation.hpp>
#include <plait/device.hpp>
#include <plait/memory.hpp>
#include <plait/model.hpp>
#include <plait/threadpool.hpp>
#include <plait/value_type.hpp>
#include <plait/working_mem_handle.hpp>

namespace plait {

class IBackend;

PLAIT_API std::string_view Version() noexcept;

struct RuntimeOptions {
  /// Told, on the loading thread, of backends passed over, of fallbacks and of graphs asked for.
  std::function<void(std::string_view message)> diagnostics{};
  /// Where `cuda` keeps the kernels that it compiles and finds those that were precompiled, and where
  /// LoadOptions::cache_weights keeps its files.
  std::filesystem::path cache_folder{};
  /// The highest instruction set for `cpu`: "avx512vbmi", "avx512vnni", "avx512", "avxvnni", "avx2",
  /// "neondot" or "portable". If empty, the environment variable PLAIT_ISA decides, and without that the
  /// processor.
  std::string isa{};
  std::shared_ptr<Allocator> allocator{};
  /// Backends beside "cpu", "ref" and the plug-ins.
  std::vector<std::shared_ptr<const IBackend>> backends{};
  /// For the files and bytes that it loads. They go before an importer's own of the same names.
  CustomOperators custom_operators{};
  /// Where to look for plug-ins, before the folder of the library itself.
  std::vector<std::filesystem::path> plugin_folders{};
  /// Such as {"cuda.toolkit", "/opt/cuda"}. docs/cuda.md has the list.
  std::map<std::string, std::string> plugin_options{};

  /// The most bytes that each backend's memory may hold: all that MemoryStatistics counts. The backends that
  /// work in the host's memory share one budget, which any of them may name.
  std::map<BackendId, size_t> budgets{};
  /// How long a call waits for room in a budget before it fails with ErrorCode::kBudgetBusy.
  /// Clock::duration::max() waits for ever.
  Clock::duration memory_timeout = std::chrono::minutes(1);
  /// How long a handle that the runtime lends out is kept unused.
  Clock::duration idle_handle_lifetime = std::chrono::seconds(1);
};

struct LoadOptions {
  /// Each node goes to the first of these that takes it. One that cannot be used here is passed over, and
  /// NetworkInfo::passed_over says why.
  std::vector<BackendId> backends = {"cpu"};
  /// Whether a node that none of them takes may run on "ref", which is slow. If not, it is an error.
  bool allow_fallback = true;
  Precision precision = Precision::kFloat32;
  SparseWeights sparse_weights = SparseWeights::kAuto;
  /// Keeps the packed weights of a `.plait` file in RuntimeOptions::cache_folder. Later loads map them from
  /// there, and processes share their memory. The model's file is then mapped too, and must not be cut short
  /// or written to while it loads.
  bool cache_weights = false;

  /// The entry point of a TFLite model that has several. By default its first.
  std::string signature{};
  Limits limits{};

  /// Sizes that will never change, which lets more be worked out at load. kDynamic leaves one as it is.
  InputShapes fixed_shapes{};
  /// Bounds: a larger input is refused, and Allocate() reserves for these. kDynamic leaves one unbounded.
  InputShapes max_shapes{};

  /// Names from PassNames(), or "all".
  std::vector<std::string> disabled_passes{};
  /// Names from PassNames(), or "all". The graph after each goes to the diagnostics callback.
  std::vector<std::string> print_after{};

  /// How many threads share each workload, the caller's included: at most UsableCpus(), and 0 for that many.
  /// The others come from the runtime's one pool.
  size_t threads = 1;
  /// The application's threads instead. It says how many, so `threads` stays 1.
  std::shared_ptr<IExecutor> executor{};

  /// In place of RuntimeOptions::memory_timeout.
  std::optional<Clock::duration> memory_timeout{};
};

/// The processors in this thread's affinity mask, or fewer if the process's control group has a quota.
PLAIT_API size_t UsableCpus();

struct WorkloadInfo {
  std::string name;
  std::string op;            ///< With what was fused into it: "Conv+Add+Relu".
  BackendId backend;         ///< Empty for views, shape arithmetic and control flow, which the plan settles.
  std::string kernel;        ///< "view", "shape" or "control" for those.
  bool is_fallback = false;  ///< None of the backends asked for took it.
  size_t depth = 0;          ///< How many If and Loop nodes it lies inside.
  std::vector<ValueType> outputs;
  std::optional<double> density;  ///< For a product with constant weights: the share that are not zero.
};

struct NetworkInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// What the model itself keeps in each handle. IWorkingMemHandle::ReadState() takes these names.
  std::vector<TensorInfo> state;
  std::map<std::string, std::string> metadata;
  /// In topological order, with the workloads of nested graphs after their If or Loop.
  std::vector<WorkloadInfo> workloads;
  size_t weight_bytes = 0;
  size_t threads = 1;  ///< Of one run.
  /// The backends that were asked for and cannot be used, each with the reason.
  std::map<BackendId, std::string> passed_over;
};

/// What the host's memory or one device's holds. The fields are read one by one while work goes on.
struct MemoryStatistics {
  BackendId backend;  ///< "cpu" for the host.
  std::optional<size_t> budget;
  size_t used_bytes = 0;  ///< The next six, and what calls have been granted but not yet taken.
  size_t weight_bytes = 0;
  size_t loading_bytes = 0;
  size_t working_bytes = 0;
  size_t plan_bytes = 0;
  size_t state_bytes = 0;
  size_t allocation_bytes = 0;
  size_t peak_bytes = 0;    ///< The most that `used_bytes` has been.
  size_t pinned_bytes = 0;  ///< Of the allocations that calls are using now.
  size_t waiting = 0;       ///< Calls in line for this memory now.

  // Of a device, and counted against no budget.
  size_t driver_bytes = 0;   ///< All else that is in use on it: contexts, libraries, kernels, other programs.
  size_t staging_bytes = 0;  ///< The page-locked host memory that allocated handles hold for their copies.

  // Since the runtime was created.
  uint64_t waits = 0;
  uint64_t refusals = 0;  ///< With ErrorCode::kBudgetBusy or kNeverFits.
  uint64_t reclaims = 0;  ///< Times that an idle handle gave up its working memory or its plans.
  uint64_t swaps_out = 0;
  uint64_t swaps_in = 0;
};

/// Loads networks and runs them. Every method may be called from any number of threads at once.
/// Only plait implements it, and later versions add methods.
class PLAIT_API IRuntime {
 public:
  static std::unique_ptr<IRuntime> Create(const RuntimeOptions& options = {});
  virtual ~IRuntime() = default;

  /// Every backend, with the devices of each plug-in. This loads the plug-ins and their drivers.
  virtual std::vector<DeviceInfo> ListDevices() = 0;

  // A loaded network needs neither the file, the bytes nor the model afterwards.
  virtual NetworkId LoadNetwork(const Model& model, const LoadOptions& options = {}) = 0;
  virtual NetworkId LoadNetwork(const std::filesystem::path& path, const LoadOptions& options = {}) = 0;
  virtual NetworkId LoadNetwork(std::span<const std::byte> bytes, const LoadOptions& options = {}) = 0;
  /// Never waits for a run. Existing handles and accepted requests go on working, and the weights go with the
  /// last of them.
  virtual void UnloadNetwork(NetworkId id) = 0;

  virtual NetworkInfo GetNetworkInfo(NetworkId id) const = 0;
  /// One for each output, in order; empty where a shape depends on data.
  virtual std::vector<std::optional<Shape>> GetOutputShapes(NetworkId id,
                                                            const InputShapes& shapes = {}) const = 0;

  /// The new handle holds no working memory.
  virtual std::unique_ptr<IWorkingMemHandle> CreateWorkingMemHandle(NetworkId id) = 0;

  /// Runs the handle's network into the caller's buffers, one for each output.
  virtual void Execute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                       std::span<OutputBuffer> outputs, const RunOptions& options = {}) = 0;
  /// The same, returning the code of an error instead of throwing it.
  virtual ErrorCode TryExecute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                               std::span<OutputBuffer> outputs, const RunOptions& options = {}) noexcept = 0;
  /// Runs the handle's network and returns its outputs, in order.
  virtual std::vector<Tensor> Execute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                                      const RunOptions& options = {}) = 0;

  // The same on a handle that the runtime lends for the call.
  virtual void Execute(NetworkId id, std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
                       const RunOptions& options = {}) = 0;
  virtual std::vector<Tensor> Execute(NetworkId id, std::span<const TensorView> inputs,
                                      const RunOptions& options = {}) = 0;
  /// It may outlive the runtime.
  virtual std::unique_ptr<Threadpool> CreateThreadpool(const ThreadpoolOptions& options = {}) = 0;

  /// Copies a tensor into a backend's memory. Each id that the runtime returns is released once; those that
  /// are left go with the runtime.
  virtual AllocationId CreateAllocation(const TensorView& tensor, const BackendId& backend = "cpu",
                                        const RunOptions& options = {}) = 0;
  /// Copies a tensor back.
  virtual Tensor ReadAllocation(const AllocationRef& tensor) = 0;
  /// A tensor where it lies, for other code to read. While the pointer lives the tensor is not freed,
  /// swapped out or overwritten. It may outlive the runtime.
  virtual std::shared_ptr<const TensorView> PinAllocation(const AllocationRef& tensor,
                                                          const RunOptions& options = {}) = 0;
  virtual AllocationInfo GetAllocationInfo(const AllocationRef& allocation) const = 0;
  /// A tensor's memory goes when no id, tuple or run has it any more.
  virtual void ReleaseAllocation(AllocationId id) = 0;
  // These copy nothing: the new ids share the tensors of the old.
  virtual AllocationId MakeTuple(const std::vector<AllocationRef>& elements) = 0;
  virtual AllocationId GetSubTuple(const AllocationRef& element) = 0;
  /// Releases the tuple, and returns an id for each of its elements.
  virtual std::vector<AllocationId> DestructureTuple(AllocationId tuple) = 0;

  /// Runs on allocations, and leaves each output as a new one on the backend that computed it.
  virtual std::vector<AllocationId> Execute(IWorkingMemHandle& handle, const std::vector<Argument>& inputs,
                                            const ExecuteOptions& options = {}) = 0;
  virtual std::vector<AllocationId> Execute(NetworkId id, const std::vector<Argument>& inputs,
                                            const ExecuteOptions& options = {}) = 0;
  /// Checks all the steps, runs them in order on handles that it borrows, and returns the chain's results.
  virtual std::vector<AllocationId> ExecuteChain(const Chain& chain, const ExecuteOptions& options = {}) = 0;

  /// The host's first, then one for each device that has been asked for. It takes no lock of the runtime's.
  virtual std::vector<MemoryStatistics> GetMemoryStatistics() const = 0;
  /// Frees every idle handle that may be freed, with its plans, and returns how many bytes that was. It also
  /// has the C library return its free memory to the system, and ends the thread that watches borrowed
  /// handles.
  virtual size_t Trim() = 0;
};

}  // namespace plait

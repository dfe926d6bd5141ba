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

#include <plait/memory.hpp>
#include <plait/model.hpp>
#include <plait/value_type.hpp>
#include <plait/working_mem_handle.hpp>

namespace plait {

class IBackend;

PLAIT_API std::string_view Version() noexcept;

struct RuntimeOptions {
  /// Told, on the loading thread, of backends passed over, of fallbacks and of graphs asked for.
  std::function<void(std::string_view message)> diagnostics;
  /// Offered to backends for their caches. The built-in ones keep none.
  std::filesystem::path cache_folder;
  /// The highest instruction set for `cpu`: "avx512", "avx2" or "portable". If empty, the environment
  /// variable PLAIT_ISA decides, and without that the processor.
  std::string isa;
  std::shared_ptr<Allocator> allocator;
  /// Backends beside "cpu" and "ref".
  std::vector<std::shared_ptr<const IBackend>> backends;
};

struct LoadOptions {
  /// Each node goes to the first of these that takes it. One that the runtime lacks is passed over.
  std::vector<BackendId> backends = {"cpu"};
  /// Whether a node that none of them takes may run on "ref", which is slow. If not, it is an error.
  bool allow_fallback = true;

  /// Sizes that will never change, which lets more be worked out at load. kDynamic leaves one as it is.
  InputShapes fixed_shapes;
  /// Bounds: a larger input is refused, and Allocate() reserves for these. kDynamic leaves one unbounded.
  InputShapes max_shapes;

  /// Names from PassNames(), or "all".
  std::vector<std::string> disabled_passes;
  /// Names from PassNames(), or "all". The graph after each goes to the diagnostics callback.
  std::vector<std::string> print_after;

  /// Threads to split each workload over. Without one, a run uses the caller's thread alone.
  std::shared_ptr<IExecutor> executor;
};

/// The passes, in the order in which they run.
PLAIT_API std::vector<std::string_view> PassNames();

struct WorkloadInfo {
  std::string name;
  std::string op;            ///< With what was fused into it: "Conv+Add+Relu".
  BackendId backend;         ///< Empty for views, shape arithmetic and control flow, which the plan settles.
  std::string kernel;        ///< "view", "shape" or "control" for those.
  bool is_fallback = false;  ///< None of the backends asked for took it.
  size_t depth = 0;          ///< How many If and Loop nodes it lies inside.
  std::vector<ValueType> outputs;
};

struct NetworkInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, std::string> metadata;
  /// In topological order, with the workloads of nested graphs after their If or Loop.
  std::vector<WorkloadInfo> workloads;
  size_t weight_bytes = 0;
};

/// Loads networks and runs them. Every method may be called from any number of threads at once.
class PLAIT_API IRuntime {
 public:
  static std::unique_ptr<IRuntime> Create(const RuntimeOptions& options = {});
  virtual ~IRuntime() = default;

  // A loaded network needs neither the file, the bytes nor the model afterwards.
  virtual NetworkId LoadNetwork(const Model& model, const LoadOptions& options = {}) = 0;
  virtual NetworkId LoadNetwork(const std::filesystem::path& path, const LoadOptions& options = {}) = 0;
  virtual NetworkId LoadNetwork(std::span<const std::byte> bytes, const LoadOptions& options = {}) = 0;
  /// Never waits for a run. Existing handles go on working, and the weights go with the last of them.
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
};

}  // namespace plait

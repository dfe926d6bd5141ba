#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <plait/execution.hpp>

namespace plait {

/// Names a loaded network. A runtime never reuses one, and refuses those of another.
enum class NetworkId : uint64_t {};

struct InputShape {
  std::string name{};  ///< Empty to match by position.
  Shape shape{};       ///< For a sparse matrix: rows, columns and entries.
};

/// An input that is left out takes its fixed or largest shape, or else that of its state. It is an error if
/// it has none of these.
using InputShapes = std::vector<InputShape>;

/// Backends that work in the host's memory share one arena, which is listed under the first of them.
struct BackendMemory {
  BackendId backend;
  size_t bytes = 0;            ///< The arena, kernel scratch included.
  size_t peak_live_bytes = 0;  ///< The most that is in use at once, which no layout could go below.
};

/// Inputs and outputs are the caller's, and are not part of it. Nor is state.
struct MemoryRequirement {
  std::vector<BackendMemory> backends;
  /// Empty if the sizes are exact. Otherwise the first node whose shape or course depends on data; the sizes
  /// then cover the run up to that node.
  std::string data_dependent_node;

  bool IsExact() const { return data_dependent_node.empty(); }
  size_t TotalBytes() const {
    size_t total = 0;
    for (const BackendMemory& memory : backends) {
      total += memory.bytes;
    }
    return total;
  }
};

struct MemoryUsage {
  size_t working_bytes = 0;  ///< Held now, over all backends, a caller's buffer aside. Free() returns these.
  size_t plan_bytes = 0;     ///< Roughly, the cached plans, which survive Free().
  size_t state_bytes = 0;    ///< The state, with room for its next value. It survives Free() too.
};

/// A stretch of an arena, and when it is in use.
struct PlannedBlock {
  BackendId backend;
  size_t offset = 0;
  size_t bytes = 0;
  /// Time counts the launches, copies and jumps of the plan. Both ends belong to the block's life.
  size_t first = 0;
  size_t last = 0;
  size_t workload = 0;  ///< The first to write it, as in PlannedCopy.
  bool is_scratch = false;
};

/// An output that is an input of the handle's next run.
struct StateBinding {
  std::string output{};
  std::string input{};
  std::optional<Shape> shape{};       ///< Of the zeros that it starts from, unless the input fixes that.
  std::optional<TensorView> value{};  ///< What it starts from instead. It is copied.
};

/// A copy that the plan makes for a workload: between memory spaces, or within one to make a view dense.
struct PlannedCopy {
  size_t workload = 0;  ///< The count of workloads, for a copy into an output of the network.
  BackendId from;
  BackendId to;
  size_t bytes = 0;
};

/// All that changes while a network runs. Give each concurrent execution one.
///
/// A handle may move between threads, but serves one call at a time: a second caller gets
/// ErrorCode::kHandleInUse, and so does any while a Threadpool has requests for it. It keeps its network
/// alive, and may outlive the runtime. After any error it is still usable. Calls other than runs take
/// RunOptions for their wait for memory.
///
/// Between calls the runtime may free it, to make room in a budget or for IRuntime::Trim(), and drop its
/// plans. That never happens to its state, or while it is prepared for real time.
///
/// Only plait implements it, and later versions add methods.
class PLAIT_API IWorkingMemHandle {
 public:
  virtual ~IWorkingMemHandle() = default;

  virtual NetworkId GetNetworkId() const noexcept = 0;

  /// What a run with these shapes needs. Allocates no working memory.
  virtual MemoryRequirement GetRequiredMemory(const InputShapes& shapes = {}) = 0;
  /// As of the end of the latest call. This and IsAllocated() may be called while another thread runs the
  /// handle.
  virtual MemoryUsage GetMemoryUsage() const = 0;

  /// Takes the working memory for these shapes, after which smaller ones run without growing it, unless the
  /// graph does other work for them (see docs/embedding.md). Without this call, runs take what they need. If
  /// the memory is refused, the handle is left unallocated, unless it was prepared for real time. Shapes that
  /// do not fit the network or the caller's buffer change nothing.
  virtual void Allocate(const InputShapes& largest = {}, const RunOptions& options = {}) = 0;
  /// Works in `buffer` instead of host memory of its own, until Free(). The buffer is aligned to
  /// kMemoryAlignment, and a run that needs more than it holds fails with ErrorCode::kOutOfMemory.
  /// Between runs its contents do not matter.
  virtual void UseBuffer(std::span<std::byte> buffer) = 0;
  /// Queues this backend's work on the caller's stream (a CUstream or cudaStream_t), which must last until
  /// Free() or the next such call; nothing goes back to a stream of its own. A run that is called directly,
  /// has no state and writes all its outputs to buffers on that device then returns once it is queued.
  virtual void UseStream(const BackendId& backend, std::optional<void*> stream) = 0;
  /// Waits for such runs, and throws the first error that the device found in them. The next call that waits
  /// for the device would throw it too, and so does Free().
  virtual void Synchronize() = 0;
  /// Returns the working memory to the operating system or the driver.
  virtual void Free() = 0;
  virtual bool IsAllocated() const noexcept = 0;

  /// Until Free(), runs with these shapes and the caller's output buffers make no allocation, system call or
  /// page fault and take no lock, on any thread and down every branch. Call it once for each set of shapes.
  /// Throws ErrorCode::kUnsupported, naming the node, if that cannot be promised.
  virtual void PrepareRealTime(const InputShapes& shapes = {}, const RunOptions& options = {}) = 0;

  /// Replaces the handle's state; an empty list removes it. Runs then neither take the bound inputs nor give
  /// the bound outputs, and positions count the others. A run that fails leaves the state as it was.
  virtual void BindState(const std::vector<StateBinding>& bindings, const RunOptions& options = {}) = 0;
  /// Goes back to the first values. It is real-time safe after PrepareRealTime().
  virtual void ResetState(const RunOptions& options = {}) = 0;
  /// A copy of what the next run gets for this input.
  virtual Tensor ReadState(std::string_view input) = 0;
  virtual std::vector<std::byte> SaveState() = 0;
  /// Takes what a handle of the same model, with the same inputs bound, saved. An error changes nothing.
  virtual void RestoreState(std::span<const std::byte> saved, const RunOptions& options = {}) = 0;

  // These describe the latest call that gave shapes, and are valid until the next: until then the runtime
  // does not free a handle that has given out a reference. If it has dropped the plans before, they describe
  // that call only as far as GetRequiredMemory() would. `index` is into NetworkInfo::workloads. A workload
  // that the plan does not reach has no tensors and no kernel. Addresses are null while the handle is
  // unallocated; those of the network's inputs and outputs are set during a run only.
  virtual const WorkingMemDescriptor& GetWorkingMemDescriptorAt(size_t index) = 0;
  virtual std::pair<BackendId, ExecutionData>& GetExecutionDataAt(size_t index) = 0;
  virtual std::vector<PlannedCopy> GetCopies() = 0;
  virtual std::vector<PlannedBlock> GetMemoryPlan() = 0;
};

}  // namespace plait

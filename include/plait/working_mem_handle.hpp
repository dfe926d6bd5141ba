#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <plait/execution.hpp>

namespace plait {

/// Names a loaded network. A runtime never reuses one.
enum class NetworkId : uint64_t {};

struct InputShape {
  std::string name;  ///< Empty to match by position.
  Shape shape;
};

/// An input that is left out takes its fixed or largest shape, and it is an error if it has neither.
using InputShapes = std::vector<InputShape>;

/// Backends that work in the host's memory share one arena, which is listed under the first of them.
struct BackendMemory {
  BackendId backend;
  size_t bytes = 0;            ///< The arena, kernel scratch included.
  size_t peak_live_bytes = 0;  ///< The most that is in use at once, which no layout could go below.
};

/// Inputs and outputs are the caller's, and are not part of it.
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
/// ErrorCode::kHandleInUse. It keeps its network alive, and may outlive the runtime. After any error it is
/// still usable.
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
  virtual void Allocate(const InputShapes& largest = {}) = 0;
  /// Works in `buffer` instead of host memory of its own, until Free(). The buffer is aligned to
  /// kMemoryAlignment, and a run that needs more than it holds fails with ErrorCode::kOutOfMemory.
  /// Between runs its contents do not matter.
  virtual void UseBuffer(std::span<std::byte> buffer) = 0;
  /// Returns the working memory to the operating system or the driver.
  virtual void Free() = 0;
  virtual bool IsAllocated() const noexcept = 0;

  /// Until Free(), runs with these shapes and the caller's output buffers make no allocation, system call or
  /// page fault and take no lock, on any thread and down every branch. Call it once for each set of shapes.
  /// Throws ErrorCode::kUnsupported, naming the node, if that cannot be promised.
  virtual void PrepareRealTime(const InputShapes& shapes = {}) = 0;

  // These describe the latest call that gave shapes, and are valid until the next. `index` is into
  // NetworkInfo::workloads. A workload that the plan does not reach has no tensors and no kernel. Addresses
  // are null while the handle is unallocated; those of the network's inputs and outputs are set during a run
  // only.
  virtual const WorkingMemDescriptor& GetWorkingMemDescriptorAt(size_t index) = 0;
  virtual std::pair<BackendId, ExecutionData>& GetExecutionDataAt(size_t index) = 0;
  virtual std::vector<PlannedCopy> GetCopies() = 0;
};

}  // namespace plait

/// The interface for backend authors. docs/operators.md says what each operator computes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <plait/attributes.hpp>
#include <plait/device.hpp>
#include <plait/execution.hpp>
#include <plait/memory.hpp>
#include <plait/value_type.hpp>

namespace plait {

class IContext;
struct CustomOperator;

/// One input of a node, at load.
struct Operand {
  const ValueType* type = nullptr;  ///< Null for an optional input that was left out.
  const void* constant = nullptr;   ///< The dense elements on the host, if it is a constant.
};

/// A node as it is offered to a backend. It has passed its shape function as far as its shapes are known.
/// Nothing here outlives the call.
struct NodeInfo {
  std::string_view op;
  const Attributes& attributes;
  std::span<const Operand> inputs;
  std::span<const ValueType> outputs;
  /// Set for an application's operator, whose `op` is "custom:" and its name.
  const CustomOperator* custom = nullptr;

  bool HasInput(size_t index) const { return index < inputs.size() && inputs[index].type != nullptr; }
};

/// What a backend may ask for while it creates a workload.
class PLAIT_API ILoadContext {
 public:
  virtual ~ILoadContext() = default;

  /// Stores `bytes` of weights in the backend's memory for the life of the network, and returns their
  /// address. `fill` writes them into zeroed host memory. A second call with the same `constant` (an
  /// Operand's) and `form` returns the first one's address, so `form` must name all that the packed bytes
  /// depend on.
  virtual const void* Pack(const void* constant, std::string_view form, size_t bytes,
                           const std::function<void(void* packed)>& fill) = 0;
  virtual Precision GetPrecision() const { return Precision::kFloat32; }
  /// Whether the workload is made only to see if it can be. It will never be planned or run.
  virtual bool IsTrial() const { return false; }
};

/// What a workload may use while it runs.
class PLAIT_API RunContext {
 public:
  explicit RunContext(const RunOptions& options, IContext* context = nullptr, IExecutor* executor = nullptr)
      : options_(options), context_(context), executor_(executor) {}

  const RunOptions& Options() const { return options_; }
  /// The handle's context for this workload's backend, if the backend makes one.
  IContext* Context() const { return context_; }
  /// Throws if the run was cancelled or is past its deadline.
  void CheckInterrupt() const;

  /// Calls `body(task, worker)` for each task below `tasks`, in any order. No two calls at once have the same
  /// worker number, which is below the `workers` given to Plan(). `body` must not throw, and what a task
  /// computes must not depend on the number of workers. It may stop early and throw, as CheckInterrupt().
  template <class Body>
  void ParallelFor(int64_t tasks, const Body& body) const {
    ForEachTask(tasks, &body, [](const void* erased, int64_t task, size_t worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

 private:
  using Task = void (*)(const void* body, int64_t task, size_t worker);
  void ForEachTask(int64_t tasks, const void* body, Task call) const;

  const RunOptions& options_;
  IContext* context_;
  IExecutor* executor_;
};

/// One node, ready to run. It is immutable: all handles call it at once.
///
/// Outputs are dense. An input is dense unless the workload accepted its strides. Operands that the operator
/// broadcasts arrive with the output's shape. The operands that shapes depend on are dense and on the host,
/// and can be read in Plan() already. A workload whose outputs are all empty is neither planned nor run.
class PLAIT_API IWorkload {
 public:
  virtual ~IWorkload() = default;

  /// The family of kernels, for people.
  virtual std::string_view Kernel() const = 0;
  /// Whether this constant input was packed at load. If so the network keeps no other copy for this workload,
  /// and the input comes with a shape but no data.
  virtual bool OwnsInput(size_t /*input*/) const { return false; }
  /// Asked for an input that is not dense. If the answer is no, the runtime copies it first.
  virtual bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const { return false; }
  /// Whether output 0 may share the memory of this input, when both are dense and alike in shape and width.
  virtual bool CanOverwrite(size_t /*input*/) const { return false; }

  /// Picks a kernel for these shapes and strides. It must be cheap, since each new shape calls it, and should
  /// never ask for more scratch for smaller shapes, which a reserved handle would then lack.
  virtual ExecutionData Plan(const WorkingMemDescriptor& /*tensors*/, size_t /*workers*/) const {
    return {.kernel = Kernel()};
  }
  /// On the host this makes no allocation, takes no lock and makes no system call, unless it throws Error.
  virtual void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
                   const RunContext& context) const = 0;
};

/// One call of IWorkload::Run().
struct PLAIT_API Launch {
  const IWorkload* workload = nullptr;
  const WorkingMemDescriptor* tensors = nullptr;
  const ExecutionData* data = nullptr;
  size_t index = 0;        ///< Into NetworkInfo::workloads.
  std::string_view label;  ///< Names the node in messages.

  /// Checks for an interrupt, runs the workload, tells the profiler, and adds the label to an error.
  void Run(const RunContext& context) const;
};

/// A point in a context's queue. It may outlive the context, and any thread may use it.
class PLAIT_API IEvent {
 public:
  virtual ~IEvent() = default;
  /// Blocks until the work before it has ended, well or badly.
  virtual void Wait() const noexcept = 0;
};

/// A handle's queue on a backend with memory of its own. Work may be deferred, but happens in order. Any
/// thread may use it, one at a time. Its destructor waits for what is queued.
class PLAIT_API IContext {
 public:
  /// For work that will not be repeated.
  static constexpr uint64_t kNoBinding = 0;

  virtual ~IContext() = default;

  /// Queues consecutive workloads. While `launches.data()` and `binding` repeat, so do all shapes and
  /// addresses, which lets a backend replay what it captured.
  virtual void Run(std::span<const Launch> launches, uint64_t /*binding*/, const RunContext& context) {
    for (const Launch& launch : launches) {
      launch.Run(context);
    }
  }
  /// `host` may be reused as soon as this returns.
  virtual void Upload(void* device, const void* host, size_t bytes) = 0;
  /// `host` is written by the time that Synchronize() returns.
  virtual void Download(void* host, const void* device, size_t bytes) = 0;

  virtual std::shared_ptr<const IEvent> Record() = 0;
  /// Holds later work back until an event of the same backend, without blocking.
  virtual void After(const IEvent& event) = 0;
  /// The same for what the application has queued on the device's default stream, before a run that uses the
  /// application's memory on the device.
  virtual void AfterDefaultStream() {}
  /// Waits for all that is queued, and throws the first error since the last call.
  virtual void Synchronize() = 0;
};

/// Shared by all networks of a runtime, and called from any thread.
class PLAIT_API IBackend {
 public:
  virtual ~IBackend() = default;

  virtual BackendId Id() const = 0;
  /// For people.
  virtual std::string Description() const { return {}; }
  /// The backend's own memory, or null if it works in the host's.
  virtual IMemorySpace* Memory() const { return nullptr; }
  /// For a backend with memory of its own. Made when a handle allocates, and destroyed by Free(). `stream` is
  /// what the caller gave IWorkingMemHandle::UseStream().
  virtual std::unique_ptr<IContext> CreateContext(std::optional<void*> /*stream*/) const { return nullptr; }
  /// Why new networks should pass it over, as when its device is lost. Empty if it works.
  virtual std::string Trouble() const { return {}; }

  /// Null if the backend does not take the node. Taking it means running it for every shape that fits its
  /// types. Views and control flow are the runtime's, and are never offered.
  virtual std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const = 0;
  /// About how long a node would take on one thread, in a unit of the backend's choice, or nothing if it
  /// cannot tell. All its shapes are known. `weight_bytes` is what a run of the whole network reads, which
  /// decides whether weights stay in a cache.
  virtual std::optional<double> EstimateCost(const NodeInfo& /*node*/, size_t /*weight_bytes*/) const {
    return std::nullopt;
  }
  /// A workload that copies one input, of any type and strides, into one dense output. For a dense input it
  /// needs no scratch.
  virtual std::unique_ptr<IWorkload> CreateCopy() const = 0;
};

/// What a runtime passes on of its RuntimeOptions.
struct PluginSettings {
  std::filesystem::path cache_folder{};
  std::map<std::string, std::string> options{};  ///< Without the plug-in's name before each key.
};

/// Raised with each change to the types in this header and those that it includes.
inline constexpr uint32_t kPluginInterface = 1;

/// The shared library `libplait_NAME.so` is the backend NAME if it exports
///
///     extern "C" const plait::Plugin plait_plugin;
///
/// Both functions throw ErrorCode::kUnsupported, with the reason, if this machine lacks what they need.
struct Plugin {
  uint32_t interface = kPluginInterface;  ///< It stays the first field.
  std::vector<DeviceInfo> (*list_devices)(const PluginSettings& settings) = nullptr;
  std::shared_ptr<const IBackend> (*open)(const PluginSettings& settings, const BackendId& id,
                                          size_t number) = nullptr;
};

}  // namespace plait

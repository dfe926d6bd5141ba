/// What one execution of one workload is made of. Handles hold these, and backends read them.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include <plait/tensor.hpp>

namespace plait {

/// "cpu", "ref", a plug-in's name, or that of a backend that the application added. "cuda:1" is a plug-in's
/// second device, and "cuda:0" is "cuda".
using BackendId = std::string;

/// How coarsely a model of f32 may be computed. With TF32, products round their operands. With the other two,
/// the weights and tensors of products are kept in that type. Sums, inputs and outputs stay f32, and a
/// backend may be more precise than it is asked to be.
enum class Precision { kFloat32, kTensorFloat32, kFloat16, kBFloat16 };

/// Which layers skip the zeros among their weights.
enum class SparseWeights {
  kAuto,  ///< Those for which the backend expects it to be faster.
  kNever,
  kAlways,  ///< All that have a zero and a kernel for it.
};

/// The distance between neighbours along each axis, in elements. It may be zero or negative.
using Strides = Shape;

/// A tensor with a place in a plan. `data` is the address of element (0, ..., 0), in the memory space of the
/// workload's backend.
struct PLAIT_API PlannedTensor {
  DataType type = DataType::kFloat32;
  Shape shape{};
  Strides strides{};
  void* data = nullptr;

  static PlannedTensor Dense(DataType type, const Shape& shape, void* data = nullptr);
  /// Whether the elements lie in row-major order with no gaps. The stride of an axis of size 1 is arbitrary.
  bool IsDense() const;

  template <class T>
  T* As() const {
    return static_cast<T*>(data);
  }
};

/// The tensors of one workload. An optional input that was left out is null, or past the end.
struct WorkingMemDescriptor {
  std::span<const PlannedTensor* const> inputs{};
  std::span<const PlannedTensor* const> outputs{};

  bool HasInput(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
  const PlannedTensor& Input(size_t index) const { return *inputs[index]; }
  const PlannedTensor& Output(size_t index = 0) const { return *outputs[index]; }
};

/// What a workload keeps in a handle for one set of shapes.
struct ExecutionData {
  std::string_view kernel{};  ///< The kernel chosen, in memory that lasts as long as the workload.
  size_t scratch_bytes = 0;   ///< Asked for by the workload, and counted in the handle's size.
  void* scratch = nullptr;    ///< Set by the runtime: 64-byte aligned, with undefined contents at each run.
  std::shared_ptr<void> state{};  ///< Whatever the workload worked out for these shapes.
  size_t state_bytes = 0;

  template <class T>
  void SetState(T value) {
    state = std::make_shared<T>(std::move(value));
    state_bytes = sizeof(T);
  }
  template <class T>
  const T& State() const {
    return *static_cast<const T*>(state.get());
  }
};

using Clock = std::chrono::steady_clock;

/// Told on the running thread when each workload ran. For a backend that defers work, that is when it was
/// queued.
class PLAIT_API IProfiler {
 public:
  virtual ~IProfiler() = default;
  /// `workload` indexes NetworkInfo::workloads. A copy that is made for a workload is reported apart.
  virtual void Record(size_t workload, std::string_view kernel, Clock::time_point start,
                      Clock::time_point end) noexcept = 0;
};

/// The deadline and the stop token are checked between workloads, in each round of a loop and now and then in
/// a long workload on the CPU, and they end a wait for memory.
struct RunOptions {
  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token stop{};
  IProfiler* profiler = nullptr;
  /// In place of RuntimeOptions::memory_timeout. Zero fails at once where a budget has no room.
  std::optional<Clock::duration> memory_timeout{};
};

/// The application's threads, lent to the workloads of a run. Several runs may call it at once.
class PLAIT_API IExecutor {
 public:
  using Job = void (*)(void* argument, size_t worker) noexcept;

  virtual ~IExecutor() = default;
  /// How many threads one run may use, the caller's included. It must not change.
  virtual size_t Workers() const = 0;
  /// Calls `job` once for each worker number below `workers`, on any threads, and returns when all have
  /// ended.
  virtual void Run(size_t workers, Job job, void* argument) noexcept = 0;
};

}  // namespace plait

#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "core/fail.hpp"
#include "core/out_of_memory.hpp"
#include "os/float_mode.hpp"
#include "runtime/handle/handle_memory.hpp"
#include "runtime/handle/run_tensors.hpp"

namespace plait {

/// What a plan tells of a run before it starts.
struct Forecast {
  std::vector<std::optional<Shape>> shapes;  ///< Of the outputs; nothing where they depend on data.
  std::vector<SpaceId> spaces;               ///< Of the outputs; empty unless the plan reaches the end.
  Amounts needed;  ///< For its arenas, its plan and its results, as far as the plan reaches.
};

class WorkingMemHandle final : public IWorkingMemHandle {
 public:
  /// A request's hold on a handle. While there is one, the handle refuses other callers, who would jump the
  /// queue.
  class Booking {
   public:
    explicit Booking(WorkingMemHandle& handle) : handle_(handle) { ++handle_.bookings_; }
    Booking(const Booking&) = delete;
    Booking& operator=(const Booking&) = delete;
    ~Booking() { --handle_.bookings_; }

    const LoadedNetwork& Network() const { return handle_.Network(); }
    /// Waits for a call that began before the booking.
    void Run(IRunTensors& tensors, Claim& claim) const;

   private:
    WorkingMemHandle& handle_;
  };

  WorkingMemHandle(NetworkId id, std::shared_ptr<const LoadedNetwork> network,
                   StateLife life = StateLife::kHandle);

  NetworkId GetNetworkId() const noexcept override { return id_; }
  MemoryUsage GetMemoryUsage() const override { return {working_bytes_, plan_bytes_, state_bytes_}; }
  void Allocate(const InputShapes& largest, const RunOptions& options) override;
  void UseBuffer(std::span<std::byte> buffer) override;
  void UseStream(const BackendId& backend, std::optional<void*> stream) override;
  void Synchronize() override;
  void Free() override;
  bool IsAllocated() const noexcept override { return is_allocated_; }
  void PrepareRealTime(const InputShapes& shapes, const RunOptions& options) override;

  void BindState(const std::vector<StateBinding>& bindings, const RunOptions& options) override;
  void ResetState(const RunOptions& options) override;
  Tensor ReadState(std::string_view input) override;
  std::vector<std::byte> SaveState() override;
  void RestoreState(std::span<const std::byte> saved, const RunOptions& options) override;

  const LoadedNetwork& Network() const { return *network_; }
  void Run(IRunTensors& tensors, Claim& claim);
  void Execute(std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
               const RunOptions& options);
  std::vector<Tensor> Execute(std::span<const TensorView> inputs, const RunOptions& options);

  // In handle_plans.cpp.
  MemoryRequirement GetRequiredMemory(const InputShapes& shapes) override;
  const WorkingMemDescriptor& GetWorkingMemDescriptorAt(size_t index) override;
  std::pair<BackendId, ExecutionData>& GetExecutionDataAt(size_t index) override;
  std::vector<PlannedCopy> GetCopies() override;
  std::vector<PlannedBlock> GetMemoryPlan() override;
  Forecast Foresee(const InputShapes& shapes);
  /// For a run that leaves its outputs where they are computed. Each list has an entry for each input.
  Forecast Foresee(std::span<const Shape> shapes, std::span<const SpaceId> spaces,
                   const std::vector<bool>& is_given_up);

 private:
  /// Calls `action` as the handle's only user, and names the network in its errors.
  template <class Action>
  decltype(auto) Exclusively(const Action& action) {
    Enter();
    return Inside(action);
  }
  /// The same for one who has entered.
  template <class Action>
  decltype(auto) Inside(const Action& action);
  void Enter();
  void Leave() noexcept;
  /// Updates what other threads see. Returns the accounts in which memory may be reclaimed.
  uint64_t Publish() noexcept;

  MemoryManager& Manager() const { return *network_->environment->memory; }
  /// For a call that gives shapes.
  void SetShapes(const InputShapes& shapes);
  /// The first segment for the latest shapes. Its plan is not charged for yet.
  CachedSegment& Plan();
  /// The same, once `attempt(segment)` has got its memory from the provision.
  template <class Attempt>
  CachedSegment& PlanUntil(Provision& provision, const Attempt& attempt);
  CachedSegment& PlanWithRoom();
  /// Calls `change(room)`.
  template <class Change>
  void ChangeState(const RunOptions& options, const Change& change);
  void RunInside(IRunTensors& tensors, Claim& claim);
  bool TryRun(IRunTensors& tensors, Provision& provision, Claim& claim);
  void Bind(CachedSegment& cached);
  void CheckRealTime(const Segment& segment) const;

  /// The segments of the latest call that gave shapes, the first first. Plans again if they were reclaimed.
  std::vector<CachedSegment*> LatestPlan();
  Call& CallAt(size_t index);
  Forecast ForecastOf(const Segment& segment) const;

  NetworkId id_;
  std::shared_ptr<const LoadedNetwork> network_;
  HandleMemory memory_;
  RunArguments arguments_;
  uint64_t bindings_ = 0;
  std::map<size_t, Call> unreached_;  ///< Empty descriptions, for the workloads that were asked about.
  bool has_shapes_ = false;           ///< The arguments have those of a call that could be planned.
  bool is_described_ = false;         ///< The caller may hold references into the plans and the arenas.

  std::atomic<size_t> bookings_ = 0;
  // Copies for other threads, which may watch a handle while it runs.
  std::atomic<bool> is_allocated_ = false;
  std::atomic<size_t> working_bytes_ = 0;
  std::atomic<size_t> plan_bytes_ = 0;
  std::atomic<size_t> state_bytes_ = 0;

  Tenancy tenancy_;  ///< Last, so that the manager has forgotten the handle before any of it goes.
};

template <class Action>
decltype(auto) WorkingMemHandle::Inside(const Action& action) {
  const auto leave = [](WorkingMemHandle* handle) { handle->Leave(); };
  const std::unique_ptr<WorkingMemHandle, decltype(leave)> guard(this, leave);
  const os::FloatModeScope float_mode;
  // The name needs the heap too.
  return WithErrorCodes([&]() -> decltype(auto) {
    try {
      return WithErrorCodes(action);
    } catch (const Error& error) {
      Rethrow(error, network_->name);
    }
  });
}

}  // namespace plait

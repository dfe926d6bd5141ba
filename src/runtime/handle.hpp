#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "runtime/plan_cache.hpp"
#include "runtime/signature.hpp"
#include "runtime/working_memory.hpp"

namespace plait {

class WorkingMemHandle final : public IWorkingMemHandle {
 public:
  WorkingMemHandle(NetworkId id, std::shared_ptr<const LoadedNetwork> network);

  NetworkId GetNetworkId() const noexcept override { return id_; }
  MemoryRequirement GetRequiredMemory(const InputShapes& shapes) override;
  MemoryUsage GetMemoryUsage() const override;
  void Allocate(const InputShapes& largest) override;
  void UseBuffer(std::span<std::byte> buffer) override;
  void Free() override;
  bool IsAllocated() const noexcept override { return is_allocated_; }
  void PrepareRealTime(const InputShapes& shapes) override;
  const WorkingMemDescriptor& GetWorkingMemDescriptorAt(size_t index) override;
  std::pair<BackendId, ExecutionData>& GetExecutionDataAt(size_t index) override;
  std::vector<PlannedCopy> GetCopies() override;

  const LoadedNetwork& Network() const { return *network_; }
  std::vector<std::optional<Shape>> GetOutputShapes(const InputShapes& shapes);
  void Execute(std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
               const RunOptions& options);
  std::vector<Tensor> Execute(std::span<const TensorView> inputs, const RunOptions& options);

 private:
  /// Calls `action` as the handle's only user, and names the network in its errors.
  template <class Action>
  decltype(auto) Exclusively(const Action& action);
  /// Runs segment after segment. `place_outputs` is given their shapes before the last.
  template <class PlaceOutputs>
  void Run(const RunOptions& options, const PlaceOutputs& place_outputs);

  CachedSegment& PlanFor(const InputShapes& shapes);
  void Bind(CachedSegment& cached);
  void CheckRealTime(const Segment& segment) const;
  Call& CallAt(size_t index);

  NetworkId id_;
  std::shared_ptr<const LoadedNetwork> network_;
  PlanCache plans_;
  WorkingMemory memory_;
  RunArguments arguments_;
  Frontier start_;
  uint64_t bindings_ = 0;
  std::map<size_t, Call> unreached_;  ///< Empty descriptions, for the workloads that were asked about.

  std::atomic<bool> is_in_use_ = false;
  // Copies for other threads, which may watch a handle while it runs.
  std::atomic<bool> is_allocated_ = false;
  std::atomic<size_t> working_bytes_ = 0;
  std::atomic<size_t> plan_bytes_ = 0;
};

}  // namespace plait

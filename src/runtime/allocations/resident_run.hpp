#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/handle/run_tensors.hpp"
#include "runtime/load/network.hpp"
#include "runtime/memory/resident.hpp"

namespace plait {

/// The tensors of a run that reads residents, and leaves its outputs as residents where it computes them.
class ResidentRun final : public IRunTensors {
 public:
  struct Input {
    TensorView view;  ///< Without data, for a resident.
    /// Null for a tensor of the caller's. Its home is one of the network's spaces.
    std::shared_ptr<Resident> tensor;
    bool is_given_up = false;  ///< Nothing else will read it, so an output may take its memory.
  };

  /// The end of a run that a device may still be working on.
  struct Pending {
    const Account* device = nullptr;
    std::shared_ptr<const IEvent> event;
  };

  /// `runs_begun` is raised before anything is computed.
  ResidentRun(const LoadedNetwork& network, std::vector<Input> inputs, size_t& runs_begun);

  /// Its work on that device is ordered behind the event.
  void Follow(Pending earlier) { earlier_ = std::move(earlier); }
  /// Lets it return once it is queued, if it works on one device and leaves all its outputs there. The caller
  /// then keeps this object until it has synchronised the handle.
  void AllowQueued() { may_stay_queued_ = true; }
  /// If `action` throws, the run fails and leaves the handle's state as it was.
  void OnCommit(std::function<void()> action) { on_commit_ = std::move(action); }
  /// Without an event if it has ended.
  const Pending& End() const { return end_; }

  void Match(RunArguments& arguments, std::span<const std::byte> working) override;
  WorkingSet* Pins() override { return &pins_; }
  Amounts Expect(const Segment& last, RunArguments& arguments) override;
  void SetOutputs(const Segment& last, RunArguments& arguments, Claim& claim) override;
  void Begin(RunArguments& arguments, const WorkingMemory& memory) override;
  bool TryLeaveQueued(const Segment& last, const WorkingMemory& memory) override;
  void Commit() override { on_commit_(); }

  /// After the run: one for each output of the network, and null for those that are bound to state.
  std::vector<std::shared_ptr<Resident>> TakeResults();

 private:
  struct Output {
    Shape shape;
    Buffer buffer;
    Input* donor = nullptr;  ///< Whose memory it has, in place of a buffer.
  };

  const LoadedNetwork& network_;
  std::vector<Input> inputs_;
  size_t& runs_begun_;
  std::vector<size_t> ports_;  ///< Which of the network's inputs each is.
  std::vector<Output> outputs_;
  Pending earlier_;
  Pending end_;
  bool may_stay_queued_ = false;
  std::function<void()> on_commit_ = [] {};
  WorkingSet pins_;  ///< After the inputs, which it points to.
};

}  // namespace plait

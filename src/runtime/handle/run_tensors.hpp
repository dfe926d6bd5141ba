/// The ways in which a caller can give a run its inputs and take its outputs.
#pragma once

#include <span>
#include <vector>

#include "runtime/handle/run_arguments.hpp"
#include "runtime/handle/working_memory.hpp"
#include "runtime/memory/claim.hpp"

namespace plait {

/// A run calls these in order. If it has to start again for lack of memory, it repeats Expect() and Begin().
class IRunTensors {
 public:
  virtual ~IRunTensors() = default;

  /// Checks the tensors, and sets the shapes of the inputs. `working` is a buffer of the caller's that the
  /// handle works in.
  virtual void Match(RunArguments& arguments, std::span<const std::byte> working) = 0;
  /// What must be pinned while it runs.
  virtual WorkingSet* Pins() { return nullptr; }
  /// The last segment has been planned. Returns what its results need of the budgets.
  virtual Amounts Expect(const Segment& /*last*/, RunArguments& /*arguments*/) { return {}; }
  /// The last segment has its memory, and the claim has credit for its results.
  virtual void SetOutputs(const Segment& /*last*/, RunArguments& /*arguments*/, Claim& /*claim*/) {}
  /// A segment is about to run.
  virtual void Begin(RunArguments& /*arguments*/, const WorkingMemory& /*memory*/) {}
  /// The last segment is queued. Whether the call may return before a device has ended it.
  virtual bool TryLeaveQueued(const Segment& /*last*/, const WorkingMemory& /*memory*/) { return false; }
  /// The last that may fail. The state advances right after it.
  virtual void Commit() {}
};

/// Into the caller's buffers.
class CallersBuffers final : public IRunTensors {
 public:
  /// `is_direct` unless it is a request in a pool, whose answer says that it has ended.
  CallersBuffers(std::span<const TensorView> inputs, std::span<OutputBuffer> outputs, bool is_direct = false)
      : inputs_(inputs), outputs_(outputs), is_direct_(is_direct) {}

  void Match(RunArguments& arguments, std::span<const std::byte> working) override {
    arguments.MatchInputs(inputs_);
    arguments.MatchOutputs(outputs_);
    arguments.CheckApartFrom(working, /*with_buffers=*/true);
  }
  Amounts Expect(const Segment& last, RunArguments& arguments) override {
    arguments.SetOutputShapes(last.outputs);
    return {};
  }
  bool TryLeaveQueued(const Segment& last, const WorkingMemory& memory) override {
    const std::optional<SpaceId> device = last.OnlyDevice();
    return is_direct_ && device && memory.HasCallersStream(*device);
  }

 private:
  std::span<const TensorView> inputs_;
  std::span<OutputBuffer> outputs_;
  bool is_direct_;
};

/// Into new tensors on the host, which are the caller's and so count against no budget.
class OwnedResults final : public IRunTensors {
 public:
  OwnedResults(std::span<const TensorView> inputs, const NetworkInfo& info) : inputs_(inputs), info_(info) {}

  void Match(RunArguments& arguments, std::span<const std::byte> working) override {
    arguments.MatchInputs(inputs_);
    arguments.CheckApartFrom(working, /*with_buffers=*/false);
  }
  void SetOutputs(const Segment& last, RunArguments& arguments, Claim& /*claim*/) override {
    for (const size_t output : arguments.OpenOutputs()) {
      const TensorInfo& port = info_.outputs[output];
      results_.emplace_back(port.name, port.type.element, last.outputs[output].shape);
      arguments.SetOutputAddress(output, results_.back().Data());
    }
  }
  std::vector<Tensor> Take() { return std::move(results_); }

 private:
  std::span<const TensorView> inputs_;
  const NetworkInfo& info_;
  std::vector<Tensor> results_;
};

}  // namespace plait

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "runtime/allocations/resident_run.hpp"
#include "runtime/engine.hpp"

namespace plait {

/// Steps whose networks and allocations have been looked up, to be run once. A run on allocations is a chain
/// of one step. The ids that were given up to it are released when it is destroyed, or go back if it never
/// began.
class ChainRun {
 public:
  ChainRun(Engine& engine, const Chain& chain, bool release_inputs);
  ChainRun(Engine& engine, WorkingMemHandle& handle, const std::vector<Argument>& inputs,
           bool release_inputs);

  ChainRun(const ChainRun&) = delete;
  ChainRun& operator=(const ChainRun&) = delete;
  ~ChainRun();

  std::vector<AllocationId> Run(const RunOptions& options);

 private:
  /// An output of a step, as an index into all of them.
  using ValueId = size_t;
  using Values = std::vector<std::shared_ptr<Resident>>;

  /// Where an input of a step comes from: an earlier step, or else the caller.
  struct Source {
    std::string name;
    std::optional<ValueId> value;
    AllocationTable::Found allocation;
    TensorView view;  ///< If there is no allocation either. Its strings may be gone.
    std::string device;
    PortRole role = PortRole::kTensor;  ///< Of the earlier step's output.
  };
  struct Step {
    std::shared_ptr<NetworkTable::Entry> entry;  ///< Null for the caller's handle.
    const LoadedNetwork* network = nullptr;
    std::vector<Source> sources;
    ValueId first_value = 0;
  };
  /// What is known of a tensor before any step runs.
  struct Known {
    ValueType type;
    Account* home = nullptr;  ///< Null if that depends on data, or if there is no such tensor now.

    static Known Of(const Resident* tensor);
    size_t Bytes() const { return ByteSize(type.element, type.StaticShape().value()); }
  };

  /// A step that a device may still be working on, with all that it uses. It is waited for once the next has
  /// been queued behind it, so that the device never waits for the host.
  struct QueuedStep {
    ~QueuedStep();

    size_t index = 0;
    std::optional<NetworkTable::Loan> handle;
    std::optional<ResidentRun> run;
  };

  std::vector<Source> SourcesOf(const Argument& input, bool may_be_tuple);
  void AddSources(const Argument& input, Step& step);
  void AddStep(Step step, const std::vector<Argument>& inputs);
  /// One, or the parts of a sparse matrix. `reader` is the step that reads it, or the count of steps for a
  /// result.
  std::vector<Source> FindValues(const StepOutput& output, size_t reader);
  void SetResults(const std::vector<StepOutput>& results);

  static Known KnownOf(const Source& source, const LoadedNetwork& reader, std::span<const Known> values);
  /// Throws what can be foreseen of the step's errors, and adds its outputs to the values.
  void CheckStep(size_t index, std::vector<Known>& values, Claim& claim);
  /// What has to stay in memory during a step, but for its own weights and inputs.
  Amounts FixedBeside(size_t step, std::span<const Known> values) const;
  bool IsGivenUp(const Source& source, size_t step) const;
  Values RunSteps(Claim& claim);

  Holdings HoldingsAt(size_t step, const Values& values) const;
  std::unique_ptr<QueuedStep> QueueStep(size_t index, Values& values, const QueuedStep* before, Claim& claim);
  /// Waits for it, if there is one, and throws its error.
  void Finish(std::unique_ptr<QueuedStep> step) const;
  ResidentRun::Input InputOf(const Source& source, size_t step, const Values& values) const;
  /// Calls `action`, and names the step in its errors if there are several.
  template <class Action>
  void InStep(size_t index, const Action& action) const;

  Engine& engine_;
  WorkingMemHandle* handle_ = nullptr;
  size_t step_count_;
  std::optional<AllocationTable::Escrow> escrow_;
  std::optional<Departure> departure_;
  size_t runs_begun_ = 0;
  std::vector<Step> steps_;
  std::vector<size_t>
      last_reader_;  ///< For each value, as in FindValues(). One that nothing reads has its own step.
  std::vector<ValueId> results_;
  std::vector<AllocationId> handles_results_;  ///< Of a run on the caller's handle.
};

template <class Action>
void ChainRun::InStep(size_t index, const Action& action) const {
  try {
    action();
  } catch (const Error& error) {
    if (step_count_ == 1) {
      throw;
    }
    Rethrow(error, Format("step {}", index));
  }
}

}  // namespace plait

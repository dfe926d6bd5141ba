#pragma once

#include <memory>
#include <vector>

#include "runtime/memory/resident.hpp"
#include "runtime/network.hpp"
#include "runtime/run_tensors.hpp"

namespace plait {

/// The tensors of a run that reads residents, and leaves its outputs as residents where it computes them.
class ResidentRun final : public IRunTensors {
 public:
  struct Input {
    TensorView view;  ///< Without data, for a resident.
    std::shared_ptr<Resident>
        tensor;                ///< Null for a tensor on the host. Its home is one of the network's spaces.
    bool is_given_up = false;  ///< Nothing else will read it, so an output may take its memory.
  };

  /// `has_begun` is set before anything is computed.
  ResidentRun(const LoadedNetwork& network, std::vector<Input> inputs, bool& has_begun);

  void Match(RunArguments& arguments, std::span<const std::byte> working) override;
  WorkingSet* Pins() override { return &pins_; }
  Amounts Expect(const Segment& last, RunArguments& arguments) override;
  void SetOutputs(const Segment& last, RunArguments& arguments, Claim& claim) override;
  void Begin(RunArguments& arguments) override;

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
  bool& has_begun_;
  std::vector<size_t> ports_;  ///< Which of the network's inputs each is.
  std::vector<Output> outputs_;
  WorkingSet pins_;  ///< After the inputs, which it points to.
};

}  // namespace plait

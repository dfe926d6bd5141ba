#include "runtime/allocations/resident_run.hpp"

#include <algorithm>

#include "runtime/allocations/donors.hpp"
#include "runtime/signature.hpp"

namespace plait {

ResidentRun::ResidentRun(const LoadedNetwork& network, std::vector<Input> inputs, size_t& runs_begun)
    : network_(network), inputs_(std::move(inputs)), runs_begun_(runs_begun) {
  for (const Input& input : inputs_) {
    if (input.tensor != nullptr) {
      pins_.Add(*input.tensor);
    }
  }
}

void ResidentRun::Match(RunArguments& arguments, std::span<const std::byte> working) {
  std::vector<TensorView> views(inputs_.size());
  std::ranges::transform(inputs_, views.begin(), &Input::view);
  ports_ = arguments.MatchNames(views);
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const auto& [view, tensor, is_given_up] = inputs_[index];
    if (tensor == nullptr) {
      arguments.SetInput(ports_[index], view);
      continue;
    }
    CheckInput(network_.info.inputs[ports_[index]], view.type, view.shape);
    arguments.SetInput(ports_[index], view.type, view.shape, network_.SpaceOf(tensor->Home()).value(),
                       nullptr);
  }
  arguments.SetOutputsStay(true);
  arguments.CheckApartFrom(working, /*with_buffers=*/false);
}

Amounts ResidentRun::Expect(const Segment& last, RunArguments& arguments) {
  std::vector<Input*> at_port(network_.info.inputs.size());
  std::vector<bool> is_given_up(at_port.size());
  for (size_t index = 0; index < inputs_.size(); ++index) {
    at_port[ports_[index]] = &inputs_[index];
    is_given_up[ports_[index]] = inputs_[index].is_given_up;
  }
  ResultMemory memory = PlaceResults(network_, arguments.Start(), last, arguments.OpenOutputs(), is_given_up);
  outputs_.clear();
  for (size_t port = 0; port < network_.info.outputs.size(); ++port) {
    const std::optional<size_t> donor = memory.donors[port];
    outputs_.push_back({.shape = last.outputs[port].shape, .donor = donor ? at_port[*donor] : nullptr});
  }
  return std::move(memory.needed);
}

void ResidentRun::SetOutputs(const Segment& last, RunArguments& arguments, Claim& claim) {
  for (const size_t port : arguments.OpenOutputs()) {
    Output& output = outputs_[port];
    if (output.donor == nullptr) {
      output.buffer = claim.Allocate(*network_.accounts[last.outputs[port].space], MemoryUse::kAllocation,
                                     ByteSize(network_.info.outputs[port].type.element, output.shape));
    }
    arguments.SetOutputAddress(port,
                               output.donor != nullptr ? output.donor->tensor->Data() : output.buffer.Data());
  }
}

bool ResidentRun::TryLeaveQueued(const Segment& last, const WorkingMemory& memory) {
  if (const std::optional<SpaceId> device = last.OnlyDevice(); device && may_stay_queued_) {
    end_ = {network_.accounts[*device], memory.Context(*device)->Record()};
  }
  return end_.event != nullptr;
}

void ResidentRun::Begin(RunArguments& arguments, const WorkingMemory& memory) {
  const std::optional<SpaceId> shared =
      earlier_.event != nullptr ? network_.SpaceOf(*earlier_.device) : std::nullopt;
  if (IContext* context = shared ? memory.Context(*shared) : nullptr) {
    context->After(*earlier_.event);
  }
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index].tensor != nullptr) {
      arguments.SetInputAddress(ports_[index], inputs_[index].tensor->Data());
    }
  }
  ++runs_begun_;
}

std::vector<std::shared_ptr<Resident>> ResidentRun::TakeResults() {
  std::vector<std::shared_ptr<Resident>> results(outputs_.size());
  for (size_t port = 0; port < outputs_.size(); ++port) {
    Output& output = outputs_[port];
    const DataType type = network_.info.outputs[port].type.element;
    if (output.donor != nullptr) {
      results[port] = output.donor->tensor;
      results[port]->Become(type, output.shape, end_.event);
    } else if (output.buffer.GetAccount() != nullptr) {
      results[port] = std::make_shared<Resident>(type, output.shape, std::move(output.buffer), end_.event);
    }
  }
  return results;
}

}  // namespace plait

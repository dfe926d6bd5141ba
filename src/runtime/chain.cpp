#include "runtime/chain.hpp"

#include <algorithm>

#include "runtime/signature.hpp"

namespace plait {
namespace {

/// A copy on the host of a tensor from a device on which the reader does not work.
std::shared_ptr<Resident> Stage(Resident& tensor, Claim& claim) {
  Account& host = tensor.Home().manager.Host();
  claim.Cover({host, tensor.Bytes()});
  Buffer buffer = claim.Allocate(host, MemoryUse::kAllocation, tensor.Bytes());
  tensor.Read(buffer.Data());
  return std::make_shared<Resident>(tensor.Type(), tensor.GetShape(), std::move(buffer));
}

}  // namespace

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

ChainRun::ChainRun(Engine& engine, const Chain& chain, bool release_inputs)
    : engine_(engine), step_count_(chain.steps.size()) {
  if (chain.steps.empty()) {
    Refuse("the chain has no steps");
  }
  if (release_inputs) {
    escrow_.emplace(engine.allocations);
  }
  for (const ChainStep& step : chain.steps) {
    InStep(steps_.size(), [&] {
      const std::shared_ptr<NetworkTable::Entry> entry = engine.networks.Find(step.network);
      AddStep({entry, entry->network.get()}, step.inputs);
    });
  }
  SetResults(chain.results);
}

ChainRun::ChainRun(Engine& engine, WorkingMemHandle& handle, const std::vector<Argument>& inputs,
                   bool release_inputs)
    : engine_(engine), handle_(&handle), step_count_(1) {
  if (release_inputs) {
    escrow_.emplace(engine.allocations);
  }
  AddStep({.network = &handle.Network()}, inputs);
  SetResults({});
}

void ChainRun::AddStep(Step step, const std::vector<Argument>& inputs) {
  for (const Argument& input : inputs) {
    if (const auto* output = std::get_if<StepOutput>(&input.source)) {
      step.sources.push_back({.name = input.name, .value = FindValue(*output, steps_.size())});
    } else if (const auto* view = std::get_if<TensorView>(&input.source)) {
      step.sources.push_back(
          {.name = input.name.empty() ? std::string(view->name) : input.name, .view = *view});
    } else {
      for (AllocationTable::Found& found : engine_.allocations.FindArguments(
               std::get<AllocationRef>(input.source), input.name.empty(), escrow_ ? &*escrow_ : nullptr)) {
        step.sources.push_back({.name = input.name, .allocation = std::move(found)});
      }
    }
  }
  step.first_value = last_reader_.size();
  last_reader_.resize(last_reader_.size() + step.network->info.outputs.size(), steps_.size());
  steps_.push_back(std::move(step));
}

ChainRun::ValueId ChainRun::FindValue(const StepOutput& output, size_t reader) {
  if (output.step >= reader && reader < step_count_) {
    Refuse("an input is an output of step {}, which is not an earlier step", output.step);
  }
  if (output.step >= reader) {
    Refuse("a result is an output of step {}, but the chain has {} steps", output.step, step_count_);
  }
  const Step& writer = steps_[output.step];
  const std::vector<TensorInfo>& ports = writer.network->info.outputs;
  if (output.name.empty() && ports.size() != 1) {
    Refuse("an output of step {} needs a name; its outputs are {}", output.step, NamesOf(ports));
  }
  try {
    const ValueId value = writer.first_value + FindPort(ports, output.name, 0, "output");
    last_reader_[value] = reader;
    return value;
  } catch (const Error& error) {
    Rethrow(error, Format("of step {}", output.step));
  }
}

void ChainRun::SetResults(const std::vector<StepOutput>& results) {
  if (escrow_) {
    departure_.emplace(*engine_.environment->memory);
  }
  for (const StepOutput& result : results) {
    results_.push_back(FindValue(result, step_count_));
  }
  for (ValueId value = steps_.back().first_value; results.empty() && value < last_reader_.size(); ++value) {
    results_.push_back(value);
    last_reader_[value] = step_count_;
  }
  // The chain may start again until its last step runs, so the steps before that leave the caller's tensors
  // whole.
  for (Step& step : steps_) {
    for (Source& source : step.sources) {
      constexpr int kItsIdAndThis = 2;
      AllocationTable::Found& found = source.allocation;
      found.is_given_up =
          found.is_given_up && &step == &steps_.back() && found.tensor.use_count() == kItsIdAndThis;
    }
  }
}

Amounts ChainRun::WeightsBeside(const Step& step) const {
  Amounts weights;
  for (auto other = steps_.begin(); other != steps_.end(); ++other) {
    const bool is_first_use = std::ranges::find(steps_, other->network, &Step::network) == other;
    if (is_first_use && other->network != step.network) {
      weights += other->network->weight_bytes;
    }
  }
  return weights;
}

ChainRun::Known ChainRun::KnownOf(const Source& source, std::span<const Known> values) const {
  if (source.value) {
    return values[*source.value];
  }
  if (const Resident* tensor = source.allocation.tensor.get()) {
    return {ValueType::Of(tensor->Type(), tensor->GetShape()), &tensor->Home()};
  }
  CheckView(source.view, "input", source.name);
  return {ValueType::Of(source.view.type, source.view.shape), &engine_.environment->memory->Host()};
}

void ChainRun::CheckStep(const Step& step, std::vector<Known>& values, Claim& claim) {
  const LoadedNetwork& network = *step.network;
  const NetworkInfo& info = network.info;
  std::vector<TensorView> names(step.sources.size());
  std::ranges::transform(step.sources, names.begin(),
                         [](const Source& source) { return TensorView{source.name}; });
  const std::vector<size_t> ports = RunArguments(info, network.program).MatchNames(names);

  std::vector<Shape> shapes(ports.size());
  std::vector<SpaceId> spaces(ports.size());
  bool has_shapes = true;
  bool has_homes = true;
  for (size_t index = 0; index < ports.size(); ++index) {
    const TensorInfo& port = info.inputs[ports[index]];
    const Known input = KnownOf(step.sources[index], values);
    if (const std::optional<Shape> shape = input.type.StaticShape()) {
      CheckInput(port, input.type.element, shapes[ports[index]] = *shape);
    } else if (MayFeed(input.type, port.type)) {
      has_shapes = false;
    } else {
      Refuse("input {} must be {}, but is {}", Quote(port.name), ToString(port.type), ToString(input.type));
    }
    has_homes = has_homes && input.home != nullptr;
    spaces[ports[index]] =
        input.home != nullptr ? network.SpaceOf(*input.home).value_or(kHostSpace) : kHostSpace;
  }

  const Forecast forecast =
      has_shapes ? NetworkTable::Loan(engine_.networks, step.entry)->Foresee(shapes, spaces) : Forecast();
  Amounts least = network.weight_bytes + WeightsBeside(step) + forecast.arenas;
  for (size_t output = 0; output < info.outputs.size(); ++output) {
    Known& known = values.emplace_back(Known{info.outputs[output].type});
    if (has_shapes && forecast.shapes[output]) {
      known.type = ValueType::Of(known.type.element, *forecast.shapes[output]);
    }
    if (has_homes && !forecast.spaces.empty()) {
      known.home = network.accounts[forecast.spaces[output]];
      least.Add(*known.home, ByteSize(known.type.element, *forecast.shapes[output]));
    }
  }
  if (has_homes) {
    claim.CheckFits(least);
  }
}

ResidentRun::Input ChainRun::InputOf(const Source& source, size_t step, const Values& values) const {
  ResidentRun::Input input{source.view, source.allocation.tensor, source.allocation.is_given_up};
  if (source.value) {
    input.tensor = values[*source.value];
    input.is_given_up = last_reader_[*source.value] == step &&
                        std::ranges::count(steps_[step].sources, source.value, &Source::value) == 1;
  }
  if (input.tensor != nullptr) {
    input.view = {.type = input.tensor->Type(), .shape = input.tensor->GetShape()};
  }
  input.view.name = source.name;
  return input;
}

void ChainRun::RunStep(size_t index, Values& values, Claim& claim) {
  const Step& step = steps_[index];
  std::vector<ResidentRun::Input> inputs;
  for (const Source& source : step.sources) {
    inputs.push_back(InputOf(source, index, values));
  }
  // The run counts its own inputs and weights. What the chain has on devices can be swapped out.
  Holdings holdings{.lasting = WeightsBeside(step)};
  for (const std::shared_ptr<Resident>& value : values) {
    holdings.is_in_the_way = holdings.is_in_the_way || value != nullptr;
    if (value != nullptr && value->Home().device == nullptr &&
        std::ranges::count(inputs, value, &ResidentRun::Input::tensor) == 0) {
      holdings.passing.Add(value->Home(), value->Bytes());
    }
  }
  claim.SetHoldings(holdings);
  for (ResidentRun::Input& input : inputs) {
    if (input.tensor != nullptr && !step.network->SpaceOf(input.tensor->Home())) {
      input.tensor = Stage(*input.tensor, claim);
      input.is_given_up = holdings.is_in_the_way = true;
      claim.SetHoldings(holdings);
    }
  }

  ResidentRun run(*step.network, std::move(inputs), [this] {
    if (escrow_) {
      escrow_->Release();
    }
  });
  if (handle_ != nullptr) {
    handle_->Run(run, claim);
  } else {
    NetworkTable::Loan(engine_.networks, step.entry)->Run(run, claim);
  }
  std::ranges::move(run.TakeResults(), values.begin() + static_cast<ptrdiff_t>(step.first_value));
  for (ValueId value = 0; value < values.size(); ++value) {
    if (last_reader_[value] == index) {
      values[value].reset();
    }
  }
}

std::vector<AllocationId> ChainRun::Run(const RunOptions& options) {
  Claim claim(*engine_.environment->memory, options);
  // A single step checks itself before it runs.
  std::vector<Known> known;
  for (size_t index = 0; step_count_ > 1 && index < step_count_; ++index) {
    InStep(index, [&] { CheckStep(steps_[index], known, claim); });
  }
  const Values results = claim.Persist([&] {
    Values values(last_reader_.size());
    for (size_t index = 0; index < step_count_; ++index) {
      InStep(index, [&] { RunStep(index, values, claim); });
    }
    Values wanted;
    for (const ValueId value : results_) {
      // An output that is bound to state has none.
      if (values[value] != nullptr) {
        wanted.push_back(values[value]);
      }
    }
    return wanted;
  });
  return engine_.allocations.Add(results);
}

}  // namespace plait

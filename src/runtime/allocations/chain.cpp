/// Looking up and checking the steps of a chain.
#include "runtime/allocations/chain.hpp"

#include <algorithm>
#include <set>

#include "runtime/signature.hpp"
#include "sparse/ports.hpp"

namespace plait {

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

ChainRun::~ChainRun() {
  if (escrow_ && runs_begun_ > 0) {
    escrow_->Release();
  }
}

std::vector<ChainRun::Source> ChainRun::SourcesOf(const Argument& input, bool may_be_tuple) {
  if (const auto* output = std::get_if<StepOutput>(&input.source)) {
    return FindValues(*output, steps_.size());
  }
  if (const auto* view = std::get_if<TensorView>(&input.source)) {
    return {{.name = std::string(view->name), .view = *view, .device = std::string(view->device)}};
  }
  std::vector<Source> sources;
  for (AllocationTable::Found& found : engine_.allocations.FindArguments(
           std::get<AllocationRef>(input.source), may_be_tuple, escrow_ ? &*escrow_ : nullptr)) {
    sources.push_back({.allocation = std::move(found)});
  }
  return sources;
}

void ChainRun::AddSources(const Argument& input, Step& step) {
  const std::vector<TensorInfo>& ports = step.network->info.inputs;
  const std::optional<size_t> matrix = FindMatrix(ports, input.name);
  std::vector<Source> sources = SourcesOf(input, input.name.empty() || matrix);
  if (!input.name.empty() && sources.size() != 1) {
    if (!matrix) {
      Refuse("it is {}, but {} came", KindOf(ports[FindPort(ports, input.name, 0, "input")].role),
             KindOf(sources.front().role));
    }
    if (sources.size() != kSparseParts) {
      Refuse("it is a sparse matrix, which is a tuple of {}, not of {}", kSparseParts, sources.size());
    }
  }
  for (size_t part = 0; !input.name.empty() && part < sources.size(); ++part) {
    sources[part].name = matrix ? ports[*matrix + part].name : input.name;
  }
  std::ranges::move(sources, std::back_inserter(step.sources));
}

void ChainRun::AddStep(Step step, const std::vector<Argument>& inputs) {
  for (const Argument& input : inputs) {
    const size_t position = step.sources.size();
    try {
      AddSources(input, step);
    } catch (const Error& error) {
      Rethrow(error, "input " + (input.name.empty() ? std::to_string(position) : Quote(input.name)));
    }
  }
  step.first_value = last_reader_.size();
  last_reader_.resize(last_reader_.size() + step.network->info.outputs.size(), steps_.size());
  steps_.push_back(std::move(step));
}

std::vector<ChainRun::Source> ChainRun::FindValues(const StepOutput& output, size_t reader) {
  if (output.step >= reader && reader < step_count_) {
    Refuse("it is an output of step {}, which is not an earlier step", output.step);
  }
  if (output.step >= reader) {
    Refuse("a result is an output of step {}, but the chain has {} steps", output.step, step_count_);
  }
  const Step& writer = steps_[output.step];
  const std::vector<TensorInfo>& ports = writer.network->info.outputs;
  const auto tensors_at = [&](size_t port) { return SparseFormatOf(ports[port].role) ? kSparseParts : 1; };
  if (output.name.empty() && (ports.empty() || ports.size() != tensors_at(0))) {
    Refuse("an output of step {} needs a name; its outputs are {}", output.step, NamesOf(ports));
  }
  try {
    const size_t first = FindPort(ports, output.name, 0, "output");
    std::vector<Source> sources;
    for (size_t port = first; port < first + tensors_at(first); ++port) {
      last_reader_[writer.first_value + port] = reader;
      sources.push_back({.value = writer.first_value + port, .role = ports[port].role});
    }
    return sources;
  } catch (const Error& error) {
    Rethrow(error, Format("of step {}", output.step));
  }
}

void ChainRun::SetResults(const std::vector<StepOutput>& results) {
  if (escrow_) {
    departure_.emplace(*engine_.environment->memory);
  }
  for (const StepOutput& result : results) {
    for (const Source& source : FindValues(result, step_count_)) {
      results_.push_back(source.value.value());
    }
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

ChainRun::Known ChainRun::Known::Of(const Resident* tensor) {
  return tensor != nullptr ? Known{ValueType::Of(tensor->Type(), tensor->GetShape()), &tensor->Home()}
                           : Known();
}

// What the chain has on devices can be swapped out.
Amounts ChainRun::FixedBeside(size_t step, std::span<const Known> values) const {
  const std::vector<Source>& own = steps_[step].sources;
  std::set<const LoadedNetwork*> networks = {steps_[step].network};
  std::set<const Resident*> allocations = {nullptr};
  for (const Source& source : own) {
    allocations.insert(source.allocation.tensor.get());
  }
  Amounts fixed;
  for (const Step& other : steps_) {
    fixed += networks.insert(other.network).second ? other.network->weight_bytes : Amounts();
    for (const Source& source : other.sources) {
      const Resident* tensor = source.allocation.tensor.get();
      if (allocations.insert(tensor).second && tensor->Home().device == nullptr) {
        fixed.Add(tensor->Home(), tensor->Bytes());
      }
    }
  }
  for (ValueId value = 0; value < steps_[step].first_value; ++value) {
    const Known& known = values[value];
    if (last_reader_[value] >= step && known.home != nullptr && known.home->device == nullptr &&
        std::ranges::count(own, std::optional(value), &Source::value) == 0) {
      fixed.Add(*known.home, known.Bytes());
    }
  }
  return fixed;
}

bool ChainRun::IsGivenUp(const Source& source, size_t step) const {
  return source.value ? last_reader_[*source.value] == step &&
                            std::ranges::count(steps_[step].sources, source.value, &Source::value) == 1
                      : source.allocation.is_given_up;
}

ChainRun::Known ChainRun::KnownOf(const Source& source, const LoadedNetwork& reader,
                                  std::span<const Known> values) {
  if (source.value) {
    return values[*source.value];
  }
  if (const Resident* tensor = source.allocation.tensor.get()) {
    return Known::Of(tensor);
  }
  CheckViewAnywhere(source.view, "input", source.name);
  const std::optional<SpaceId> space = reader.program.SpaceNamed(source.device);
  if (!space) {
    Refuse("input {} lies on {}, where the network does not work", Quote(source.name), Quote(source.device));
  }
  return {ValueType::Of(source.view.type, source.view.shape), reader.accounts[*space]};
}

void ChainRun::CheckStep(size_t index, std::vector<Known>& values, Claim& claim) {
  const Step& step = steps_[index];
  const LoadedNetwork& network = *step.network;
  const NetworkInfo& info = network.info;
  std::vector<TensorView> names(step.sources.size());
  std::ranges::transform(step.sources, names.begin(),
                         [](const Source& source) { return TensorView{source.name}; });
  const std::vector<size_t> ports = RunArguments(info, network.program).MatchNames(names);

  std::vector<Shape> shapes(ports.size());
  std::vector<SpaceId> spaces(ports.size(), kHostSpace);
  std::vector<bool> is_given_up(ports.size());
  std::set<std::pair<std::optional<ValueId>, const Resident*>> counted = {{std::nullopt, nullptr}};
  Amounts least = network.weight_bytes + FixedBeside(index, values);
  bool has_shapes = true;
  bool has_homes = true;
  for (size_t position = 0; position < ports.size(); ++position) {
    const Source& source = step.sources[position];
    const size_t port = ports[position];
    const Known input = KnownOf(source, network, values);
    if (SparseFormatOf(source.role) && source.role != info.inputs[port].role) {
      Refuse("input {} is {}, but {} came", Quote(info.inputs[port].name), KindOf(info.inputs[port].role),
             KindOf(source.role));
    }
    CheckInput(info.inputs[port], input.type);
    has_shapes = has_shapes && input.type.StaticShape();
    has_homes = has_homes && input.home != nullptr;
    shapes[port] = input.type.StaticShape().value_or(Shape());
    if (input.home != nullptr) {
      const std::optional<SpaceId> space = network.SpaceOf(*input.home);
      const bool is_new = !space || counted.emplace(source.value, source.allocation.tensor.get()).second;
      spaces[port] = space.value_or(kHostSpace);
      is_given_up[port] = !space || IsGivenUp(source, index);
      least.Add(*network.accounts[spaces[port]], is_new ? input.Bytes() : 0);
    }
  }

  const Forecast forecast =
      has_shapes ? NetworkTable::Loan(engine_.networks, step.entry)->Foresee(shapes, spaces, is_given_up)
                 : Forecast();
  claim.CheckFits(has_homes ? least + forecast.needed : least);
  for (size_t output = 0; output < info.outputs.size(); ++output) {
    Known& known = values.emplace_back(Known{info.outputs[output].type});
    if (has_shapes && forecast.shapes[output]) {
      known.type = ValueType::Of(known.type.element, *forecast.shapes[output]);
    }
    known.home = has_homes && !forecast.spaces.empty() ? network.accounts[forecast.spaces[output]] : nullptr;
  }
}

}  // namespace plait

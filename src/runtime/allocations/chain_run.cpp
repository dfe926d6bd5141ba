/// Running the steps of a chain.
#include <algorithm>
#include <utility>

#include <plait/profile.hpp>

#include "runtime/allocations/chain.hpp"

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

ResidentRun::Input ChainRun::InputOf(const Source& source, size_t step, const Values& values) const {
  ResidentRun::Input input{source.view, source.value ? values[*source.value] : source.allocation.tensor,
                           IsGivenUp(source, step)};
  if (input.tensor != nullptr) {
    input.view = {.type = input.tensor->Type(), .shape = input.tensor->GetShape()};
  }
  input.view.name = source.name;
  input.view.device = source.device;
  return input;
}

Holdings ChainRun::HoldingsAt(size_t step, const Values& values) const {
  std::vector<Known> known;
  Holdings holdings;
  for (const std::shared_ptr<Resident>& value : std::span(values).first(steps_[step].first_value)) {
    known.push_back(Known::Of(value.get()));
    holdings.taken += value != nullptr ? Amounts(value->Home(), value->Bytes()) : Amounts();
  }
  holdings.fixed = FixedBeside(step, known);
  return holdings;
}

ChainRun::QueuedStep::~QueuedStep() {
  try {
    if (handle) {
      (*handle)->Synchronize();
    }
  } catch (...) {
    // The chain has failed already. The handle must not pass this on to its next borrower.
  }
}

void ChainRun::Finish(std::unique_ptr<QueuedStep> step) const {
  if (step != nullptr) {
    InStep(step->index, [&] { (*step->handle)->Synchronize(); });
    step->handle.reset();
  }
}

std::unique_ptr<ChainRun::QueuedStep> ChainRun::QueueStep(size_t index, Values& values,
                                                          const QueuedStep* before, Claim& claim) {
  const Step& step = steps_[index];
  Holdings holdings = engine_.environment->memory->CanRunShort() ? HoldingsAt(index, values) : Holdings();
  claim.SetHoldings(holdings);
  std::vector<ResidentRun::Input> inputs;
  for (const Source& source : step.sources) {
    ResidentRun::Input& input = inputs.emplace_back(InputOf(source, index, values));
    if (input.tensor != nullptr && !step.network->SpaceOf(input.tensor->Home())) {
      input.tensor = Stage(*input.tensor, claim);
      input.is_given_up = true;
      holdings.taken.Add(input.tensor->Home(), input.tensor->Bytes());
      claim.SetHoldings(holdings);
    }
  }

  auto queued = std::make_unique<QueuedStep>();
  queued->index = index;
  ResidentRun& run = queued->run.emplace(*step.network, std::move(inputs), runs_begun_);
  if (before != nullptr) {
    run.Follow(before->run->End());
  }
  // Under a budget the next step may have to wait for memory, and must not hold this one's meanwhile.
  if (index + 1 < step_count_ && !engine_.environment->memory->HasBudgets()) {
    run.AllowQueued();
  }
  if (handle_ != nullptr) {
    // Giving the results ids can fail, so it comes before the handle's state advances.
    run.OnCommit([&] {
      Values results = run.TakeResults();
      // An output that is bound to state has none.
      std::erase(results, nullptr);
      handles_results_ = engine_.allocations.Add(results);
    });
    handle_->Run(run, claim);
    return nullptr;
  }
  queued->handle.emplace(engine_.networks, step.entry)->Run(run, claim);
  std::ranges::move(run.TakeResults(), values.begin() + static_cast<ptrdiff_t>(step.first_value));
  if (run.End().event == nullptr) {
    queued->handle.reset();
    queued.reset();
  }
  return queued;
}

ChainRun::Values ChainRun::RunSteps(Claim& claim) {
  Values values(last_reader_.size());
  std::unique_ptr<QueuedStep> before;
  for (size_t index = 0; index < step_count_;) {
    std::unique_ptr<QueuedStep> queued;
    const size_t begun_before = runs_begun_;
    try {
      InStep(index, [&] { queued = QueueStep(index, values, before.get(), claim); });
    } catch (const Error& error) {
      // An error of the step before is the cause of any other. If it has none, its memory may be all that
      // lacked. But a step that has begun may have overwritten its inputs.
      const bool may_fit_now =
          before != nullptr && error.Code() == ErrorCode::kOutOfMemory && runs_begun_ == begun_before;
      Finish(std::exchange(before, nullptr));
      if (!may_fit_now) {
        throw;
      }
      continue;
    }
    Finish(std::exchange(before, std::move(queued)));
    for (ValueId value = 0; value < values.size(); ++value) {
      if (last_reader_[value] == index) {
        values[value].reset();
      }
    }
    ++index;
  }
  Values results;
  for (const ValueId value : results_) {
    // A run on the caller's handle leaves none here.
    if (values[value] != nullptr) {
      results.push_back(values[value]);
    }
  }
  return results;
}

std::vector<AllocationId> ChainRun::Run(const RunOptions& options) {
  const auto is_of_another = [&](const Step& step) { return step.network != steps_.front().network; };
  if (dynamic_cast<const Profile*>(options.profiler) != nullptr &&
      std::ranges::any_of(steps_, is_of_another)) {
    Refuse("a Profile is of one network, but the chain has several");
  }
  Claim claim(*engine_.environment->memory, options);
  // A single step checks itself before it runs.
  std::vector<Known> known;
  for (size_t index = 0; step_count_ > 1 && index < step_count_; ++index) {
    InStep(index, [&] { CheckStep(index, known, claim); });
  }
  try {
    const Values results = claim.Persist([&] { return RunSteps(claim); });
    return handle_ != nullptr ? std::move(handles_results_) : engine_.allocations.Add(results);
  } catch (const Error& error) {
    // Nothing of the caller's is written before the last of the memory is in hand, so such a call can be made
    // again.
    if (error.Code() == ErrorCode::kBudgetBusy || error.Code() == ErrorCode::kNeverFits) {
      runs_begun_ = 0;
    }
    throw;
  }
}

}  // namespace plait

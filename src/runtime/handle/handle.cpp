#include "runtime/handle/handle.hpp"

#include <thread>
#include <typeinfo>

#include "core/fail.hpp"
#include "os/pages.hpp"
#include "runtime/handle/executor.hpp"

namespace plait {

WorkingMemHandle::WorkingMemHandle(NetworkId id, std::shared_ptr<const LoadedNetwork> network, StateLife life)
    : id_(id),
      network_(std::move(network)),
      memory_(*network_, life),
      arguments_(network_->info, network_->program),
      tenancy_(Manager(), [this](const Account& account) {
        const size_t bytes = memory_.Reclaim(account);
        return Tenancy::Reclaimed{bytes, Publish()};
      }) {}

void WorkingMemHandle::Enter() {
  WithErrorCodes([&] {
    if (bookings_ > 0) {
      Fail(ErrorCode::kHandleInUse, "{}: the handle has requests in a thread pool; wait for their answers",
           network_->name);
    }
    if (!tenancy_.Enter()) {
      Fail(ErrorCode::kHandleInUse, "{}: the handle is in use by another call; give each thread its own",
           network_->name);
    }
  });
}

void WorkingMemHandle::Leave() noexcept {
  memory_.Settle(/*may_be_reclaimed=*/!is_described_);
  tenancy_.Leave(Publish());
}

uint64_t WorkingMemHandle::Publish() noexcept {
  is_allocated_.store(memory_.arenas.IsAllocated(), std::memory_order_relaxed);
  working_bytes_.store(memory_.arenas.Bytes(), std::memory_order_relaxed);
  plan_bytes_.store(memory_.plans.Bytes(), std::memory_order_relaxed);
  state_bytes_.store(memory_.state.Bytes(), std::memory_order_relaxed);
  return is_described_ ? 0 : memory_.Reclaimable();
}

void WorkingMemHandle::SetShapes(const InputShapes& shapes) {
  has_shapes_ = is_described_ = false;
  memory_.state.SetInputs(arguments_);
  arguments_.MatchShapes(shapes);
}

CachedSegment& WorkingMemHandle::Plan() {
  memory_.plans.BeginCall();
  CachedSegment& first = memory_.plans.Get(arguments_.Start());
  has_shapes_ = true;
  return first;
}

template <class Attempt>
CachedSegment& WorkingMemHandle::PlanUntil(Provision& provision, const Attempt& attempt) {
  for (;; provision.WaitAtStart()) {
    if (CachedSegment& first = Plan(); attempt(*first.segment)) {
      return first;
    }
  }
}

CachedSegment& WorkingMemHandle::PlanWithRoom() {
  const RunOptions options;
  Claim claim(Manager(), options);
  Provision provision(memory_, claim);
  return PlanUntil(provision, [&](const Segment& segment) { return provision.TryForPlan(segment); });
}

void WorkingMemHandle::Bind(CachedSegment& cached) {
  if (cached.arenas_version != memory_.arenas.Version()) {
    BindArenas(*cached.segment, memory_.arenas);
    cached.arenas_version = memory_.arenas.Version();
    cached.bindings.clear();
  }
}

void WorkingMemHandle::Allocate(const InputShapes& largest, const RunOptions& options) {
  Exclusively([&] {
    SetShapes(largest);
    WorkingMemory& arenas = memory_.arenas;
    Claim claim(Manager(), options);
    Provision provision(memory_, claim);
    const auto reserve = [&](const Segment& segment) {
      try {
        return provision.TryFor(segment);
      } catch (const Error& error) {
        if (error.Code() == ErrorCode::kNeverFits && !arenas.IsResident()) {
          arenas.Shed();
        }
        throw;
      }
    };
    const Segment& segment = *PlanUntil(provision, reserve).segment;
    // An earlier, larger reservation stays the guide.
    if (!arenas.HasCallersBuffer() && segment.arenas[kHostSpace].bytes == arenas.Arena(kHostSpace).size()) {
      memory_.plans.SetGuide(segment);
    }
  });
}

void WorkingMemHandle::UseBuffer(std::span<std::byte> buffer) {
  Exclusively([&] {
    if (arguments_.HasLargestShapes()) {
      SetShapes({});
      PlanWithRoom();
    }
    if (const size_t needed = memory_.plans.PinnedHostBytes(); buffer.size() < needed) {
      Fail(ErrorCode::kInvalidArgument,
           "the runs prepared for real time need {} bytes, but the buffer has {}", needed, buffer.size());
    }
    memory_.arenas.UseBuffer(buffer);
    if (const Segment* guide = memory_.plans.LargestWithin(buffer.size())) {
      memory_.plans.SetGuide(*guide);
    }
  });
}

void WorkingMemHandle::Free() {
  Exclusively([&] {
    memory_.arenas.Release();
    memory_.plans.Unpin();
    memory_.arenas.Drain();
  });
}

void WorkingMemHandle::UseStream(const BackendId& backend, std::optional<void*> stream) {
  Exclusively([&] {
    const SpaceId space = network_->program.SpaceNamed(backend).value_or(kHostSpace);
    if (space == kHostSpace) {
      Fail(ErrorCode::kInvalidArgument, "{} is not a device that the network works on", Quote(backend));
    }
    memory_.arenas.UseStream(space, stream);
  });
}

void WorkingMemHandle::Synchronize() {
  Exclusively([&] { memory_.arenas.Drain(); });
}

void WorkingMemHandle::CheckRealTime(const Segment& segment) const {
  const auto refuse = [](std::string_view what, std::string_view why) {
    Fail(ErrorCode::kUnsupported, "cannot prepare for real time: {} {}", what, why);
  };
  if (!segment.IsLast()) {
    refuse(segment.waits_for, "has shapes that depend on data");
  }
  if (network_->program.workers > 1) {
    refuse("the network", "was loaded to run on several threads");
  }
  for (const Step& step : segment.steps) {
    if (step.kind == Step::Kind::kLaunch && step.space != kHostSpace) {
      refuse(segment.launches[step.index].label,
             Format("runs on {}", network_->program.spaces[step.space].id));
    }
  }
  memory_.state.CheckSteady(segment);
}

void WorkingMemHandle::PrepareRealTime(const InputShapes& shapes, const RunOptions& options) {
  Exclusively([&] {
    SetShapes(shapes);
    // Its runs will have the state as it is, whatever the bounds are.
    memory_.state.SetInputs(arguments_);
    Claim claim(Manager(), options);
    Provision provision(memory_, claim);
    CachedSegment& cached = PlanUntil(provision, [&](const Segment& segment) {
      CheckRealTime(segment);
      return provision.TryFor(segment, memory_.state.Expect(segment));
    });
    memory_.state.SetOutputs(*cached.segment, arguments_, claim);
    cached.is_pinned = true;
    memory_.arenas.KeepResident();
    memory_.state.TouchPages();
    network_->TouchWeights();
    // A workload's code lies with its type, which may be the application's or a plug-in's.
    std::vector<const void*> types;
    for (const Launch& launch : cached.segment->launches) {
      types.push_back(&typeid(*launch.workload));
    }
    os::TouchCode(types);
    // The first look at the clock maps in the kernel's page for it, which a run with a deadline needs.
    static_cast<void>(Clock::now());
  });
}

template <class Change>
void WorkingMemHandle::ChangeState(const RunOptions& options, const Change& change) {
  Claim claim(Manager(), options);
  change(State::Room{claim, [this] {
                       if (!is_described_) {
                         memory_.Shed();
                       }
                     }});
}

void WorkingMemHandle::BindState(const std::vector<StateBinding>& bindings, const RunOptions& options) {
  Exclusively([&] {
    if (memory_.arenas.IsResident()) {
      Fail(ErrorCode::kInvalidArgument, "state must be bound before PrepareRealTime(), or after Free()");
    }
    is_described_ = false;
    ChangeState(options, [&](const State::Room& room) {
      State bound = State::Bind(memory_.state, bindings, room);
      bound.Declare(arguments_);
      bound.TakeOwn(memory_.state);
      memory_.state = std::move(bound);
    });
    has_shapes_ = false;
  });
}

void WorkingMemHandle::ResetState(const RunOptions& options) {
  Exclusively([&] { ChangeState(options, [&](const State::Room& room) { memory_.state.Reset(room); }); });
}

Tensor WorkingMemHandle::ReadState(std::string_view input) {
  return Exclusively([&] { return memory_.state.Read(input); });
}

std::vector<std::byte> WorkingMemHandle::SaveState() {
  return Exclusively([&] { return memory_.state.Save(); });
}

void WorkingMemHandle::RestoreState(std::span<const std::byte> saved, const RunOptions& options) {
  Exclusively(
      [&] { ChangeState(options, [&](const State::Room& room) { memory_.state.Restore(saved, room); }); });
}

bool WorkingMemHandle::TryRun(IRunTensors& tensors, Provision& provision, Claim& claim) {
  for (CachedSegment* cached = &Plan();; cached = &memory_.plans.Get(cached->segment->exit)) {
    const Segment& segment = *cached->segment;
    Amounts results;
    if (segment.IsLast()) {
      results = tensors.Expect(segment, arguments_);
      results += memory_.state.Expect(segment);
    }
    if (!provision.TryFor(segment, results)) {
      return false;
    }
    if (segment.IsLast()) {
      tensors.SetOutputs(segment, arguments_, claim);
      memory_.state.SetOutputs(segment, arguments_, claim);
    }
    tensors.Begin(arguments_, memory_.arenas);
    Bind(*cached);
    if (network_->accounts.size() > 1) {
      BindDeviceAddresses(*cached, arguments_, bindings_);
    }
    RunSegment(*cached, arguments_, memory_.arenas, network_->executor.get(), claim.Options());
    if (!segment.IsLast() || !memory_.state.IsEmpty() || !tensors.TryLeaveQueued(segment, memory_.arenas)) {
      memory_.arenas.Drain();
    }
    if (segment.IsLast()) {
      return true;
    }
  }
}

void WorkingMemHandle::Run(IRunTensors& tensors, Claim& claim) {
  Enter();
  RunInside(tensors, claim);
}

void WorkingMemHandle::Booking::Run(IRunTensors& tensors, Claim& claim) const {
  // This is rare, and polling spares every other call a signal at its end.
  while (!handle_.tenancy_.Enter()) {
    RunContext(claim.Options()).CheckInterrupt();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  handle_.RunInside(tensors, claim);
}

void WorkingMemHandle::RunInside(IRunTensors& tensors, Claim& claim) {
  Inside([&] {
    has_shapes_ = is_described_ = false;
    tensors.Match(arguments_, memory_.arenas.CallersBuffer());
    memory_.state.SetInputs(arguments_);
    RunContext(claim.Options()).CheckInterrupt();
    Provision provision(memory_, claim, tensors.Pins());
    while (!TryRun(tensors, provision, claim)) {
      provision.WaitAtStart();
    }
    tensors.Commit();
    memory_.state.Advance();
  });
}

void WorkingMemHandle::Execute(std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
                               const RunOptions& options) {
  Claim claim(Manager(), options);
  CallersBuffers tensors(inputs, outputs, /*is_direct=*/true);
  Run(tensors, claim);
}

std::vector<Tensor> WorkingMemHandle::Execute(std::span<const TensorView> inputs, const RunOptions& options) {
  Claim claim(Manager(), options);
  OwnedResults tensors(inputs, network_->info);
  Run(tensors, claim);
  return tensors.Take();
}

}  // namespace plait

#include "runtime/handle.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "os/float_mode.hpp"
#include "os/pages.hpp"
#include "plan/planner.hpp"
#include "runtime/errors.hpp"
#include "runtime/executor.hpp"

namespace plait {

WorkingMemHandle::WorkingMemHandle(NetworkId id, std::shared_ptr<const LoadedNetwork> network)
    : id_(id),
      network_(std::move(network)),
      plans_(network_->program),
      memory_(*network_),
      arguments_(network_->info),
      start_(StartOf(network_->program)) {}

template <class Action>
decltype(auto) WorkingMemHandle::Exclusively(const Action& action) {
  if (is_in_use_.exchange(true, std::memory_order_acquire)) {
    Fail(ErrorCode::kHandleInUse, "{}: the handle is in use by another call; give each thread its own",
         network_->name);
  }
  const auto leave = [](WorkingMemHandle* handle) {
    handle->is_allocated_.store(handle->memory_.IsAllocated(), std::memory_order_relaxed);
    handle->working_bytes_.store(handle->memory_.Bytes(), std::memory_order_relaxed);
    handle->plan_bytes_.store(handle->plans_.Bytes(), std::memory_order_relaxed);
    handle->is_in_use_.store(false, std::memory_order_release);
  };
  const std::unique_ptr<WorkingMemHandle, decltype(leave)> guard(this, leave);
  const os::FloatModeScope float_mode;
  try {
    return WithErrorCodes(action);
  } catch (const Error& error) {
    Rethrow(error, network_->name);
  }
}

CachedSegment& WorkingMemHandle::PlanFor(const InputShapes& shapes) {
  MatchShapes(network_->info.inputs, shapes, start_);
  plans_.BeginCall();
  return plans_.Get(start_);
}

void WorkingMemHandle::Bind(CachedSegment& cached) {
  if (cached.arenas_version != memory_.Version()) {
    BindArenas(*cached.segment, memory_);
    cached.arenas_version = memory_.Version();
    cached.binding = ++bindings_;
  }
}

MemoryRequirement WorkingMemHandle::GetRequiredMemory(const InputShapes& shapes) {
  return Exclusively([&] {
    const Segment& segment = *PlanFor(shapes).segment;
    MemoryRequirement required{.data_dependent_node = std::string(segment.waits_for)};
    for (SpaceId space = 0; space < segment.arenas.size(); ++space) {
      const ArenaSize& arena = segment.arenas[space];
      required.backends.push_back({network_->program.spaces[space].id, arena.bytes, arena.peak_live_bytes});
    }
    return required;
  });
}

std::vector<std::optional<Shape>> WorkingMemHandle::GetOutputShapes(const InputShapes& shapes) {
  return Exclusively([&] {
    const Segment& segment = *PlanFor(shapes).segment;
    std::vector<std::optional<Shape>> known(segment.output_shapes.begin(), segment.output_shapes.end());
    const std::vector<LiveValue>& live = segment.exit.values;
    for (size_t index = known.size(); index < network_->info.outputs.size(); ++index) {
      // An output that is ready when the segment ends has its last shape, unless a Loop still carries it.
      const SlotId slot = network_->program.outputs[index];
      const auto ready = std::ranges::find(live, slot, &LiveValue::slot);
      const bool is_final = ready != live.end() && !network_->program.slots[slot].is_carried;
      known.push_back(is_final ? ready->tensor.shape : network_->info.outputs[index].type.StaticShape());
    }
    return known;
  });
}

MemoryUsage WorkingMemHandle::GetMemoryUsage() const {
  return {working_bytes_, plan_bytes_};
}

void WorkingMemHandle::Allocate(const InputShapes& largest) {
  Exclusively([&] {
    const Segment& segment = *PlanFor(largest).segment;
    memory_.Reserve(segment.arenas, /*keep_contents=*/false);
    // An earlier, larger reservation stays the guide.
    if (memory_.CallersBuffer().empty() &&
        segment.arenas[kHostSpace].bytes == memory_.Arena(kHostSpace).size()) {
      plans_.SetGuide(segment);
    }
  });
}

void WorkingMemHandle::UseBuffer(std::span<std::byte> buffer) {
  Exclusively([&] {
    if (HasLargestShapes(network_->info.inputs)) {
      PlanFor({});
    }
    if (const size_t needed = plans_.PinnedHostBytes(); buffer.size() < needed) {
      Fail(ErrorCode::kInvalidArgument,
           "the runs prepared for real time need {} bytes, but the buffer has {}", needed, buffer.size());
    }
    memory_.UseBuffer(buffer);
    if (const Segment* guide = plans_.LargestWithin(buffer.size())) {
      plans_.SetGuide(*guide);
    }
  });
}

void WorkingMemHandle::Free() {
  Exclusively([&] {
    memory_.Release();
    plans_.Unpin();
  });
}

void WorkingMemHandle::CheckRealTime(const Segment& segment) const {
  const auto refuse = [](std::string_view what, std::string_view why) {
    Fail(ErrorCode::kUnsupported, "cannot prepare for real time: {} {}", what, why);
  };
  if (!segment.IsLast()) {
    refuse(segment.waits_for, "has shapes that depend on data");
  }
  if (network_->program.workers > 1) {
    refuse("the network", "was loaded to run on an executor's threads");
  }
  for (const Step& step : segment.steps) {
    if (step.kind == Step::Kind::kLaunch && step.space != kHostSpace) {
      refuse(segment.launches[step.index].label,
             Format("runs on {}", network_->program.spaces[step.space].id));
    }
  }
}

void WorkingMemHandle::PrepareRealTime(const InputShapes& shapes) {
  Exclusively([&] {
    CachedSegment& cached = PlanFor(shapes);
    CheckRealTime(*cached.segment);
    memory_.Reserve(cached.segment->arenas, /*keep_contents=*/false);
    cached.is_pinned = true;
    memory_.KeepResident();
    os::TouchCode();
    // The first look at the clock maps in the kernel's page for it, which a run with a deadline needs.
    static_cast<void>(Clock::now());
  });
}

Call& WorkingMemHandle::CallAt(size_t index) {
  if (index >= network_->program.workload_count) {
    Fail(ErrorCode::kInvalidArgument, "there is no workload {}; the network has {}", index,
         network_->program.workload_count);
  }
  const std::vector<CachedSegment*> latest = plans_.Latest();
  if (latest.empty() && HasLargestShapes(network_->info.inputs)) {
    PlanFor({});
    return CallAt(index);
  }
  if (latest.empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "the handle has no plan: run it, or give shapes to GetRequiredMemory() or Allocate()");
  }
  for (CachedSegment* cached : latest) {
    for (Call& call : cached->segment->calls) {
      if (call.workload_index == index && !call.is_copy) {
        Bind(*cached);
        return call;
      }
    }
  }
  Call& unreached = unreached_[index];
  unreached.execution.first = network_->info.workloads[index].backend;
  return unreached;
}

const WorkingMemDescriptor& WorkingMemHandle::GetWorkingMemDescriptorAt(size_t index) {
  return Exclusively([&] { return &CallAt(index); })->tensors;
}

std::pair<BackendId, ExecutionData>& WorkingMemHandle::GetExecutionDataAt(size_t index) {
  return Exclusively([&] { return &CallAt(index); })->execution;
}

std::vector<PlannedCopy> WorkingMemHandle::GetCopies() {
  return Exclusively([&] {
    const std::vector<Space>& spaces = network_->program.spaces;
    std::vector<PlannedCopy> copies;
    const auto add = [&](size_t workload, const BackendId& from, const BackendId& to,
                         const PlannedTensor& tensor) {
      copies.push_back({workload, from, to, ByteSize(tensor.type, tensor.shape)});
    };
    for (const CachedSegment* cached : plans_.Latest()) {
      for (const Call& call : cached->segment->calls) {
        if (call.is_copy) {
          add(call.workload_index, call.execution.first, call.execution.first, call.tensors.Output());
        }
      }
      for (const Step& step : cached->segment->steps) {
        if (step.kind == Step::Kind::kTransfer) {
          add(step.index, spaces[step.source->space].id, spaces[step.destination->space].id, *step.source);
        }
      }
    }
    std::ranges::stable_sort(copies, {}, &PlannedCopy::workload);
    return copies;
  });
}

template <class PlaceOutputs>
void WorkingMemHandle::Run(const RunOptions& options, const PlaceOutputs& place_outputs) {
  plans_.BeginCall();
  for (const Frontier* entry = &start_; entry != nullptr;) {
    const bool is_first = entry == &start_;
    CachedSegment& cached = plans_.Get(*entry);
    const Segment& segment = *cached.segment;
    if (segment.IsLast()) {
      place_outputs(segment.output_shapes);
    }
    memory_.Reserve(segment.arenas, /*keep_contents=*/!is_first);
    Bind(cached);
    RunSegment(cached, arguments_, memory_, network_->executor.get(), options);
    entry = segment.IsLast() ? nullptr : &segment.exit;
  }
}

void WorkingMemHandle::Execute(std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
                               const RunOptions& options) {
  Exclusively([&] {
    arguments_.MatchInputs(inputs, start_);
    arguments_.MatchOutputs(outputs);
    arguments_.CheckApartFrom(memory_.CallersBuffer(), /*with_outputs=*/true);
    Run(options, [&](std::span<const Shape> shapes) { arguments_.SetOutputShapes(shapes); });
  });
}

std::vector<Tensor> WorkingMemHandle::Execute(std::span<const TensorView> inputs, const RunOptions& options) {
  return Exclusively([&] {
    arguments_.MatchInputs(inputs, start_);
    arguments_.CheckApartFrom(memory_.CallersBuffer(), /*with_outputs=*/false);
    std::vector<Tensor> results;
    std::vector<OutputBuffer> buffers;
    Run(options, [&](std::span<const Shape> shapes) {
      for (size_t index = 0; index < shapes.size(); ++index) {
        const TensorInfo& port = network_->info.outputs[index];
        Tensor& result = results.emplace_back(port.name, port.type.element, shapes[index]);
        buffers.push_back({.type = result.Type(), .data = result.Data(), .byte_size = result.Bytes()});
      }
      arguments_.MatchOutputs(buffers);
    });
    return results;
  });
}

}  // namespace plait

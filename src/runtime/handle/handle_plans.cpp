/// What a handle tells of its plans.
#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "runtime/allocations/donors.hpp"
#include "runtime/handle/handle.hpp"

namespace plait {

MemoryRequirement WorkingMemHandle::GetRequiredMemory(const InputShapes& shapes) {
  return Exclusively([&] {
    SetShapes(shapes);
    const Segment& segment = *Plan().segment;
    MemoryRequirement required{.data_dependent_node = std::string(segment.waits_for)};
    for (SpaceId space = 0; space < segment.arenas.size(); ++space) {
      const ArenaSize& arena = segment.arenas[space];
      required.backends.push_back({network_->program.spaces[space].id, arena.bytes, arena.peak_live_bytes});
    }
    return required;
  });
}

Forecast WorkingMemHandle::ForecastOf(const Segment& segment) const {
  Forecast forecast;
  const size_t count = std::min(segment.outputs.size(), network_->info.outputs.size());
  for (const PlannedOutput& output : std::span(segment.outputs).first(count)) {
    forecast.shapes.emplace_back(output.shape);
    forecast.spaces.push_back(output.space);
  }
  const std::vector<LiveValue>& live = segment.exit.values;
  for (size_t index = forecast.shapes.size(); index < network_->info.outputs.size(); ++index) {
    // An output that is ready when the segment ends has its last shape, unless a Loop still carries it.
    const SlotId slot = network_->program.outputs[index];
    const auto ready = std::ranges::lower_bound(live, slot, {}, &LiveValue::slot);
    const bool is_final =
        ready != live.end() && ready->slot == slot && !network_->program.slots[slot].is_carried;
    forecast.shapes.push_back(is_final ? ready->tensor.shape
                                       : network_->info.outputs[index].type.StaticShape());
  }
  return forecast;
}

Forecast WorkingMemHandle::Foresee(const InputShapes& shapes) {
  return Exclusively([&] {
    SetShapes(shapes);
    return ForecastOf(*Plan().segment);
  });
}

Forecast WorkingMemHandle::Foresee(std::span<const Shape> shapes, std::span<const SpaceId> spaces,
                                   const std::vector<bool>& is_given_up) {
  return Exclusively([&] {
    for (size_t input = 0; input < shapes.size(); ++input) {
      arguments_.SetInput(input, network_->info.inputs[input].type.element, shapes[input], spaces[input],
                          nullptr);
    }
    memory_.state.SetInputs(arguments_);
    arguments_.SetOutputsStay(true);
    const Segment& segment = *Plan().segment;
    Forecast forecast = ForecastOf(segment);
    forecast.needed.Add(Manager().Host(), segment.Bytes());
    for (SpaceId space = 0; space < segment.arenas.size(); ++space) {
      forecast.needed.Add(*network_->accounts[space], segment.arenas[space].bytes);
    }
    if (segment.IsLast()) {
      forecast.needed +=
          PlaceResults(*network_, arguments_.Start(), segment, arguments_.OpenOutputs(), is_given_up).needed;
    }
    return forecast;
  });
}

std::vector<CachedSegment*> WorkingMemHandle::LatestPlan() {
  std::vector<CachedSegment*> latest = memory_.plans.Latest();
  std::ranges::reverse(latest);
  if (!latest.empty()) {
    return latest;
  }
  if (!has_shapes_ && !arguments_.HasLargestShapes()) {
    Fail(ErrorCode::kInvalidArgument,
         "the handle has no plan: run it, or give shapes to GetRequiredMemory() or Allocate()");
  }
  if (!has_shapes_) {
    SetShapes({});
  }
  return {&PlanWithRoom()};
}

Call& WorkingMemHandle::CallAt(size_t index) {
  if (index >= network_->program.workload_count) {
    Fail(ErrorCode::kInvalidArgument, "there is no workload {}; the network has {}", index,
         network_->program.workload_count);
  }
  std::vector<CachedSegment*> latest = LatestPlan();
  is_described_ = true;
  // A workload inside a Loop is described as in its last round.
  std::ranges::reverse(latest);
  for (CachedSegment* cached : latest) {
    if (Call* call = cached->segment->CallOf(index)) {
      Bind(*cached);
      return *call;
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
    // A stable sort of these would take 25 kB of code.
    std::multimap<size_t, PlannedCopy> by_workload;
    const auto add = [&](size_t workload, const BackendId& from, const BackendId& to,
                         const PlannedTensor& tensor) {
      by_workload.emplace(workload, PlannedCopy{workload, from, to, ByteSize(tensor.type, tensor.shape)});
    };
    for (const CachedSegment* cached : LatestPlan()) {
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
    std::vector<PlannedCopy> copies;
    for (auto& [workload, copy] : by_workload) {
      copies.push_back(std::move(copy));
    }
    return copies;
  });
}

std::vector<PlannedBlock> WorkingMemHandle::GetMemoryPlan() {
  return Exclusively([&] {
    const Program& program = network_->program;
    std::vector<PlannedBlock> blocks;
    size_t start = 0;
    for (const CachedSegment* cached : LatestPlan()) {
      const Segment& segment = *cached->segment;
      size_t end = start;
      std::vector<bool> is_scratch(segment.blocks.size());
      for (const Call& call : segment.calls) {
        if (call.scratch != kNoBlock) {
          is_scratch[call.scratch] = true;
        }
      }
      for (const Lifetime& life : segment.lifetimes) {
        const Block& block = segment.blocks[life.block];
        const uint64_t origin = segment.origins[life.block];
        const size_t at = origin == kOriginOfEntry ? segment.entry.instruction : origin >> kRoleBits;
        blocks.push_back({.backend = program.spaces[block.space].id,
                          .offset = block.position,
                          .bytes = block.bytes,
                          .first = start + life.first,
                          .last = start + life.last,
                          .workload = at < program.instructions.size()
                                          ? program.instructions[at].workload_index
                                          : program.workload_count,
                          .is_scratch = is_scratch[life.block]});
        end = std::max(end, blocks.back().last + 1);
      }
      start = end;
    }
    return blocks;
  });
}

}  // namespace plait

#include "runtime/handle/executor.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace plait {
namespace {

bool IsTrue(const PlannedTensor& condition) {
  return *condition.As<const uint8_t>() != 0;
}

bool IsDownload(const Step& step) {
  return step.kind == Step::Kind::kTransfer && step.destination->space == kHostSpace;
}

/// Downloads that follow each other, as a network's outputs do, are waited for together.
void Transfer(const Step& step, const Step* next, const WorkingMemory& memory) {
  const PlacedTensor& from = *step.source;
  const PlacedTensor& to = *step.destination;
  const size_t bytes = ByteSize(to.type, to.shape);
  if (!IsDownload(step)) {
    memory.Context(to.space)->Upload(to.data, from.data, bytes);
    return;
  }
  IContext& context = *memory.Context(from.space);
  context.Download(to.data, from.data, bytes);
  if (next == nullptr || !IsDownload(*next) || next->source->space != from.space) {
    context.Synchronize();
  }
}

void LaunchAll(std::span<const Launch> launches, uint64_t binding, const RunContext& context) {
  if (context.Context() != nullptr) {
    context.Context()->Run(launches, binding, context);
    return;
  }
  for (const Launch& launch : launches) {
    launch.Run(context);
  }
}

void RunSteps(const CachedSegment& cached, const WorkingMemory& memory, IExecutor* executor,
              const RunOptions& options) {
  Segment& segment = *cached.segment;
  RunContext(options).CheckInterrupt();
  for (size_t next = 0; next < segment.steps.size();) {
    const Step& step = segment.steps[next++];
    switch (step.kind) {
      case Step::Kind::kLaunch:
        LaunchAll(std::span(segment.launches).subspan(step.index, step.count),
                  cached.bindings.empty() ? IContext::kNoBinding : cached.bindings.front().number,
                  RunContext(options, memory.Context(step.space), executor));
        break;
      case Step::Kind::kTransfer:
        Transfer(step, next < segment.steps.size() ? &segment.steps[next] : nullptr, memory);
        break;
      case Step::Kind::kJump:
        RunContext(options).CheckInterrupt();
        next = step.index;
        break;
      case Step::Kind::kJumpUnless:
        next = IsTrue(*step.source) ? next : step.index;
        break;
      case Step::Kind::kGuard:
        if (IsTrue(*step.source) != step.expected) {
          throw Error(segment.errors[step.index]);
        }
        break;
      case Step::Kind::kProbe: {
        Block& known = segment.exit.blocks[step.index];
        std::memcpy(known.contents.data(), step.source->data, known.bytes);
        break;
      }
    }
  }
}

/// Lends the caller's addresses to a segment for the length of a run.
class CallersAddresses {
 public:
  CallersAddresses(Segment& segment, const RunArguments& arguments) : segment_(segment) {
    for (PlacedTensor* tensor : segment.callers_tensors) {
      tensor->data = arguments.AddressOf(segment.blocks[tensor->block]) + tensor->offset;
    }
  }
  ~CallersAddresses() {
    for (PlacedTensor* tensor : segment_.callers_tensors) {
      tensor->data = nullptr;
    }
  }
  CallersAddresses(const CallersAddresses&) = delete;
  CallersAddresses& operator=(const CallersAddresses&) = delete;

 private:
  Segment& segment_;
};

}  // namespace

void BindArenas(Segment& segment, const WorkingMemory& memory) {
  const auto address_of = [&](const Block& block, int64_t offset) {
    const std::span<std::byte> arena = memory.Arena(block.space);
    return arena.size() >= segment.arenas[block.space].bytes ? arena.data() + block.position + offset
                                                             : nullptr;
  };
  for (PlacedTensor& tensor : segment.tensors) {
    if (tensor.block != kNoBlock && segment.blocks[tensor.block].kind == Block::Kind::kArena) {
      tensor.data = address_of(segment.blocks[tensor.block], tensor.offset);
    }
  }
  for (Call& call : segment.calls) {
    if (call.scratch != kNoBlock) {
      call.execution.second.scratch = address_of(segment.blocks[call.scratch], 0);
    }
  }
}

void BindDeviceAddresses(CachedSegment& cached, const RunArguments& arguments, uint64_t& last_binding) {
  std::vector<const void*> addresses;
  for (const PlacedTensor* tensor : cached.segment->callers_tensors) {
    if (tensor->space != kHostSpace) {
      addresses.push_back(arguments.AddressOf(cached.segment->blocks[tensor->block]));
    }
  }
  std::vector<CachedSegment::Binding>& known = cached.bindings;
  auto found = std::ranges::find(known, addresses, &CachedSegment::Binding::addresses);
  if (found == known.end()) {
    known.resize(std::min(known.size() + 1, CachedSegment::kMostBindings));
    found = known.end() - 1;
    *found = {++last_binding, std::move(addresses)};
  }
  std::rotate(known.begin(), found, found + 1);
}

void RunSegment(const CachedSegment& cached, const RunArguments& arguments, WorkingMemory& memory,
                IExecutor* executor, const RunOptions& options) {
  const CallersAddresses addresses(*cached.segment, arguments);
  try {
    for (uint64_t spaces = arguments.CallersDevices(); spaces != 0; spaces &= spaces - 1) {
      // A space that the segment does not use may have no context.
      if (IContext* context = memory.Context(std::countr_zero(spaces))) {
        context->AfterDefaultStream();
      }
    }
    RunSteps(cached, memory, executor, options);
  } catch (...) {
    // An error from the queue came earlier in the run, so it may take this one's place.
    memory.Drain();
    throw;
  }
  memory.LeaveQueued();
}

}  // namespace plait

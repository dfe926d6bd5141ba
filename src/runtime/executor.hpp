/// Runs a segment that has been planned and given memory.
#pragma once

#include "runtime/plan_cache.hpp"
#include "runtime/run_arguments.hpp"
#include "runtime/working_memory.hpp"

namespace plait {

/// Points the segment's tensors and scratch into the arenas, or at nothing where those are too small.
void BindArenas(Segment& segment, const WorkingMemory& memory);

/// Whether any of the caller's tensors on a device lies elsewhere than in the segment's run before.
bool NoteDeviceAddresses(CachedSegment& cached, const RunArguments& arguments);

/// When this returns or throws, no device has work left from it.
void RunSegment(const CachedSegment& cached, const RunArguments& arguments, WorkingMemory& memory,
                IExecutor* executor, const RunOptions& options);

}  // namespace plait

/// Runs a segment that has been planned and given memory.
#pragma once

#include "runtime/plan_cache.hpp"
#include "runtime/run_arguments.hpp"
#include "runtime/working_memory.hpp"

namespace plait {

/// Points the segment's tensors and scratch into the arenas, or at nothing where those are too small.
void BindArenas(Segment& segment, const WorkingMemory& memory);

/// Gives the segment the binding that stands for where the caller's tensors lie on devices, or else a new
/// one.
void BindDeviceAddresses(CachedSegment& cached, const RunArguments& arguments, uint64_t& last_binding);

/// When this returns or throws, no device has work left from it.
void RunSegment(const CachedSegment& cached, const RunArguments& arguments, WorkingMemory& memory,
                IExecutor* executor, const RunOptions& options);

}  // namespace plait

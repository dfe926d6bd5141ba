/// Runs a segment that has been planned and given memory.
#pragma once

#include "runtime/handle/plan_cache.hpp"
#include "runtime/handle/run_arguments.hpp"
#include "runtime/handle/working_memory.hpp"

namespace plait {

/// Points the segment's tensors and scratch into the arenas, or at nothing where those are too small.
void BindArenas(Segment& segment, const WorkingMemory& memory);

/// Gives the segment the binding that stands for where the caller's tensors lie on devices, or else a new
/// one.
void BindDeviceAddresses(CachedSegment& cached, const RunArguments& arguments, uint64_t& last_binding);

/// Devices may have work left from it when it returns, but not when it throws.
void RunSegment(const CachedSegment& cached, const RunArguments& arguments, WorkingMemory& memory,
                IExecutor* executor, const RunOptions& options);

}  // namespace plait

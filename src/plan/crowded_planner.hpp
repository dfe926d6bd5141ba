/// Plans for buffers of which so many live at once that comparing each with its neighbours would take
/// quadratic time. These take n log n, and may waste more.
#pragma once

#include <span>

#include "plan/memory_planner.hpp"

namespace plait {

/// Whether the average buffer shares its life with hundreds of others.
bool IsCrowded(std::span<const BufferRequest> requests);

/// As a heap would: in the order of time, each in the tightest gap that is free then.
MemoryPlan PlanInTimeOrder(std::span<const BufferRequest> requests);

/// In the given order, each right above the highest buffer that shares its life.
MemoryPlan PlanByStacking(std::span<const BufferRequest> requests, std::span<const size_t> order);

}  // namespace plait

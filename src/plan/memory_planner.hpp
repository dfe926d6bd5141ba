/// From sizes and lifetimes to offsets in an arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace plait {

struct BufferRequest {
  size_t bytes = 0;
  int64_t first = 0;  ///< The first and the last moment at which it is in use.
  int64_t last = 0;
  /// For a buffer that an earlier segment has filled, and that so is in use from the start.
  std::optional<size_t> fixed_offset;
};

struct MemoryPlan {
  std::vector<size_t> offsets;  ///< Multiples of kMemoryAlignment.
  size_t bytes = 0;
};

/// Its bytes, rounded up to the alignment.
size_t PaddedBytes(const BufferRequest& request);

/// The indices of the requests, in the order in which they begin.
std::vector<size_t> ByFirstUse(std::span<const BufferRequest> requests);

/// Places the largest buffers first, each in the tightest gap that it fits. Crowded ones go in time order.
MemoryPlan PlanMemory(std::span<const BufferRequest> requests);

/// Places the buffers in order of `guide`, each as low as it fits, or stacked if they are crowded. If the
/// guide has the offsets of a plan for buffers that are no smaller and live no shorter, the result is no
/// larger than that plan, which the greedy order cannot promise.
MemoryPlan PlanMemoryLike(std::span<const BufferRequest> requests, std::span<const size_t> guide);

/// The most bytes in use at one moment, each buffer rounded up to the alignment.
size_t PeakLiveBytes(std::span<const BufferRequest> requests);

/// Two buffers that share a byte at some moment, or one twice if it leaves the arena. It checks the planners.
std::optional<std::pair<size_t, size_t>> FindOverlap(std::span<const BufferRequest> requests,
                                                     const MemoryPlan& plan);

}  // namespace plait

#include "plan/memory_planner.hpp"

#include <algorithm>
#include <numeric>

#include <plait/memory.hpp>

#include "core/arithmetic.hpp"

namespace plait {
namespace {

enum class Fit { kTightest, kLowest };

size_t PaddedBytes(const BufferRequest& request) {
  return RoundUp(request.bytes, kMemoryAlignment);
}

class Placer {
 public:
  explicit Placer(std::span<const BufferRequest> requests) : requests_(requests) {
    plan_.offsets.resize(requests.size());
  }

  /// Places the fixed buffers, and then the others in the order that `before` gives.
  template <class Before>
  MemoryPlan PlaceAll(Fit fit, Before before) {
    std::vector<size_t> order(requests_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, before);
    std::ranges::stable_partition(order,
                                  [&](size_t index) { return requests_[index].fixed_offset.has_value(); });
    for (const size_t index : order) {
      const BufferRequest& request = requests_[index];
      Place(index, request.fixed_offset ? *request.fixed_offset : FindGap(request, fit));
    }
    return std::move(plan_);
  }

 private:
  size_t FindGap(const BufferRequest& request, Fit fit) const {
    std::optional<size_t> best;
    size_t best_gap = SIZE_MAX;
    size_t top = 0;
    for (const size_t index : by_offset_) {
      const BufferRequest& other = requests_[index];
      if (other.last < request.first || other.first > request.last) {
        continue;
      }
      const size_t offset = plan_.offsets[index];
      if (offset > top && offset - top >= PaddedBytes(request) && offset - top < best_gap) {
        if (fit == Fit::kLowest) {
          return top;
        }
        best = top;
        best_gap = offset - top;
      }
      top = std::max(top, offset + PaddedBytes(other));
    }
    return best.value_or(top);
  }

  void Place(size_t index, size_t offset) {
    plan_.offsets[index] = offset;
    plan_.bytes = std::max(plan_.bytes, CheckedAdd(offset, PaddedBytes(requests_[index])));
    const auto offset_of = [&](size_t placed) { return plan_.offsets[placed]; };
    by_offset_.insert(std::ranges::upper_bound(by_offset_, offset, {}, offset_of), index);
  }

  std::span<const BufferRequest> requests_;
  MemoryPlan plan_;
  std::vector<size_t> by_offset_;
};

}  // namespace

MemoryPlan PlanMemory(std::span<const BufferRequest> requests) {
  return Placer(requests).PlaceAll(Fit::kTightest,
                                   [&](size_t a, size_t b) { return requests[a].bytes > requests[b].bytes; });
}

MemoryPlan PlanMemoryLike(std::span<const BufferRequest> requests, std::span<const size_t> guide) {
  return Placer(requests).PlaceAll(Fit::kLowest, [&](size_t a, size_t b) { return guide[a] < guide[b]; });
}

size_t PeakLiveBytes(std::span<const BufferRequest> requests) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  changes.reserve(2 * requests.size());
  for (const BufferRequest& request : requests) {
    const auto bytes = static_cast<int64_t>(PaddedBytes(request));
    changes.emplace_back(request.first, bytes);
    changes.emplace_back(request.last + 1, -bytes);
  }
  std::ranges::sort(changes);
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [moment, change] : changes) {
    live = CheckedAdd(live, change);
    peak = std::max(peak, live);
  }
  return static_cast<size_t>(peak);
}

std::optional<std::pair<size_t, size_t>> FindOverlap(std::span<const BufferRequest> requests,
                                                     const MemoryPlan& plan) {
  for (size_t a = 0; a < requests.size(); ++a) {
    const size_t end = plan.offsets[a] + requests[a].bytes;
    if (end > plan.bytes) {
      return std::pair(a, a);
    }
    for (size_t b = 0; b < a; ++b) {
      const bool share_time =
          std::max(requests[a].first, requests[b].first) <= std::min(requests[a].last, requests[b].last);
      const bool share_bytes =
          std::max(plan.offsets[a], plan.offsets[b]) < std::min(end, plan.offsets[b] + requests[b].bytes);
      if (share_time && share_bytes) {
        return std::pair(b, a);
      }
    }
  }
  return std::nullopt;
}

}  // namespace plait

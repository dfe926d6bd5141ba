#include "plan/memory_planner.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

#include <plait/memory.hpp>

#include "core/arithmetic.hpp"
#include "plan/crowded_planner.hpp"

namespace plait {
namespace {

enum class Fit { kTightest, kLowest };

constexpr size_t kUnplaced = SIZE_MAX;

/// The indices of the fixed buffers, and then of the others in the order that `before` gives.
template <class Before>
std::vector<size_t> FixedFirst(std::span<const BufferRequest> requests, Before before) {
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, before);
  std::stable_partition(order.begin(), order.end(),
                        [&](size_t index) { return requests[index].fixed_offset.has_value(); });
  return order;
}

/// Finds the buffers that live at the same time as a given one, without looking at all the others. It is a
/// search tree in a sorted array, where the middle of each range knows the range's last moment.
class Timeline {
 public:
  explicit Timeline(std::span<const BufferRequest> requests)
      : requests_(requests), order_(ByFirstUse(requests)), latest_(requests.size()) {
    Build(0, order_.size());
  }

  void Find(const BufferRequest& request, std::vector<size_t>& found) const {
    found.clear();
    Search(0, order_.size(), request, found);
  }

 private:
  int64_t Build(size_t begin, size_t end) {
    if (begin == end) {
      return INT64_MIN;
    }
    const size_t middle = std::midpoint(begin, end);
    return latest_[middle] =
               std::max({requests_[order_[middle]].last, Build(begin, middle), Build(middle + 1, end)});
  }

  void Search(size_t begin, size_t end, const BufferRequest& request, std::vector<size_t>& found) const {
    const size_t middle = std::midpoint(begin, end);
    if (begin == end || latest_[middle] < request.first) {
      return;
    }
    Search(begin, middle, request, found);
    if (const BufferRequest& other = requests_[order_[middle]]; other.first <= request.last) {
      if (other.last >= request.first) {
        found.push_back(order_[middle]);
      }
      Search(middle + 1, end, request, found);
    }
  }

  std::span<const BufferRequest> requests_;
  std::vector<size_t> order_;
  std::vector<int64_t> latest_;
};

class Placer {
 public:
  explicit Placer(std::span<const BufferRequest> requests) : requests_(requests), timeline_(requests) {
    plan_.offsets.resize(requests.size(), kUnplaced);
  }

  MemoryPlan PlaceAll(Fit fit, std::span<const size_t> order) {
    for (const size_t index : order) {
      const BufferRequest& request = requests_[index];
      Place(index, request.fixed_offset ? *request.fixed_offset : FindGap(request, fit));
    }
    return std::move(plan_);
  }

 private:
  size_t FindGap(const BufferRequest& request, Fit fit) {
    timeline_.Find(request, neighbours_);
    std::erase_if(neighbours_, [&](size_t index) { return plan_.offsets[index] == kUnplaced; });
    std::ranges::sort(neighbours_, {}, [&](size_t index) { return plan_.offsets[index]; });
    std::optional<size_t> best;
    size_t best_gap = SIZE_MAX;
    size_t top = 0;
    for (const size_t index : neighbours_) {
      const size_t offset = plan_.offsets[index];
      if (offset > top && offset - top >= PaddedBytes(request) && offset - top < best_gap) {
        if (fit == Fit::kLowest) {
          return top;
        }
        best = top;
        best_gap = offset - top;
      }
      top = std::max(top, offset + PaddedBytes(requests_[index]));
    }
    return best.value_or(top);
  }

  void Place(size_t index, size_t offset) {
    plan_.offsets[index] = offset;
    plan_.bytes = std::max(plan_.bytes, CheckedAdd(offset, PaddedBytes(requests_[index])));
  }

  std::span<const BufferRequest> requests_;
  Timeline timeline_;
  MemoryPlan plan_;
  std::vector<size_t> neighbours_;
};

}  // namespace

size_t PaddedBytes(const BufferRequest& request) {
  return RoundUp(request.bytes, kMemoryAlignment);
}

std::vector<size_t> ByFirstUse(std::span<const BufferRequest> requests) {
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return requests[index].first; });
  return order;
}

MemoryPlan PlanMemory(std::span<const BufferRequest> requests) {
  if (IsCrowded(requests)) {
    return PlanInTimeOrder(requests);
  }
  const auto is_larger = [&](size_t a, size_t b) { return requests[a].bytes > requests[b].bytes; };
  return Placer(requests).PlaceAll(Fit::kTightest, FixedFirst(requests, is_larger));
}

MemoryPlan PlanMemoryLike(std::span<const BufferRequest> requests, std::span<const size_t> guide) {
  const std::vector<size_t> order =
      FixedFirst(requests, [&](size_t a, size_t b) { return guide[a] < guide[b]; });
  return IsCrowded(requests) ? PlanByStacking(requests, order)
                             : Placer(requests).PlaceAll(Fit::kLowest, order);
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
  const auto end_of = [&](size_t index) { return plan.offsets[index] + requests[index].bytes; };
  const auto ends_later = [&](size_t a, size_t b) { return requests[a].last > requests[b].last; };
  std::priority_queue<size_t, std::vector<size_t>, decltype(ends_later)> live(ends_later);
  // The live buffers are apart so far, so a new one can meet none unless it meets the first to end above it.
  std::map<size_t, size_t> by_end;
  for (const size_t index : ByFirstUse(requests)) {
    if (end_of(index) > plan.bytes) {
      return std::pair(index, index);
    }
    if (requests[index].bytes == 0) {
      continue;
    }
    for (; !live.empty() && requests[live.top()].last < requests[index].first; live.pop()) {
      by_end.erase(end_of(live.top()));
    }
    const auto above = by_end.upper_bound(plan.offsets[index]);
    if (above != by_end.end() && plan.offsets[above->second] < end_of(index)) {
      return std::pair(above->second, index);
    }
    by_end.emplace_hint(above, end_of(index), index);
    live.push(index);
  }
  return std::nullopt;
}

}  // namespace plait

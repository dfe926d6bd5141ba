#include "plan/crowded_planner.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <queue>
#include <set>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace plait {
namespace {

/// At this many pairs for each buffer, placing it among its neighbours costs about as much as loading a node.
constexpr size_t kMostPairsPerBuffer = 256;

std::vector<int64_t> SortedBeginnings(std::span<const BufferRequest> requests) {
  std::vector<int64_t> beginnings(requests.size());
  std::ranges::transform(requests, beginnings.begin(), &BufferRequest::first);
  std::ranges::sort(beginnings);
  return beginnings;
}

size_t CountUpTo(const std::vector<int64_t>& sorted, int64_t moment) {
  return static_cast<size_t>(std::ranges::upper_bound(sorted, moment) - sorted.begin());
}

/// The free stretches of an arena that has no end.
class Gaps {
 public:
  size_t Take(size_t bytes) {
    const auto tightest = by_size_.lower_bound({bytes, 0});
    if (tightest == by_size_.end()) {
      return std::exchange(top_, CheckedAdd(top_, bytes));
    }
    const auto [size, offset] = *tightest;
    Erase(by_offset_.find(offset));
    Insert(offset + bytes, size - bytes);
    return offset;
  }

  /// `offset` is above all that is taken.
  void TakeAt(size_t offset, size_t bytes) {
    PLAIT_ASSERT(offset >= top_);
    Insert(top_, offset - top_);
    top_ = CheckedAdd(offset, bytes);
  }

  void Give(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto above = by_offset_.find(end); above != by_offset_.end()) {
      end += above->second;
      Erase(above);
    }
    if (auto below = by_offset_.lower_bound(offset); below != by_offset_.begin()) {
      --below;
      if (below->first + below->second == offset) {
        offset = below->first;
        Erase(below);
      }
    }
    if (end == top_) {
      top_ = offset;
    } else {
      Insert(offset, end - offset);
    }
  }

 private:
  void Insert(size_t offset, size_t bytes) {
    if (bytes > 0) {
      by_offset_.emplace(offset, bytes);
      by_size_.emplace(bytes, offset);
    }
  }

  void Erase(std::map<size_t, size_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t top_ = 0;
};

/// A height for each moment, in a segment tree. Ranges are not empty, and leave out their end.
class Skyline {
 public:
  explicit Skyline(size_t moments) : leaves_(std::bit_ceil(moments)), nodes_(2 * leaves_) {}

  size_t Highest(size_t begin, size_t end) const {
    size_t height = 0;
    Walk(
        begin, end, [&](size_t node) { height = std::max(height, nodes_[node].highest); },
        [&](size_t node) { height = std::max(height, nodes_[node].floor); });
    return height;
  }

  void Raise(size_t begin, size_t end, size_t height) {
    const auto reach = [&](size_t node) { nodes_[node].highest = std::max(nodes_[node].highest, height); };
    const auto cover = [&](size_t node) {
      nodes_[node].floor = std::max(nodes_[node].floor, height);
      reach(node);
    };
    Walk(begin, end, cover, reach);
  }

 private:
  struct Node {
    size_t floor = 0;    ///< Holds for all its moments.
    size_t highest = 0;  ///< Among them, but for the floors of the nodes above.
  };

  /// Visits the nodes that make up the range, and those on the ways from its ends to the root.
  template <class Inside, class Above>
  void Walk(size_t begin, size_t end, const Inside& inside, const Above& above) const {
    for (size_t left = begin + leaves_, right = end + leaves_; left < right; left /= 2, right /= 2) {
      if (left % 2 != 0) {
        inside(left++);
      }
      if (right % 2 != 0) {
        inside(--right);
      }
    }
    for (size_t left = begin + leaves_, right = end - 1 + leaves_; left > 0; left /= 2, right /= 2) {
      above(left);
      above(right);
    }
  }

  size_t leaves_;
  std::vector<Node> nodes_;
};

}  // namespace

bool IsCrowded(std::span<const BufferRequest> requests) {
  const size_t count = requests.size();
  if (count <= 2 * kMostPairsPerBuffer) {
    return false;
  }
  const std::vector<int64_t> beginnings = SortedBeginnings(requests);
  size_t pairs = count * (count - 1) / 2;
  for (const BufferRequest& request : requests) {
    pairs -= count - CountUpTo(beginnings, request.last);
  }
  return pairs > kMostPairsPerBuffer * count;
}

MemoryPlan PlanInTimeOrder(std::span<const BufferRequest> requests) {
  std::vector<size_t> order = ByFirstUse(requests);
  std::ranges::stable_sort(order, {},
                           [&](size_t index) { return requests[index].fixed_offset.value_or(SIZE_MAX); });
  MemoryPlan plan{std::vector<size_t>(requests.size())};
  Gaps gaps;
  const auto ends_later = [&](size_t a, size_t b) {
    return std::pair(requests[a].last, a) > std::pair(requests[b].last, b);
  };
  std::priority_queue<size_t, std::vector<size_t>, decltype(ends_later)> live(ends_later);
  for (const size_t index : order) {
    const BufferRequest& request = requests[index];
    const size_t bytes = PaddedBytes(request);
    if (bytes == 0) {
      continue;
    }
    if (request.fixed_offset) {
      gaps.TakeAt(*request.fixed_offset, bytes);
      plan.offsets[index] = *request.fixed_offset;
    } else {
      for (; !live.empty() && requests[live.top()].last < request.first; live.pop()) {
        gaps.Give(plan.offsets[live.top()], PaddedBytes(requests[live.top()]));
      }
      plan.offsets[index] = gaps.Take(bytes);
    }
    live.push(index);
    plan.bytes = std::max(plan.bytes, plan.offsets[index] + bytes);
  }
  return plan;
}

MemoryPlan PlanByStacking(std::span<const BufferRequest> requests, std::span<const size_t> order) {
  // Two lives meet if and only if they do at the beginning of one, so no other moments matter.
  const std::vector<int64_t> moments = SortedBeginnings(requests);
  Skyline skyline(moments.size());
  MemoryPlan plan{std::vector<size_t>(requests.size())};
  for (const size_t index : order) {
    const BufferRequest& request = requests[index];
    const size_t begin = CountUpTo(moments, request.first) - 1;
    const size_t end = CountUpTo(moments, request.last);
    plan.offsets[index] = request.fixed_offset ? *request.fixed_offset : skyline.Highest(begin, end);
    const size_t top = CheckedAdd(plan.offsets[index], PaddedBytes(request));
    skyline.Raise(begin, end, top);
    plan.bytes = std::max(plan.bytes, top);
  }
  return plan;
}

}  // namespace plait

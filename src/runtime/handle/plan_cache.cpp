#include "runtime/handle/plan_cache.hpp"

#include <algorithm>
#include <utility>

#include "plan/planner.hpp"

namespace plait {

namespace {

/// Of what most often differs between the rounds of a loop.
uint64_t KeyOf(const Frontier& entry) {
  uint64_t key = entry.instruction;
  const auto mix = [&](uint64_t value) { key = (key ^ value) * 0x100000001b3; };
  for (const Block& block : entry.blocks) {
    mix(block.bytes);
    std::ranges::for_each(block.contents, [&](std::byte part) { mix(static_cast<uint64_t>(part)); });
  }
  for (const LiveValue& value : entry.values) {
    mix(static_cast<uint64_t>(value.tensor.offset));
  }
  return key;
}

}  // namespace

CachedSegment& PlanCache::Get(const Frontier& entry) {
  const uint64_t key = KeyOf(entry);
  const auto found = std::ranges::find_if(segments_, [&](const CachedSegment& cached) {
    return cached.key == key && cached.segment->entry == entry;
  });
  if (found != segments_.end()) {
    segments_.splice(segments_.begin(), segments_, found);
    segments_.front().last_call = call_;
  } else {
    std::unique_ptr<Segment> segment = PlanSegment(program_, entry, guide_);
    const size_t bytes = segment->Bytes();
    segments_.push_front({std::move(segment), key, bytes, call_});
    Trim();
    CountBytes();
  }
  return segments_.front();
}

void PlanCache::Trim() {
  // A run that fills the cache by itself gives up its newer segments, so that a repeat finds the first ones.
  // The very newest stay, as a loop may come back to them.
  constexpr size_t kNewestKept = 16;
  const auto is_of_this_call = [&](const CachedSegment& cached) {
    return cached.last_call == call_ && !IsHeld(cached);
  };
  const bool was_full = is_full_;
  is_full_ =
      was_full || static_cast<size_t>(std::ranges::count_if(segments_, is_of_this_call)) > kMostSegments;
  if (is_full_) {
    segments_.erase(
        std::find_if(std::next(segments_.begin(), kNewestKept), segments_.end(), is_of_this_call));
  }
  if (was_full) {
    return;
  }
  size_t plans = 0;
  size_t segments = 0;
  uint64_t call = 0;
  segments_.remove_if([&](const CachedSegment& cached) {
    if (IsHeld(cached)) {
      return false;
    }
    plans += std::exchange(call, cached.last_call) != cached.last_call ? 1 : 0;
    return plans > kMostPlans || ++segments > kMostSegments;
  });
}

size_t PlanCache::PinnedHostBytes() const {
  size_t bytes = 0;
  for (const CachedSegment& cached : segments_) {
    bytes = std::max(bytes, cached.is_pinned ? cached.segment->arenas[kHostSpace].bytes : 0);
  }
  return bytes;
}

void PlanCache::SetGuide(const Segment& guide) {
  guide_ = &guide;
  segments_.remove_if([&](const CachedSegment& cached) {
    const auto fits = [](const ArenaSize& a, const ArenaSize& b) { return a.bytes <= b.bytes; };
    return !cached.is_pinned && !std::ranges::equal(cached.segment->arenas, guide.arenas, fits);
  });
  CountBytes();
}

void PlanCache::Clear(bool keep_newest, bool keep_guide) noexcept {
  guide_ = keep_guide ? guide_ : nullptr;
  segments_.remove_if([&](const CachedSegment& cached) {
    return !IsHeld(cached) && !(keep_newest && &cached == &segments_.front());
  });
  is_full_ = false;
  CountBytes();
}

const Segment* PlanCache::LargestWithin(size_t bytes) const {
  const Segment* best = nullptr;
  for (const CachedSegment& cached : segments_) {
    const size_t needed = cached.segment->arenas[kHostSpace].bytes;
    if (needed <= bytes && (best == nullptr || needed > best->arenas[kHostSpace].bytes)) {
      best = cached.segment.get();
    }
  }
  return best;
}

void PlanCache::Unpin() {
  guide_ = nullptr;
  for (CachedSegment& cached : segments_) {
    cached.is_pinned = false;
  }
}

std::vector<CachedSegment*> PlanCache::Latest() {
  std::vector<CachedSegment*> latest;
  for (CachedSegment& cached : segments_) {
    if (cached.last_call == call_) {
      latest.push_back(&cached);
    }
  }
  return latest;
}

size_t PlanCache::GuideBytes() const {
  const auto guide = std::ranges::find_if(
      segments_, [&](const CachedSegment& cached) { return cached.segment.get() == guide_; });
  return guide != segments_.end() ? guide->bytes : 0;
}

void PlanCache::CountBytes() {
  bytes_ = 0;
  for (const CachedSegment& cached : segments_) {
    bytes_ += cached.bytes;
  }
}

}  // namespace plait

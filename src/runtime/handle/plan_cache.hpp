#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "plan/segment.hpp"

namespace plait {

struct CachedSegment {
  std::unique_ptr<Segment> segment;
  uint64_t key = 0;  ///< A hash of its entry, which spares a search most comparisons.
  size_t bytes = 0;
  uint64_t last_call = 0;
  bool is_pinned = false;
  uint64_t arenas_version = 0;  ///< Of the working memory that its addresses point into.

  /// Names this segment with one set of addresses; see IContext::Run().
  struct Binding {
    uint64_t number = 0;
    std::vector<const void*> addresses;  ///< Of the caller's tensors on devices.
  };
  /// State alternates between two, and a caching allocator among a few.
  static constexpr size_t kMostBindings = 8;
  std::vector<Binding> bindings;  ///< The latest first.
};

/// A handle's segments, the most recently used first.
class PlanCache {
 public:
  /// It keeps the whole plans of this many different calls, as far as kMostSegments allows.
  static constexpr size_t kMostPlans = 8;
  static constexpr size_t kMostSegments = 512;

  explicit PlanCache(const Program& program) : program_(program) {}

  /// Starts the plan of a new call.
  void BeginCall() {
    ++call_;
    is_full_ = false;
  }
  /// Plans the segment unless it is cached, in which case nothing is allocated.
  CachedSegment& Get(const Frontier& entry);

  /// Later plans try to fit the arenas of `guide`. Those in the cache that do not are dropped.
  void SetGuide(const Segment& guide);
  /// The segment that best fills a host arena of this size, if any fits.
  const Segment* LargestWithin(size_t bytes) const;
  /// Lets go of the guide and of the pinned segments.
  void Unpin();
  /// Drops the segments that are not pinned, but for the newest and the guide if asked.
  void Clear(bool keep_newest, bool keep_guide) noexcept;

  /// The segments of the latest call, the last first.
  std::vector<CachedSegment*> Latest();
  size_t Bytes() const { return bytes_; }
  size_t GuideBytes() const;
  /// The largest host arena that a pinned segment needs.
  size_t PinnedHostBytes() const;

 private:
  bool IsHeld(const CachedSegment& cached) const {
    return cached.is_pinned || cached.segment.get() == guide_;
  }
  void Trim();
  void CountBytes();

  const Program& program_;
  std::list<CachedSegment> segments_;
  const Segment* guide_ = nullptr;
  size_t bytes_ = 0;
  uint64_t call_ = 0;
  bool is_full_ = false;  ///< This call has filled the cache by itself.
};

}  // namespace plait

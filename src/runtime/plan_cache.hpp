#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "plan/segment.hpp"

namespace plait {

struct CachedSegment {
  std::unique_ptr<Segment> segment;
  size_t bytes = 0;
  uint64_t last_call = 0;
  bool is_pinned = false;
  uint64_t arenas_version = 0;  ///< Of the working memory that its addresses point into.
  uint64_t binding = 0;         ///< Names this segment with these addresses; see IContext::Run().
};

/// A handle's segments, the most recently used first.
class PlanCache {
 public:
  /// A run with more segments than this keeps them all, up to kMostSegments, so that a repeat need not plan.
  static constexpr size_t kUsualSegments = 16;
  static constexpr size_t kMostSegments = 256;

  explicit PlanCache(const Program& program) : program_(program) {}

  /// Starts the plan of a new call.
  void BeginCall() { ++call_; }
  /// Plans the segment unless it is cached, in which case nothing is allocated.
  CachedSegment& Get(const Frontier& entry);

  /// Later plans try to fit the arenas of `guide`. Those in the cache that do not are dropped.
  void SetGuide(const Segment& guide);
  /// The segment that best fills a host arena of this size, if any fits.
  const Segment* LargestWithin(size_t bytes) const;
  /// Lets go of the guide and of the pinned segments.
  void Unpin();

  /// The segments of the latest call, the last first.
  std::vector<CachedSegment*> Latest();
  size_t Bytes() const;

 private:
  void Trim();

  const Program& program_;
  std::list<CachedSegment> segments_;
  const Segment* guide_ = nullptr;
  uint64_t call_ = 0;
};

}  // namespace plait

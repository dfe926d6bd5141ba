/// The order in which TopK and NonMaxSuppression choose.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace plait::cpu {

/// Candidates sort best first: by falling key, and then by position.
struct Candidate {
  int64_t key;
  int64_t position;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

/// An integer that is ordered as `x` is, with NaN highest and both zeros alike.
template <class T>
int64_t KeyOf(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    // In integers, since a branch on the sign would be mispredicted. Denormals count as zero.
    constexpr auto kSmallest = std::bit_cast<int32_t>(std::numeric_limits<float>::min());
    constexpr int32_t kHighest = std::numeric_limits<int32_t>::max();
    const int32_t sign = std::bit_cast<int32_t>(x) >> 31;
    const int32_t magnitude = std::bit_cast<int32_t>(x) & kHighest;
    return std::isnan(x) ? kHighest : magnitude < kSmallest ? 0 : (magnitude ^ sign) - sign;
  } else {
    return x;
  }
}

}  // namespace plait::cpu

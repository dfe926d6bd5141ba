/// The parts of the indexing operators' definitions on which all backends must agree to the bit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plait {

[[noreturn]] void FailIndex(int64_t index, size_t axis, int64_t size);

/// An index along an axis of this size, counted from the front. Throws if it is out of range.
inline int64_t CheckIndex(int64_t index, size_t axis, int64_t size) {
  if (index < -size || index >= size) {
    FailIndex(index, axis, size);
  }
  return index < 0 ? index + size : index;
}

/// Element `position` of Random: the top 24 bits of that output of SplitMix64. The seed is mixed first, so
/// that no simple relation between two seeds makes their streams overlap.
constexpr float RandomAt(int64_t seed, int64_t position) {
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  constexpr uint64_t kGoldenStep = 0x9e3779b97f4a7c15;
  const uint64_t state = mix(static_cast<uint64_t>(seed)) + static_cast<uint64_t>(position + 1) * kGoldenStep;
  return static_cast<float>(static_cast<int32_t>(mix(state) >> 40)) * 0x1p-24F;
}

/// A box of NonMaxSuppression. It computes in f32, which decides an overlap that is close to the threshold.
struct Box {
  float top;
  float left;
  float bottom;
  float right;

  static Box Between(float y1, float x1, float y2, float x2) {
    return {std::min(y1, y2), std::min(x1, x2), std::max(y1, y2), std::max(x1, x2)};
  }

  float Area() const { return (bottom - top) * (right - left); }

  /// Whether the intersection over the union exceeds `threshold`.
  bool Overlaps(const Box& other, float threshold) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    const float shared = height * width;
    return height > 0 && width > 0 && shared / (Area() + other.Area() - shared) > threshold;
  }
};

}  // namespace plait

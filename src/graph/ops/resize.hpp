/// Which input positions each output position of a Resize reads.
#pragma once

#include <array>
#include <cstdint>

#include <plait/attributes.hpp>
#include <plait/execution.hpp>

namespace plait {

/// The result is (1 - weight) * input[low] + weight * input[high]. Nearest mode has low == high and weight 0.
struct ResizeTap {
  int64_t low = 0;
  int64_t high = 0;
  double weight = 0;
};

class ResizeMap {
 public:
  /// For tensors that the shape function has accepted. It does not allocate.
  ResizeMap(const Attributes& attributes, const WorkingMemDescriptor& tensors);

  ResizeTap Tap(size_t axis, int64_t output_position) const;
  /// Whether each output position along this axis reads the same input position.
  bool IsIdentity(size_t axis) const;

 private:
  // In the order of the attributes' choices.
  enum class Coordinates { kHalfPixel, kHalfPixelSymmetric, kPytorchHalfPixel, kAlignCorners, kAsymmetric };
  enum class Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil };

  /// A scale that follows from sizes is kept as a fraction, so that positions exactly between two inputs stay
  /// exact. One that is given is applied in f32, as in training: position 1 at the scale 1.0f / 3 must
  /// read 3.
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    double numerator = 1;
    double denominator = 1;
    bool is_given = false;
  };

  template <class Real>
  Real Source(const Axis& axis, Real position) const;
  double Round(double source) const;

  std::array<Axis, kMaxRank> axes_;
  bool linear_;
  Coordinates coordinates_;
  Rounding rounding_;
};

}  // namespace plait

/// Which pixels of an image each output pixel of a GridSample or a RoiPool reads. Nothing here allocates.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <plait/attributes.hpp>
#include <plait/execution.hpp>

#include "graph/ops/window.hpp"

namespace plait {

/// One term of a weighted sum of pixels. The offset is in elements.
struct Tap {
  int64_t offset;
  double weight;
};

/// Keys' cubic convolution kernel, with `slope` at a distance of 1.
double CubicWeight(double distance, double slope);

class GridMap {
 public:
  static constexpr size_t kMaxAxisTaps = 4;
  using Point = std::array<double, kMaxSpatialRank>;
  using Taps = std::array<Tap, kMaxAxisTaps * kMaxAxisTaps * kMaxAxisTaps>;

  GridMap(const Attributes& attributes, const WorkingMemDescriptor& tensors);

  /// The taps of a point of the grid, within one image. Those of weight 0 are left out.
  std::span<const Tap> Locate(const Point& point, Taps& storage) const;

 private:
  // In the order of the attributes' choices.
  enum class Mode { kLinear, kNearest, kCubic };
  enum class Padding { kZeros, kBorder, kReflection };
  enum class Coordinates { kHalfPixel, kAlignCorners, kPixels };

  template <class Real>
  Real InPixels(Real coordinate, int64_t size) const;
  /// The position that stands for one outside the axis; negative if none does.
  int64_t Fold(int64_t position, int64_t size) const;
  size_t LocateAlong(size_t axis, double coordinate, std::span<Tap, kMaxAxisTaps> taps) const;

  Shape shape_;
  Strides strides_;
  bool is_double_;
  Mode mode_;
  Padding padding_;
  Coordinates coordinates_;
};

/// One box of a RoiPool.
class Region {
 public:
  enum class Mode { kAverage, kMax, kMaxPixel };  // In the order of the attribute's choices.

  struct Settings {
    explicit Settings(const Attributes& attributes);

    Mode mode;
    double scale;
    int64_t samples;
    bool half_pixel;
  };

  /// Throws unless every box is finite, and lies in an image of the batch.
  static void CheckAll(const Settings& settings, const WorkingMemDescriptor& tensors);

  Region(const Settings& settings, const WorkingMemDescriptor& tensors, int64_t box);

  /// Calls `visit(tap)` for each term of one output pixel, which is their sum or their maximum, or 0 if there
  /// are none. The offsets are within the whole batch.
  template <class Visit>
  void ForEachTap(int64_t row, int64_t column, const Visit& visit) const {
    const Bin rows = BinOf(axes_[0], row);
    const Bin columns = BinOf(axes_[1], column);
    bool is_whole = rows.is_whole && columns.is_whole;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const Sample down = SampleOf(axes_[0], rows, i);
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        const Sample across = SampleOf(axes_[1], columns, j);
        is_whole = is_whole && down.count * across.count > 0;
        for (size_t a = 0; a < down.count; ++a) {
          for (size_t b = 0; b < across.count; ++b) {
            visit(Tap{image_ + down.taps[a].offset + across.taps[b].offset,
                      down.taps[a].weight * across.taps[b].weight});
          }
        }
      }
    }
    // A sample outside the image is a zero, which can be the maximum.
    if (mode_ == Mode::kMax && !is_whole) {
      visit(Tap{image_, 0});
    }
  }

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
    double start;
    double bin;
    double samples;  ///< In each bin.
  };

  /// The samples of a bin that may lie in the image.
  struct Bin {
    double start;
    int64_t begin;
    int64_t end;
    bool is_whole;
  };

  struct Sample {
    std::array<Tap, 2> taps;
    size_t count;
  };

  /// Where rounding decides a count or an edge, it is that of the boxes' type.
  double Narrow(double value) const { return is_double_ ? value : static_cast<float>(value); }
  Bin BinOf(const Axis& axis, int64_t position) const;
  Sample SampleOf(const Axis& axis, const Bin& bin, int64_t index) const;

  Mode mode_;
  bool is_double_;
  int64_t image_;
  std::array<Axis, 2> axes_{};
};

}  // namespace plait

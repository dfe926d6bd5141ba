/// Operators that read an image between its pixels.
#include "graph/ops/sampling.hpp"

#include <optional>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "core/fail.hpp"
#include "graph/ops/resize.hpp"

namespace plait::ref {
namespace {

/// Blends along the axes from `axis` on.
double Interpolate(const PlannedTensor& x, const ResizeMap& map, const Shape& index, size_t axis,
                   int64_t offset) {
  if (axis == x.shape.Rank()) {
    return Load(x, offset);
  }
  double sum = -0.0;
  map.ForEachTap(axis, index[axis], [&](int64_t position, double weight) {
    sum += weight * Interpolate(x, map, index, axis + 1, offset + position * x.strides[axis]);
  });
  return sum;
}

void Resize(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  if (x.shape.Elements() == 0) {
    Fail(ErrorCode::kInvalidArgument, "the empty input {} cannot be resized to {}", ToString(x.shape),
         ToString(y.shape));
  }
  const ResizeMap map = ResizeMap(call.attributes, call).Cropped(call);
  const double fill = call.attributes.Float("fill");
  const bool is_nearest = call.attributes.String("mode") == "nearest";
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    int64_t nearest = 0;
    for (size_t axis = 0; axis < index.Rank(); ++axis) {
      if (map.IsOutside(axis, index[axis])) {
        return Store(y, position, fill);
      }
      nearest += is_nearest ? map.Tap(axis, index[axis]).low * x.strides[axis] : 0;
    }
    if (is_nearest) {
      CopyElement(x, nearest, y, position);
    } else {
      Store(y, position, Interpolate(x, map, index, 0, 0));
    }
  });
}

void GridSample(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& grid = call.Input(1);
  const PlannedTensor& y = call.Output();
  const GridMap map(call.attributes, call);
  const int64_t channels = y.shape.Back();
  GridMap::Taps storage;
  ForEachIndex(SubAxes(y, 0, y.shape.Rank() - 1).shape, [&](const Shape& index, int64_t pixel) {
    GridMap::Point point{};
    for (int64_t i = 0; i < grid.shape.Back(); ++i) {
      point[i] = Load(grid, OffsetOf(grid.strides, index) + i * grid.strides.Back());
    }
    const std::span<const Tap> taps = map.Locate(point, storage);
    for (int64_t channel = 0; channel < channels; ++channel) {
      double sum = 0;
      for (const Tap& tap : taps) {
        sum += tap.weight * Load(x, index[0] * x.strides[0] + tap.offset + channel * x.strides.Back());
      }
      Store(y, pixel * channels + channel, sum);
    }
  });
}

void RoiPool(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const Region::Settings settings(call.attributes);
  Region::CheckAll(settings, call);
  ForEachResult(call, [&](const Shape& index, int64_t position) {
    std::optional<double> result;
    Region(settings, call, index[0]).ForEachTap(index[1], index[2], [&](const Tap& tap) {
      const double term = tap.weight * Load(x, tap.offset + index[3] * x.strides[3]);
      result = settings.mode == Region::Mode::kAverage ? result.value_or(0) + term
                                                       : kMaximum(result.value_or(term), term);
    });
    Store(y, position, result.value_or(0));
  });
}

constexpr KernelDef kKernels[] = {{"Resize", Resize}, {"GridSample", GridSample}, {"RoiPool", RoiPool}};

}  // namespace

std::span<const KernelDef> SamplingKernels() {
  return kKernels;
}

}  // namespace plait::ref

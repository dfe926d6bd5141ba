/// GridSample and RoiPool: the taps of each output pixel are found once, for all its channels.
#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/blend.hpp"
#include "backends/cpu/workload.hpp"

namespace plait::cpu {
namespace {

/// Finding the taps of a pixel takes about as long as an elementwise kernel takes for this many elements.
constexpr int64_t kLocatingCost = 64;

class GridSample final : public Workload {
 public:
  explicit GridSample(const Offer& offer)
      : Workload(offer.kernels, "grid_sample"), attributes_(offer.node.attributes) {}

  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return input == 0 && HasContiguousRows(tensor);
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const PlannedTensor& x = tensors.Input(0);
    const PlannedTensor& y = tensors.Output();
    const GridMap map(attributes_, tensors);
    const int64_t axes = tensors.Input(1).shape.Back();
    const int64_t channels = y.shape.Back();
    const int64_t pixels = SizeOfAxes(y.shape, 1, y.shape.Rank() - 1);
    const auto share = [&](int64_t begin, int64_t end, size_t /*worker*/) {
      GridMap::Taps storage;
      GridMap::Point point{};
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        std::copy_n(tensors.Input(1).As<const float>() + pixel * axes, axes, point.begin());
        Blend(x.As<const float>() + pixel / pixels * x.strides[0], map.Locate(point, storage), channels,
              false, y.As<float>() + pixel * channels);
      }
    };
    ForEachShare(context, y.shape[0] * pixels, kLocatingCost + (channels << axes), share);
  }

 private:
  Attributes attributes_;
};

class RoiPool final : public Workload {
 public:
  explicit RoiPool(const Offer& offer)
      : Workload(offer.kernels, "roi_pool"), settings_(offer.node.attributes) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    Region::CheckAll(settings_, tensors);
    const auto* x = tensors.Input(0).As<const float>();
    const Shape& shape = tensors.Output().shape;
    const auto pool = settings_.mode == Region::Mode::kAverage ? Sum : Maximum;
    const int64_t taps = std::max(kUsualTaps, 4 * settings_.samples * settings_.samples);
    const int64_t bins = shape[1] * shape[2];
    // A bin may have millions of taps, so its channels are cut into pieces, between which a run can end.
    const int64_t pieces = DivideUp(shape[3], kPieceChannels);
    const auto pool_pieces = [&](int64_t item, int64_t end, size_t /*worker*/) {
      while (item < end) {
        const int64_t box = item / pieces / bins;
        const Region region(settings_, tensors, box);
        for (; item < std::min(end, (box + 1) * bins * pieces); ++item) {
          const int64_t bin = item / pieces;
          const int64_t first = item % pieces * kPieceChannels;
          const std::span y(tensors.Output().As<float>() + bin * shape[3] + first,
                            std::min(kPieceChannels, shape[3] - first));
          pool(x + first, region, bin % bins / shape[2], bin % shape[2], y);
        }
      }
    };
    const int64_t cost = kLocatingCost + taps * std::min(kPieceChannels, shape[3]);
    ForEachShare(context, shape[0] * bins * pieces, cost, pool_pieces);
  }

 private:
  /// Two samples each way, of four pixels each.
  static constexpr int64_t kUsualTaps = 16;
  static constexpr int64_t kPieceChannels = 1024;

  static void Sum(const float* x, const Region& region, int64_t row, int64_t column, std::span<float> y) {
    std::array<Tap, 4 * kUsualTaps> taps;
    size_t count = 0;
    bool has_begun = false;
    region.ForEachTap(row, column, [&](const Tap& tap) {
      if (count == taps.size()) {
        Blend(x, taps, std::ssize(y), has_begun, y.data());
        has_begun = true;
        count = 0;
      }
      taps[count++] = tap;
    });
    Blend(x, std::span(taps).first(count), std::ssize(y), has_begun, y.data());
  }

  static void Maximum(const float* x, const Region& region, int64_t row, int64_t column, std::span<float> y) {
    std::ranges::fill(y, 0.0F);
    bool has_begun = false;
    region.ForEachTap(row, column, [&](const Tap& tap) {
      std::transform(y.begin(), y.end(), x + tap.offset, y.begin(), [&](float largest, float value) {
        const float term = static_cast<float>(tap.weight) * value;
        return has_begun && !std::isnan(term) ? std::max(largest, term) : term;
      });
      has_begun = true;
    });
  }

  Region::Settings settings_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateSampling(const Offer& offer) {
  const NodeInfo& node = offer.node;
  if (node.op == "GridSample" && node.inputs[1].type->element == DataType::kFloat32) {
    return std::make_unique<GridSample>(offer);
  }
  return node.op == "RoiPool" ? std::make_unique<RoiPool>(offer) : nullptr;
}

}  // namespace plait::cpu

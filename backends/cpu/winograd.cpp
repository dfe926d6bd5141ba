#include "backends/cpu/winograd.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "backends/cpu/window.hpp"

namespace plait::cpu {
namespace {

constexpr int64_t kLeastChannels = 12;
constexpr int64_t kLeastColumns = 8;
/// The tiles of a block share the work on the weights, but their inputs should stay in a cache.
constexpr int64_t kMostTiles = 54;
/// Each task transforms its inputs anew, so the columns are shared out only where blocks are this few for a
/// worker.
constexpr int64_t kFewBlocks = 4;

// For a vector at one point, in the time of a multiply-add.
constexpr double kWeightsCost = 4;
constexpr double kInputsCost = 9;
constexpr double kResultsCost = 9;
constexpr double kLargestShare = 0.85;

int64_t PointsAlong(const SlidingAxis& axis) {
  return axis.kernel > 1 ? kWinogradInputs : 1;
}

int64_t PointsOf(const WinogradBlock& block) {
  return PointsAlong(block.height) * PointsAlong(block.width);
}

bool IsTrivial(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.input == 1 && axis.output == 1 && axis.pad_begin == 0;
}

/// The height and the width. A column of pixels lies in memory as a line does.
std::pair<WindowAxis, WindowAxis> AxesOf(const Window& window) {
  return IsTrivial(window[2]) ? std::pair(window[2], window[1]) : std::pair(window[1], window[2]);
}

/// An odd number of cache lines, so that the points fall into different sets of the cache.
int64_t StrideFor(int64_t elements) {
  return (DivideUp(elements, kLineElements) | 1) * kLineElements;
}

/// Whether a filter has a window's worth of weights, all of one sign. It counts or averages, and what follows
/// may rely on a sum's sign, or on its being exactly zero. Trained filters show both signs within a few
/// weights.
bool AddsUp(const float* weights, const Shape& shape) {
  const int64_t size = SizeOfAxes(shape, 1, shape.Rank());
  const int64_t taps = SizeOfAxes(shape, 1, shape.Rank() - 1);
  const auto rises = [](float weight) { return weight > 0; };
  const auto falls = [](float weight) { return weight < 0; };
  for (int64_t index = 0; index < shape[0]; ++index) {
    const std::span filter(weights + index * size, size);
    if (std::ranges::any_of(filter, rises) != std::ranges::any_of(filter, falls) &&
        std::ranges::count_if(filter, rises) + std::ranges::count_if(filter, falls) >= taps) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool Winograd::MaySuit(const Offer& offer) {
  constexpr size_t kWidthAxis = 2;
  const NodeInfo& node = offer.node;
  const Shape weights = node.inputs[1].type->StaticShape().value();
  const std::optional<Dims>& x = node.inputs[0].type->dims;
  return offer.allows_winograd && offer.kernels.winograd != nullptr && node.attributes.Int("groups") == 1 &&
         !AddsUp(static_cast<const float*>(node.inputs[1].constant), weights) &&
         (weights.Rank() == 3 ||
          (weights.Rank() == 4 && (weights[kWidthAxis] > 1 || (x && (*x)[kWidthAxis] == 1))));
}

bool Winograd::Suits(const Window& window, int64_t channels, int64_t columns) {
  const auto [height, width] = AxesOf(window);
  const auto is_plain = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  return is_plain(height) && is_plain(width) && (width.kernel == 3 || width.kernel == 5) &&
         (height.kernel == 1 || height.kernel == width.kernel) && channels >= kLeastChannels &&
         columns >= kLeastColumns;
}

Winograd::Winograd(const Kernels& kernels, const Window& window, int64_t images, int64_t channels,
                   int64_t columns, size_t workers)
    : kernels_(&kernels),
      block_{.height = SlidingAxisOf(AxesOf(window).first),
             .width = SlidingAxisOf(AxesOf(window).second),
             .channels = channels},
      images_(images),
      columns_(columns) {
  block_.tile_height = PointsAlong(block_.height) - block_.height.kernel + 1;
  block_.tile_width = PointsAlong(block_.width) - block_.width.kernel + 1;
  tiles_ = images * TilesDown() * TilesAcross();
  const int64_t group = kWinogradVectors * kernels.vector_width;
  const int64_t most_tiles = std::min(tiles_, kMostTiles);
  block_.tiles = DivideUp(tiles_, DivideUp(tiles_, most_tiles));
  block_.slice = RoundUp(DivideUp(channels, DivideUp(channels, kMaxWinogradSlice)), kernels.vector_width);
  block_.input_stride = StrideFor(most_tiles * block_.slice);
  block_.sum_stride = StrideFor(most_tiles * group);
  block_.weight_stride = StrideFor(block_.slice * group);
  scratch_per_worker_ =
      PointsOf(block_) * (DivideUp(channels, block_.slice) * block_.input_stride + block_.sum_stride) +
      kWinogradInputs * block_.weight_stride;

  const int64_t blocks = DivideUp(tiles_, block_.tiles);
  const auto threads = static_cast<int64_t>(workers);
  const int64_t parts = blocks < kFewBlocks * threads ? threads / std::gcd(blocks, threads) : 1;
  part_columns_ = RoundUp(DivideUp(columns, parts), kernels.panel_width);
  parts_ = DivideUp(columns, part_columns_);
}

bool Winograd::Gains() const {
  const auto count = [](int64_t size, int64_t piece) { return static_cast<double>(DivideUp(size, piece)); };
  const auto tiles = static_cast<double>(tiles_);
  const double vectors = count(columns_, kernels_->vector_width);
  const double weights = static_cast<double>(block_.channels) * vectors;
  const double cost =
      weights * (tiles + count(tiles_, block_.tiles) * kWeightsCost) +
      tiles * (count(block_.channels, kernels_->vector_width) * kInputsCost + vectors * kResultsCost);
  const auto pixels = static_cast<double>(images_ * block_.height.output * block_.width.output);
  const auto taps = static_cast<double>(block_.height.kernel * block_.width.kernel);
  return cost * static_cast<double>(PointsOf(block_)) <= kLargestShare * pixels * taps * weights;
}

void Winograd::Convolve(int64_t task, const Gemm& direct, const Patches& patches,
                        const GemmOperands& operands, void* scratch, size_t worker) const {
  WinogradBlock block = block_;
  block.input = patches.input;
  block.first_tile = task / parts_ * block_.tiles;
  block.tiles = std::min(block_.tiles, tiles_ - block.first_tile);
  block.sums = static_cast<float*>(scratch) + worker * scratch_per_worker_;
  block.inputs = block.sums + PointsOf(block) * block.sum_stride;
  block.weights = block.inputs + PointsOf(block) * DivideUp(block.channels, block.slice) * block.input_stride;
  const int64_t column = task % parts_ * part_columns_;
  const int64_t columns = std::min(part_columns_, columns_ - column);
  const int64_t height = block.height.output;
  const int64_t width = block.width.output;

  if (kernels_->winograd->transform(block)) {
    const int64_t depth = block.height.kernel * block.width.kernel * block.channels;
    return kernels_->winograd->convolve(
        block, {.panels = operands.packed + column * depth,
                .panel_depth = depth,
                .c = {operands.c + column, images_ * height * width, columns, operands.c_stride},
                .epilogue = MoveEpilogue(operands.epilogue, 0, column)});
  }
  const int64_t across = TilesAcross();
  const int64_t down = TilesDown();
  for (int64_t tile = block.first_tile, end = tile + block.tiles; tile < end;) {
    const int64_t neighbours = std::min(end - tile, across - tile % across);
    const int64_t top = tile / across % down * block.tile_height;
    const int64_t left = tile % across * block.tile_width;
    const int64_t pixels = std::min(neighbours * block.tile_width, width - left);
    for (int64_t line = top; line < std::min(top + block.tile_height, height); ++line) {
      const int64_t row = (tile / across / down * height + line) * width + left;
      direct.Convolve({row, pixels, column, columns}, patches, operands, nullptr);
    }
    tile += neighbours;
  }
}

}  // namespace plait::cpu

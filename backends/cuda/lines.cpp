#include "backends/cuda/lines.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "backends/cuda/loops.hpp"
#include "core/arithmetic.hpp"

namespace plait::cuda {
namespace {

using kernel::kThreads;
using kernel::kWarpSize;

/// Four blocks for each multiprocessor of an H100. It is fixed, so that sums are alike on every device.
constexpr int64_t kEnoughTasks = 528;
/// A second launch costs about as much as walking this many elements with each thread.
constexpr int64_t kLongestShare = 32;
/// The smallest team that a long line gets.
constexpr int64_t kSmallestTeam = kThreads / kWarpSize;

int64_t PowerOfTwoFrom(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

/// How many lines lie closer to each other in the input than their own elements do.
int64_t SideBySide(const kernel::Lines& lines) {
  const kernel::Index inner = lines.starts.rank - 1;
  const int64_t stride = std::abs(lines.starts.strides[1][inner]);
  return stride != 0 && stride < std::abs(lines.x_step) ? lines.starts.sizes[inner] : 1;
}

}  // namespace

template <int kTensors>
kernel::Loops<kTensors> LoopsInMemoryOrder(Shape shape, std::array<Strides, size_t{kTensors}> strides) {
  // An axis that is broadcast moves through no memory, so it goes outermost.
  const auto reach = [&](size_t axis) { return static_cast<uint64_t>(std::abs(strides.back()[axis])) - 1; };
  for (size_t sorted = 1; sorted < shape.Rank(); ++sorted) {
    for (size_t axis = sorted; axis > 0 && reach(axis - 1) < reach(axis); --axis) {
      std::swap(shape[axis - 1], shape[axis]);
      for (Strides& of_tensor : strides) {
        std::swap(of_tensor[axis - 1], of_tensor[axis]);
      }
    }
  }
  return LoopsOver<kTensors>(shape, strides);
}

template kernel::Loops<1> LoopsInMemoryOrder<1>(Shape, std::array<Strides, 1>);
template kernel::Loops<2> LoopsInMemoryOrder<2>(Shape, std::array<Strides, 2>);

kernel::Lines LinesFrom(const kernel::Loops<2>& starts, int64_t length, int64_t x_step, int64_t share) {
  kernel::Lines lines{
      .count = 1, .length = length, .x_step = x_step, .starts = starts, .parts = 1, .part_length = length};
  std::for_each_n(starts.sizes, starts.rank, [&](int64_t size) { lines.count *= size; });
  const int64_t side_by_side = PowerOfTwoFrom(std::min<int64_t>(SideBySide(lines), kWarpSize));
  // Up to a warp, more members cost no barrier and read longer runs.
  const int64_t least = side_by_side > 1 ? 1 : std::min<int64_t>(DivideUp<int64_t>(length, 4), kWarpSize);
  SetTeamSize(lines, PowerOfTwoFrom(std::min(std::max(DivideUp<int64_t>(length, share), least),
                                             kThreads / side_by_side)));
  return lines;
}

kernel::Lines LinesAlong(size_t axis, const PlannedTensor& x, const PlannedTensor& y, int64_t share) {
  Shape starts = x.shape;
  starts[axis] = 1;
  kernel::Lines lines =
      LinesFrom(LoopsInMemoryOrder<2>(starts, {y.strides, x.strides}), x.shape[axis], x.strides[axis], share);
  lines.y_step = y.strides[axis];
  return lines;
}

void SetTeamSize(kernel::Lines& lines, int64_t size) {
  const int64_t teams = kThreads / size;
  lines.team_bits = std::countr_zero(static_cast<uint64_t>(size));
  lines.gap_bits = SideBySide(lines) > 1 ? std::countr_zero(static_cast<uint64_t>(teams)) : 0;
  lines.tasks = DivideUp<int64_t>(lines.count, teams);
}

void Split(kernel::Lines& lines) {
  const int64_t team = int64_t{1} << lines.team_bits;
  if (lines.length > kLongestShare * team && 2 * lines.tasks <= kEnoughTasks) {
    const int64_t round = kernel::kInFlight * team;
    lines.part_length = RoundUp<int64_t>(DivideUp<int64_t>(lines.length, kEnoughTasks / lines.tasks), round);
    lines.parts = DivideUp<int64_t>(lines.length, lines.part_length);
    lines.tasks *= lines.parts;
  }
}

size_t PartialBytes(int64_t count, int64_t length) {
  if (length <= kLongestShare * kSmallestTeam) {
    return 0;
  }
  const int64_t parts = std::min(DivideUp<int64_t>(length, kernel::kInFlight * kSmallestTeam), kEnoughTasks);
  constexpr int64_t kMost = kEnoughTasks * kThreads / kSmallestTeam;
  return sizeof(double) * std::min(std::min(count, kMost) * parts, kMost);
}

}  // namespace plait::cuda

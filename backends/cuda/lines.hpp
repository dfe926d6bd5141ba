/// Sharing the lines of a tensor out among teams of threads.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cuda/kernels/lines.hpp"
#include "backends/cuda/workload.hpp"

namespace plait::cuda {

/// Like LoopsOver(), with the axes sorted by their strides in the last tensor, the smallest innermost.
template <int kTensors>
kernel::Loops<kTensors> LoopsInMemoryOrder(Shape shape, std::array<Strides, size_t{kTensors}> strides);

/// One line for each position in `starts`, whole, with as many members to a team as leave each about `share`
/// elements. Neighbouring threads read neighbouring elements, whichever way the lines run.
kernel::Lines LinesFrom(const kernel::Loops<2>& starts, int64_t length, int64_t x_step, int64_t share);
kernel::Lines LinesAlong(size_t axis, const PlannedTensor& x, const PlannedTensor& y, int64_t share);
void SetTeamSize(kernel::Lines& lines, int64_t size);

/// Cuts long lines into parts if they are too few to fill the device.
void Split(kernel::Lines& lines);
/// Room for 8 bytes for each part that Split() may make. It never falls as its arguments grow.
size_t PartialBytes(int64_t count, int64_t length);

/// A block for each task, in as many grids as that takes. `first_task` lies in `params`.
template <class Params>
void LaunchTasks(const KernelOf<Params>& kernel, int64_t tasks, Params& params, kernel::Index& first_task,
                 Stream& stream) {
  constexpr int64_t kLargestGrid = INT32_MAX;
  for (first_task = 0; first_task < tasks; first_task += kLargestGrid) {
    stream.Launch(kernel, std::min<int64_t>(tasks - first_task, kLargestGrid), params);
  }
}

template <class Params>
void LaunchTeams(const KernelOf<Params>& kernel, Params params, Stream& stream) {
  LaunchTasks(kernel, params.lines.tasks, params, params.lines.first_task, stream);
}

}  // namespace plait::cuda

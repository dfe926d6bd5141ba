#include "backends/cpu/integer/taps.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/window.hpp"

namespace plait::cpu {
namespace {

/// TapsWithin() the input, without its divisions where the window has no gaps.
Taps TapsInside(const SlidingAxis& axis, int64_t position) {
  if (axis.dilation != 1) {
    return TapsWithin(axis, position, 0, axis.input);
  }
  const int64_t origin = position * axis.stride - axis.pad;
  const int64_t first = std::max<int64_t>(-origin, 0);
  return {first, std::max<int64_t>(std::min(axis.kernel, axis.input - origin) - first, 0), origin + first};
}

/// Copies what lies inside the input. The rows hold the padding already.
class Gatherer {
 public:
  Gatherer(const PlannedTensor& x, const SlidingAxes& axes, const WindowRows& rows)
      : height_(axes[1]),
        width_(axes[2]),
        row_bytes_(rows.stride),
        tap_bytes_(rows.channels * ElementBytes(x.type)),
        pixel_bytes_(x.shape.Back() * ElementBytes(x.type)),
        first_whole_(DivideUp(width_.pad, width_.stride)),
        end_whole_(
            DivideUp(std::max<int64_t>(width_.input + width_.pad - (width_.kernel - 1) * width_.dilation, 0),
                     width_.stride)) {}

  /// For some columns of one output row, from one plane of the input.
  void Copy(const std::byte* plane, int64_t row, int64_t begin, int64_t end, std::byte* to) const {
    const Taps lines = TapsInside(height_, row);
    for (int64_t column = begin; lines.count > 0 && column < end;) {
      // The windows that no end of the line cuts are all alike.
      const int64_t alike =
          column >= first_whole_ ? std::max<int64_t>(std::min(end, end_whole_) - column, 1) : 1;
      if (const Taps taps = TapsInside(width_, column); taps.count > 0) {
        CopyAlike(
            plane + (lines.position * width_.input + taps.position) * pixel_bytes_, alike, lines.count,
            taps.count,
            to + (column - begin) * row_bytes_ + (lines.first * width_.kernel + taps.first) * tap_bytes_);
      }
      column += alike;
    }
  }

 private:
  void CopyAlike(const std::byte* from, int64_t windows, int64_t lines, int64_t taps, std::byte* to) const {
    // Taps that read neighbouring memory move as one chunk.
    const int64_t run = width_.dilation == 1 && tap_bytes_ == pixel_bytes_ ? taps : 1;
    const int64_t from_window = width_.stride * pixel_bytes_;
    const int64_t from_line = height_.dilation * width_.input * pixel_bytes_;
    const int64_t to_window = row_bytes_;
    const int64_t to_line = width_.kernel * tap_bytes_;
    WithChunkCopy(run * tap_bytes_, [&](const auto& copy) {
      for (int64_t tap = 0; tap < taps; tap += run) {
        const std::byte* source = from + tap * width_.dilation * pixel_bytes_;
        std::byte* target = to + tap * tap_bytes_;
        for (int64_t line = 0; line < lines; ++line) {
          for (int64_t window = 0; window < windows; ++window) {
            copy(target + line * to_line + window * to_window,
                 source + line * from_line + window * from_window);
          }
        }
      }
    });
  }

  const SlidingAxis& height_;
  const SlidingAxis& width_;
  int64_t row_bytes_;
  int64_t tap_bytes_;
  int64_t pixel_bytes_;
  int64_t first_whole_;
  int64_t end_whole_;
};

bool ReadsPadding(const SlidingAxis& axis) {
  return axis.pad > 0 || (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation >= axis.input;
}

}  // namespace

SlidingAxes SlidingAxesOf(const Window& window) {
  return {SlidingAxisOf(window[0]), SlidingAxisOf(window[1]), SlidingAxisOf(window[2])};
}

void GatherWindows(const PlannedTensor& x, const SlidingAxes& axes, const WindowRows& rows) {
  const auto& [depth, height, width] = axes;
  if (std::ranges::any_of(axes, ReadsPadding)) {
    FillActivations(x.type, rows.padding, rows.pixels * rows.stride / ElementBytes(x.type), rows.data);
  }
  const Gatherer gatherer(x, axes, rows);
  const int64_t plane_size = height.input * width.input * x.shape.Back();
  const int64_t plane_bytes = height.kernel * width.kernel * rows.channels * ElementBytes(x.type);
  int64_t column = rows.first_pixel % width.output;
  int64_t row = rows.first_pixel / width.output % height.output;
  for (int64_t done = 0, plane = rows.first_pixel / width.output / height.output; done < rows.pixels;
       ++plane, row = 0) {
    const Taps planes = TapsInside(depth, plane % depth.output);
    const int64_t first_plane = plane / depth.output * depth.input + planes.position;
    for (; row < height.output && done < rows.pixels; ++row, done += width.output - column, column = 0) {
      for (int64_t i = 0; i < planes.count; ++i) {
        gatherer.Copy(AddressOf(x, (first_plane + i * depth.dilation) * plane_size + rows.first_channel), row,
                      column, std::min(width.output, column + rows.pixels - done),
                      rows.data + done * rows.stride + (planes.first + i) * plane_bytes);
      }
    }
  }
}

void FillActivations(DataType type, int32_t value, int64_t count, void* to) {
  if (type == DataType::kInt16) {
    std::fill_n(static_cast<int16_t*>(to), count, static_cast<int16_t>(value));
  } else {
    std::memset(to, value, count);
  }
}

WindowSpans::WindowSpans(const Window& window, const WorkingMemDescriptor& tensors)
    : window_(window), axes_(SlidingAxesOf(window)), pixels_(PixelsOf(tensors.Output())) {
  // The table of a span stays in the L1 cache. A span is whole groups of the depthwise kernel.
  constexpr int64_t kTableEntries = 2048;
  constexpr int64_t kGrain = 8;
  const int64_t taps = CheckedMultiply(CheckedMultiply(window[0].kernel, window[1].kernel), window[2].kernel);
  const int64_t most = RoundUp(DivideUp(kTableEntries, taps), kGrain);
  // An even number of them suits most numbers of workers.
  constexpr int64_t kFewPixels = 32;
  span_ = RoundUp(DivideUp(pixels_, RoundUp<int64_t>(DivideUp(pixels_, most), pixels_ > kFewPixels ? 2 : 1)),
                  kGrain);
  spans_ = DivideUp(pixels_, span_);

  const auto lines = [](int64_t count, size_t bytes) {
    return RoundUp(CheckedMultiply<size_t>(count, bytes), kMemoryAlignment);
  };
  const int64_t held = std::min(pixels_, most);
  table_bytes_ = lines(CheckedMultiply(held + kTapSlack, taps), sizeof(uint64_t));
  padding_bytes_ = lines(tensors.Output().shape.Back(), ElementBytes(tensors.Input(0).type));
  spare_bytes_ = std::max(lines(taps, kMemoryAlignment), lines(held, sizeof(double)));
}

}  // namespace plait::cpu

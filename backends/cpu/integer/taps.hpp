/// How the windows of consecutive output pixels are read. Pixels are counted through the whole batch.
#pragma once

#include <array>

#include "backends/cpu/integer/quantized.hpp"
#include "graph/ops/window.hpp"

namespace plait::cpu {

using SlidingAxes = std::array<SlidingAxis, kMaxSpatialRank>;

SlidingAxes SlidingAxesOf(const Window& window);

inline int64_t PixelsOf(const PlannedTensor& tensor) {
  return SizeOfAxes(tensor.shape, 0, tensor.shape.Rank() - 1);
}

/// Some of the channels of some windows, and where their copies go.
struct WindowRows {
  int64_t first_pixel;
  int64_t pixels;
  int64_t first_channel;
  int64_t channels;
  int32_t padding;
  std::byte* data;
  int64_t stride;  ///< In bytes.
};

/// Copies each window into a row, tap after tap.
void GatherWindows(const PlannedTensor& x, const SlidingAxes& axes, const WindowRows& rows);

/// Sets `count` elements of a type of activations.
void FillActivations(DataType type, int32_t value, int64_t count, void* to);

/// Shares the pixels of a window that keeps channels apart among the workers.
class WindowSpans {
 public:
  WindowSpans(const Window& window, const WorkingMemDescriptor& tensors);

  const Window& Geometry() const { return window_; }
  size_t ScratchBytes(size_t workers) const {
    return workers * (table_bytes_ + padding_bytes_ + spare_bytes_);
  }

  /// Calls `body(windows, spare)`. `spare` has room for a vector for each tap, or a double for each pixel.
  template <class Body>
  void ForEach(const PlannedTensor& x, int32_t padding, void* scratch, const RunContext& context,
               const Body& body) const {
    const int64_t channels = x.shape.Back();
    ForEachShare(context, spans_, span_ * channels, [&](int64_t begin, int64_t end, size_t worker) {
      std::byte* table = static_cast<std::byte*>(scratch) + ScratchBytes(worker);
      std::byte* outside = table + table_bytes_;
      FillActivations(x.type, padding, channels, outside);
      for (int64_t first = begin * span_; first < end * span_; first += span_) {
        body(IntegerWindows{IntegerTypeOf(x), x.data, outside, axes_.data(), first,
                            std::min(span_, pixels_ - first), channels, table},
             outside + padding_bytes_);
      }
    });
  }

 private:
  Window window_;
  SlidingAxes axes_;
  int64_t pixels_;
  int64_t span_;
  int64_t spans_;
  size_t table_bytes_;
  size_t padding_bytes_;
  size_t spare_bytes_;
};

}  // namespace plait::cpu

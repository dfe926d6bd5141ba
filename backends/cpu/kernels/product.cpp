/// Packs B, and finds the rows of A for each strip: in a matrix, or in the input of a convolution.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/strip.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

void PackPanel(const Matrix& b, int64_t depth, int64_t columns, float* panel) {
  const int64_t width = (columns + kWidth - 1) / kWidth * kWidth;
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      const float* row = b.data + k * b.row_stride;
      ForEachVector(columns,
                    [&](int64_t n, auto lanes) { Store(panel + k * width + n, lanes.Read(row + n)); });
    }
    return;
  }
  if (columns < width) {
    for (int64_t k = 1; k <= depth; ++k) {
      Store(panel + k * width - kWidth, Vector{});
    }
  }
  const Destination to{panel, depth, columns, width};
  if (b.row_stride == 1) {
    Transpose(b.data, b.column_stride, to);
  } else {
    Unary({UnaryOp::kIdentity}, b, to);
  }
}

/// What a run that lies in the padding reads.
constexpr float kZeros[kMaxBlockDepth] = {};

/// A place in one image of the input, which may be in the padding.
struct Position {
  int64_t depth;
  int64_t height;
  int64_t line;
};

/// Walks the output pixels of a block, and points each of their runs at the input, at zeros or at a copy.
class PatchWalker {
 public:
  explicit PatchWalker(const Patches& patches) : patches_(patches) {
    const SlidingAxis& depth = patches.depth;
    const SlidingAxis& height = patches.height;
    const SlidingAxis& line = patches.line;
    for (int64_t run = 0; run < patches.runs; ++run) {
      const int64_t tap = patches.first_run + run;
      taps_[run] = {tap / line.kernel / height.kernel * depth.dilation - depth.pad,
                    tap / line.kernel % height.kernel * height.dilation - height.pad,
                    tap % line.kernel * line.dilation - line.pad};
      offsets_[run] = OffsetOf(taps_[run]);
      Enclose(taps_[run], run == 0);
    }
    const int64_t lines = patches.first_pixel / line.output;
    pixel_ = {lines / height.output % depth.output, lines % height.output, patches.first_pixel % line.output};
    image_ = patches.input + lines / height.output / depth.output * ImageSize();
  }

  /// Fills `starts` for the next `pixels` pixels.
  PLAIT_INLINE void Locate(RunStarts* starts, int64_t pixels) {
    if (AreInside(pixels)) {
      return LocateInside(starts, 0, pixels);
    }
    for (int64_t row = 0; row < pixels; ++row) {
      if (AreInside(1)) {
        LocateInside(starts, row, 1);
      } else {
        LocateAtEdge(starts, row);
      }
    }
  }

 private:
  static Position Plus(const Position& a, const Position& b) {
    return {a.depth + b.depth, a.height + b.height, a.line + b.line};
  }

  int64_t ImageSize() const { return patches_.depth.input * patches_.height.input * patches_.line.input; }

  int64_t OffsetOf(const Position& at) const {
    return (at.depth * patches_.height.input + at.height) * patches_.line.input + at.line;
  }

  bool IsOnALine(const Position& at) const {
    return at.depth >= 0 && at.depth < patches_.depth.input && at.height >= 0 &&
           at.height < patches_.height.input;
  }

  bool IsInside(const Position& start) const {
    return IsOnALine(start) && start.line >= 0 && start.line + patches_.run_length <= patches_.line.input;
  }

  /// The place in the input that the next pixel's taps count from.
  Position Origin() const {
    return {pixel_.depth * patches_.depth.stride, pixel_.height * patches_.height.stride,
            pixel_.line * patches_.line.stride};
  }

  /// Whether the next `pixels` pixels lie on one line, and none reads the padding.
  PLAIT_INLINE bool AreInside(int64_t pixels) const {
    const Position last = Plus(Origin(), {0, 0, (pixels - 1) * patches_.line.stride});
    return pixel_.line + pixels <= patches_.line.output && IsInside(Plus(Origin(), lowest_)) &&
           IsInside(Plus(last, highest_));
  }

  PLAIT_INLINE void LocateInside(RunStarts* starts, int64_t first_row, int64_t pixels) {
    const int64_t offset = OffsetOf(Origin());
    for (int64_t run = 0; run < patches_.runs; ++run) {
      const float* start = image_ + (offset + offsets_[run]);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        starts[run][first_row + pixel] = start + pixel * patches_.line.stride;
      }
    }
    Advance(pixels);
  }

  void LocateAtEdge(RunStarts* starts, int64_t row) {
    const Position origin = Origin();
    for (int64_t run = 0; run < patches_.runs; ++run) {
      const Position start = Plus(origin, taps_[run]);
      starts[run][row] = IsInside(start) ? image_ + OffsetOf(start) : Padded(start, row, run);
    }
    Advance(1);
  }

  /// Grows the box around the taps.
  void Enclose(const Position& tap, bool is_first) {
    const Position low = is_first ? tap : lowest_;
    const Position high = is_first ? tap : highest_;
    lowest_ = {Least(low.depth, tap.depth), Least(low.height, tap.height), Least(low.line, tap.line)};
    highest_ = {Greatest(high.depth, tap.depth), Greatest(high.height, tap.height),
                Greatest(high.line, tap.line)};
  }

  /// A run of which some or all lies in the padding.
  const float* Padded(const Position& start, int64_t row, int64_t run) {
    const int64_t length = patches_.run_length;
    const int64_t begin = Greatest(0, -start.line);
    const int64_t end = Least(length, patches_.line.input - start.line);
    if (begin >= end || !IsOnALine(start)) {
      return kZeros;
    }
    float* copy = ragged_[row] + run * length;
    __builtin_memset(copy, 0, length * sizeof(float));
    __builtin_memcpy(copy + begin, image_ + (OffsetOf(start) + begin), (end - begin) * sizeof(float));
    return copy;
  }

  /// No further than the end of the line.
  void Advance(int64_t pixels) {
    pixel_.line += pixels;
    if (pixel_.line < patches_.line.output) {
      return;
    }
    pixel_.line = 0;
    if (++pixel_.height < patches_.height.output) {
      return;
    }
    pixel_.height = 0;
    if (++pixel_.depth == patches_.depth.output) {
      pixel_.depth = 0;
      image_ += ImageSize();
    }
  }

  const Patches patches_;
  const float* image_;
  Position pixel_;  ///< In the output.
  Position lowest_{};
  Position highest_{};
  Position taps_[kMaxRuns];
  int64_t offsets_[kMaxRuns];
  float ragged_[kTileRows][kMaxRaggedDepth];
};

/// Leaves out the first and last runs while they are padding in every row, as at the top and bottom of an
/// image.
PLAIT_INLINE void SkipPadding(Strip& strip) {
  const auto is_padding = [&](int64_t run) {
    int64_t row = 0;
    while (row < strip.rows && strip.a[run][row] == kZeros) {
      ++row;
    }
    return row == strip.rows;
  };
  while (strip.runs > 0 && is_padding(strip.runs - 1)) {
    --strip.runs;
  }
  for (; strip.runs > 0 && is_padding(0); --strip.runs) {
    ++strip.a;
    ++strip.skipped_runs;
  }
}

}  // namespace

void Pack(const Matrix& b, int64_t depth, int64_t columns, float* panels) {
  for (int64_t column = 0; depth > 0 && column < columns; column += kPanelWidth) {
    PackPanel({b.data + column * b.column_stride, b.row_stride, b.column_stride}, depth,
              Least(kPanelWidth, columns - column), panels + column * depth);
  }
}

void Multiply(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth) {
  RunStarts starts;
  ForEachStrip(block, &starts, depth > 0 ? 1 : 0, depth, [&](const Strip& strip) {
    for (int64_t row = 0; row < strip.rows; ++row) {
      starts[row] = a + (strip.first_row + row) * a_stride;
    }
  });
}

void Convolve(const ProductBlock& block, const Patches& patches) {
  PatchWalker walker(patches);
  RunStarts starts[kMaxRuns];
  ForEachStrip(block, starts, patches.runs, patches.run_length, [&](Strip& strip) {
    walker.Locate(starts, strip.rows);
    SkipPadding(strip);
  });
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

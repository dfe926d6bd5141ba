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
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (int64_t run = 0; run < patches.runs; ++run) {
      const int64_t tap = patches.first_run + run;
      taps_[run] = {tap / line.kernel / height.kernel * depth.dilation - depth.pad,
                    tap / line.kernel % height.kernel * height.dilation - height.pad,
                    tap % line.kernel * line.dilation - line.pad};
      lowest = Least(lowest, taps_[run].line);
      highest = Greatest(highest, taps_[run].line);
    }
    const int64_t room = line.input - highest - patches.run_length;
    inside_begin_ = (Greatest(0, -lowest) + line.stride - 1) / line.stride;
    inside_end_ = room < 0 ? 0 : Least(line.output, room / line.stride + 1);

    const int64_t lines = patches.first_pixel / line.output;
    pixel_ = {lines / height.output % depth.output, lines % height.output, patches.first_pixel % line.output};
    image_ = patches.input + lines / height.output / depth.output * ImageSize();
    FindLines();
  }

  /// Fills `starts` for the next `pixels` pixels.
  PLAIT_INLINE void Locate(RunStarts* starts, int64_t pixels) {
    for (int64_t row = 0; row < pixels;) {
      if (pixel_.line == patches_.line.output) {
        NextLine();
      }
      const int64_t inside =
          pixel_.line >= inside_begin_ ? Least(pixels - row, inside_end_ - pixel_.line) : 0;
      inside > 0 ? LocateInside(starts, row, inside) : LocateAtEdge(starts, row);
      row += Greatest(inside, 1);
      pixel_.line += Greatest(inside, 1);
    }
  }

 private:
  int64_t ImageSize() const { return patches_.depth.input * patches_.height.input * patches_.line.input; }

  void FindLines() {
    for (int64_t run = 0; run < patches_.runs; ++run) {
      const int64_t depth = pixel_.depth * patches_.depth.stride + taps_[run].depth;
      const int64_t height = pixel_.height * patches_.height.stride + taps_[run].height;
      const bool is_inside =
          depth >= 0 && depth < patches_.depth.input && height >= 0 && height < patches_.height.input;
      lines_[run] =
          is_inside ? image_ + (depth * patches_.height.input + height) * patches_.line.input : nullptr;
    }
  }

  void NextLine() {
    pixel_.line = 0;
    if (++pixel_.height == patches_.height.output) {
      pixel_.height = 0;
      if (++pixel_.depth == patches_.depth.output) {
        pixel_.depth = 0;
        image_ += ImageSize();
      }
    }
    FindLines();
  }

  PLAIT_INLINE void LocateInside(RunStarts* starts, int64_t first_row, int64_t pixels) const {
    const int64_t origin = pixel_.line * patches_.line.stride;
    for (int64_t run = 0; run < patches_.runs; ++run) {
      const float* start = lines_[run] != nullptr ? lines_[run] + (origin + taps_[run].line) : kZeros;
      const int64_t step = lines_[run] != nullptr ? patches_.line.stride : 0;
      if (pixels == kTileRows) {
        PLAIT_UNROLL
        for (int pixel = 0; pixel < kTileRows; ++pixel) {
          starts[run][pixel] = start + pixel * step;
        }
        continue;
      }
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        starts[run][first_row + pixel] = start + pixel * step;
      }
    }
  }

  void LocateAtEdge(RunStarts* starts, int64_t row) {
    const int64_t length = patches_.run_length;
    float* copy = ragged_[row];
    for (int64_t run = 0; run < patches_.runs; ++run) {
      const int64_t first = pixel_.line * patches_.line.stride + taps_[run].line;
      const int64_t begin = Greatest(0, -first);
      const int64_t end = Least(length, patches_.line.input - first);
      if (lines_[run] == nullptr || begin >= end) {
        starts[run][row] = kZeros;
      } else if (end - begin == length) {
        starts[run][row] = lines_[run] + first;
      } else {
        CopyAmongZeros(lines_[run] + (first + begin), begin, end, copy);
        starts[run][row] = copy;
        copy += length;
      }
    }
  }

  /// In whole vectors, so it may write beyond the run.
  PLAIT_INLINE void CopyAmongZeros(const float* from, int64_t begin, int64_t end, float* to) const {
    const auto clear = [&](int64_t first, int64_t last) {
      for (; first < last; first += kWidth) {
        Store(to + first, Vector{});
        // Or GCC calls memset().
        asm("");
      }
    };
    clear(0, begin);
    ForEachVector(end - begin,
                  [&](int64_t at, auto lanes) { Store(to + begin + at, lanes.Read(from + at)); });
    clear(end, patches_.run_length);
  }

  const Patches patches_;
  const float* image_;
  Position pixel_;  ///< In the output.
  // The pixels of a line whose runs do not reach beyond its ends.
  int64_t inside_begin_;
  int64_t inside_end_;
  Position taps_[kMaxRuns];
  const float* lines_[kMaxRuns];  ///< That the runs read, or null in the padding.
  float ragged_[kTileRows][kMaxRaggedDepth + kWidth];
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

/// Apart, so that other blocks need no room for its weights on the stack.
template <class Locate>
__attribute__((noinline)) void MultiplyThin(const ProductBlock& block, const RunStarts* a, int64_t runs,
                                            int64_t run_length, const Locate& locate) {
  alignas(kCacheLine) ThinWeights weights;
  Transpose(block.panels + block.first_depth * kWidth, kWidth,
            {weights[0], kThinColumns, runs * run_length, kMaxThinDepth});
  ForEachStrip(block, a, runs, run_length, [&](Strip& strip) {
    locate(strip);
    MultiplyThinStrip(block, strip, weights);
  });
}

/// `locate(strip)` finds the rows of each strip.
template <class Locate>
PLAIT_INLINE void MultiplyStrips(const ProductBlock& block, const RunStarts* a, int64_t runs,
                                 int64_t run_length, const Locate& locate) {
  if (IsThin(block, runs, run_length)) {
    return MultiplyThin(block, a, runs, run_length, locate);
  }
  ForEachStrip(block, a, runs, run_length, [&](Strip& strip) {
    locate(strip);
    MultiplyStrip(block, strip);
  });
}

}  // namespace

void Pack(const Matrix& b, int64_t depth, int64_t columns, float* panels) {
  for (int64_t column = 0; depth > 0 && column < columns; column += kPanelWidth) {
    PackPanel({b.data + column * b.column_stride, b.row_stride, b.column_stride}, depth,
              Least(kPanelWidth, columns - column), panels + column * depth);
  }
}

void Multiply(const ProductBlock& block, const float* a, int64_t a_stride, int64_t depth) {
  if (IsTall(block) && !IsThin(block, 1, depth)) {
    return MultiplyTall(block, a, a_stride, depth);
  }
  RunStarts starts;
  MultiplyStrips(block, &starts, depth > 0 ? 1 : 0, depth, [&](const Strip& strip) {
    for (int64_t row = 0; row < strip.rows; ++row) {
      starts[row] = a + (strip.first_row + row) * a_stride;
    }
  });
}

void Convolve(const ProductBlock& block, const Patches& patches) {
  PatchWalker walker(patches);
  RunStarts starts[kMaxRuns];
  MultiplyStrips(block, starts, patches.runs, patches.run_length, [&](Strip& strip) {
    walker.Locate(starts, strip.rows);
    SkipPadding(strip);
  });
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

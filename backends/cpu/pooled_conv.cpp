/// A convolution and the max pool after it. The lines of the one's result pass through scratch, in the cache.
#include <algorithm>

#include "backends/cpu/patches.hpp"
#include "backends/cpu/window.hpp"
#include "core/time.hpp"

namespace plait::cpu {
namespace {

/// A *group* of lines is convolved at once, and has at least this many pixels, to fill its strips.
constexpr int64_t kGroupPixels = 96;
/// A task is a *band* of the pool's lines, one for each worker. It may convolve a group again that its
/// neighbour has too, so it has at least this many.
constexpr int64_t kLeastGroups = 4;
/// So a task is long, and looks out for the end of the run after this many pixels by as many columns.
constexpr int64_t kPieceSide = 256;

class PooledConv final : public Workload {
 public:
  PooledConv(const Offer& offer, const float* packed)
      : Workload(offer.kernels, "conv.pooled"),
        attributes_(offer.node.attributes),
        packed_(packed),
        activation_(FusedActivation(offer.node)) {}

  bool OwnsInput(size_t input) const override { return input == 1; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const Shape& input = tensors.Input(0).shape;
    const Window conv = ConvWindow(attributes_, input, tensors.Input(1).shape);
    const Window pool = PoolWindowAfter(attributes_, conv);
    const int64_t height = conv[1].output;
    const int64_t width = conv[2].output;
    const int64_t columns = tensors.Output().shape.Back();
    ConvProduct product = ProductOf(conv, input.Back(), /*groups=*/1);
    product.shape.rows = kGroupPixels;
    product.shape.columns = columns;

    const int64_t group_lines = DivideUp(kGroupPixels, std::max<int64_t>(width, 1));
    const int64_t groups = DivideUp(height, group_lines);
    const int64_t bands = std::clamp<int64_t>(groups / kLeastGroups, 1, static_cast<int64_t>(workers));
    // A group, and the lines that a window still needs. As a bound, it never grows when a size shrinks.
    const int64_t pixels = std::min(CheckedMultiply(height, width), kGroupPixels + pool[1].kernel * width);
    const int64_t scratch = RoundUp(CheckedMultiply(pixels, columns), kLineElements);
    ExecutionData data{
        .kernel = Kernel(),
        .scratch_bytes = ByteSize(DataType::kFloat32, {static_cast<int64_t>(workers), scratch})};
    data.SetState(State{Gemm(Table(), product.shape, /*is_packed=*/true), product.patches,
                        SlidingAxisOf(pool[1]), SlidingAxisOf(pool[2]), group_lines, bands, scratch});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const int64_t lines = DivideUp(state.height.output, state.bands);
    context.ParallelFor(tensors.Output().shape[0] * state.bands, [&](int64_t task, size_t worker) {
      const int64_t begin = task % state.bands * lines;
      RunBand(tensors, state, task / state.bands, begin, std::min(begin + lines, state.height.output),
              static_cast<float*>(data.scratch) + worker * state.scratch_per_worker, context.Options());
    });
    context.CheckInterrupt();
  }

 private:
  struct State {
    Gemm gemm;
    Patches patches;
    SlidingAxis height;  ///< Of the pool, like `width`.
    SlidingAxis width;
    int64_t group_lines;
    int64_t bands;  ///< In an image.
    int64_t scratch_per_worker;
  };

  /// Groups start at the same lines whatever the bands are, so no bit depends on the workers.
  void RunBand(const WorkingMemDescriptor& tensors, const State& state, int64_t image, int64_t begin,
               int64_t end, float* scratch, const RunOptions& options) const {
    const PlannedTensor& y = tensors.Output();
    const int64_t columns = y.shape.Back();
    const int64_t line_size = state.width.input * columns;
    // Scratch has the convolution's lines from `first` to before `next`.
    int64_t first = 0;
    int64_t next = 0;
    for (int64_t line = begin; line < end; ++line) {
      const Taps taps = TapsWithin(state.height, line, 0, state.height.input);
      if (taps.position >= next) {
        first = next = taps.position / state.group_lines * state.group_lines;
      }
      while (next < taps.position + taps.count) {
        if (const int64_t kept = std::min(taps.position, next); kept > first) {
          std::copy(scratch + (kept - first) * line_size, scratch + (next - first) * line_size, scratch);
          first = kept;
        }
        const int64_t lines = std::min(state.group_lines, state.height.input - next);
        if (!Convolve(tensors, state, (image * state.height.input + next) * state.width.input,
                      {scratch + (next - first) * line_size, lines * state.width.input, columns, columns},
                      options)) {
          return;
        }
        next += lines;
      }
      Table().slide(
          {.op = WindowOp::kMax,
           .input = scratch + (taps.count > 0 ? taps.position - first : 0) * line_size,
           .planes = 1,
           .lines = taps.count,
           .line_stride = line_size,
           .width = state.width,
           .y = {y.As<float>() + (image * state.height.output + line) * state.width.output * columns,
                 state.width.output, columns, columns}});
    }
  }

  /// Returns false if the run was interrupted.
  bool Convolve(const WorkingMemDescriptor& tensors, const State& state, int64_t first_pixel,
                const Destination& to, const RunOptions& options) const {
    Patches patches = state.patches;
    patches.input = tensors.Input(0).As<const float>();
    patches.first_pixel = first_pixel;
    const GemmOperands operands{.packed = packed_,
                                .c = to.data,
                                .c_stride = to.row_stride,
                                .epilogue = EpilogueOf(tensors, activation_)};
    for (int64_t row = 0; row < to.rows; row += kPieceSide) {
      for (int64_t column = 0; column < to.columns; column += kPieceSide) {
        if (IsInterrupted(options)) {
          return false;
        }
        const GemmRegion piece{row, std::min(kPieceSide, to.rows - row), column,
                               std::min(kPieceSide, to.columns - column)};
        state.gemm.Convolve(piece, patches, operands, nullptr);
      }
    }
    return true;
  }

  Attributes attributes_;
  const float* packed_;
  UnaryFunction activation_;
};

}  // namespace

std::unique_ptr<IWorkload> CreatePooledConv(const Offer& offer) {
  if (offer.node.op != "PooledConv" || offer.node.inputs[1].constant == nullptr ||
      offer.node.attributes.Int("groups") != 1 ||
      offer.node.inputs[1].type->StaticShape().value().Elements() == 0) {
    return nullptr;
  }
  return std::make_unique<PooledConv>(offer, PackConvWeights(offer));
}

}  // namespace plait::cpu

/// A transposed convolution as several plain ones. Output positions with the same remainder by the stride, a
/// *phase*, are reached by the same taps, so no zero is ever inserted or multiplied.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "backends/cpu/gemm.hpp"
#include "backends/cpu/window.hpp"
#include "core/fail.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

/// Each phase is visited at load and in each run, however small the output.
constexpr double kMostPhases = 1 << 16;

/// The output positions `first` + i * stride of one axis, and the `merged` - 1 after each.
struct AxisPhase {
  int64_t first = 0;
  int64_t merged = 1;
  int64_t taps = 0;
  int64_t pad = 0;  ///< The i-th of them reads from input position i - pad on,
  int64_t dilation = 1;
  int64_t last_tap = 0;  ///< with the kernel's taps from this one down.
  int64_t tap_step = 1;
};

AxisPhase PhaseAt(const WindowAxis& axis, int64_t first) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  AxisPhase phase{.first = first, .dilation = axis.dilation / common, .tap_step = axis.stride / common};
  const int64_t position = first + axis.pad_begin;
  const int64_t end = std::min(axis.kernel, phase.tap_step);
  int64_t tap = axis.dilation == 1 ? (position % axis.stride + axis.stride) % axis.stride : 0;
  while (tap < end && (position - tap * axis.dilation) % axis.stride != 0) {
    ++tap;
  }
  if (tap < end) {
    phase.taps = DivideUp(axis.kernel - tap, phase.tap_step);
    phase.last_tap = tap + (phase.taps - 1) * phase.tap_step;
    phase.pad = (phase.last_tap * axis.dilation - position) / axis.stride;
  }
  return phase;
}

/// Neighbouring phases that read the same inputs are further columns of one product. That keeps the vectors
/// full where there are few output channels and a long stride, as in an inverse STFT.
AxisPhase MergedPhaseAt(const WindowAxis& axis, int64_t first) {
  AxisPhase phase = PhaseAt(axis, first);
  // Whatever its size, the output ends after the same phase, so the ones from there on are one shorter.
  const int64_t beyond = (axis.kernel - 1) * axis.dilation + 1 - axis.pad_begin - axis.pad_end;
  for (int64_t next = first + 1; next < axis.stride && (next - beyond) % axis.stride != 0; ++next) {
    const AxisPhase other = PhaseAt(axis, next);
    if (axis.dilation != 1 || other.taps != phase.taps || other.pad != phase.pad) {
      break;
    }
    ++phase.merged;
  }
  return phase;
}

struct Phase {
  std::array<AxisPhase, kMaxSpatialRank> axes;
  int64_t taps = 0;
  int64_t depth = 0;       ///< Of each group's product,
  int64_t columns = 0;     ///< which has this many columns.
  int64_t offset = 0;      ///< Where its packed weights start,
  int64_t group_size = 0;  ///< and how many each group has.
};

/// The phases of a kernel, and the layout of their weights. Neither depends on the input's size.
class Phases {
 public:
  Phases(const Kernels& kernels, const Attributes& attributes, const Shape& weights)
      : kernels_(&kernels),
        window_(TransposedKernel(attributes, weights)),
        groups_(attributes.Int("groups")),
        inputs_(weights.Back()),
        outputs_(weights[0] / groups_) {}

  int64_t Groups() const { return groups_; }
  /// Then the weights of a phase are taps by channels, and not panels.
  bool IsDepthwise() const { return groups_ > 1 && inputs_ == 1 && outputs_ == 1; }

  /// Returns the size of all the packed weights.
  template <class Visit>
  int64_t ForEach(const Visit& visit) const {
    Phase phase;
    for (int64_t plane = 0; plane < window_[0].stride; ++plane) {
      for (int64_t line = 0; line < window_[1].stride; ++line) {
        for (int64_t pixel = 0; pixel < window_[2].stride; pixel += phase.axes[2].merged) {
          phase.axes = {PhaseAt(window_[0], plane), PhaseAt(window_[1], line),
                        groups_ == 1 ? MergedPhaseAt(window_[2], pixel) : PhaseAt(window_[2], pixel)};
          phase.taps = phase.axes[0].taps * phase.axes[1].taps * phase.axes[2].taps;
          phase.depth = phase.taps * inputs_;
          phase.columns = phase.axes[2].merged * outputs_;
          phase.group_size = IsDepthwise() ? phase.taps : PackedSize(*kernels_, phase.depth, phase.columns);
          visit(std::as_const(phase));
          phase.offset += RoundUp(groups_ * phase.group_size, kLineElements);
        }
      }
    }
    return phase.offset;
  }

  int64_t Size() const {
    return ForEach([](const Phase& /*phase*/) {});
  }

  /// `packed` holds zeros.
  void Pack(const float* weights, float* packed) const {
    ForEach([&](const Phase& phase) {
      for (int64_t group = 0; group < groups_; ++group) {
        for (int64_t column = 0; column < phase.columns; ++column) {
          PackColumn(phase, group, column, weights, packed + phase.offset);
        }
      }
    });
  }

 private:
  void PackColumn(const Phase& phase, int64_t group, int64_t column, const float* weights, float* to) const {
    const int64_t panel = column - column % kernels_->panel_width;
    const int64_t panel_width =
        std::min(kernels_->panel_width, RoundUp(phase.columns - panel, kernels_->vector_width));
    const int64_t step = IsDepthwise() ? groups_ : panel_width;
    int64_t at = IsDepthwise() ? group : group * phase.group_size + panel * phase.depth + column - panel;
    for (int64_t tap = 0; tap < phase.taps; ++tap) {
      int64_t source = group * outputs_ + column % outputs_;
      int64_t taps_after = phase.taps;
      for (size_t i = 0; i < kMaxSpatialRank; ++i) {
        const AxisPhase& axis = phase.axes[i];
        taps_after /= axis.taps;
        source = source * window_[i].kernel + axis.last_tap - tap / taps_after % axis.taps * axis.tap_step;
      }
      const float* from = weights + (source + column / outputs_) * inputs_;
      for (int64_t input = 0; input < inputs_; ++input, at += step) {
        to[at] = from[input];
      }
    }
  }

  const Kernels* kernels_;
  Window window_;
  int64_t groups_;
  int64_t inputs_;
  int64_t outputs_;
};

/// One phase of one run. Its pixels are evenly spaced only along a line, so each line is a product.
class PhaseRun {
 public:
  PhaseRun(const Kernels& kernels, const WorkingMemDescriptor& tensors, const Window& window,
           const Phase& phase, const float* packed, const Epilogue& epilogue)
      : kernels_(kernels),
        tensors_(tensors),
        window_(window),
        phase_(phase),
        packed_(packed + phase.offset),
        epilogue_(epilogue),
        inputs_(tensors.Input(0).shape.Back()),
        outputs_(tensors.Output().shape.Back()) {
    for (size_t i = 0; i < kMaxSpatialRank; ++i) {
      const AxisPhase& axis = phase.axes[i];
      const int64_t count = DivideUp(std::max<int64_t>(window[i].output - axis.first, 0), window[i].stride);
      axes_[i] = {window[i].input, count, axis.taps, 1, axis.dilation, axis.pad};
    }
    lines_ = axes_[2].output > 0 ? tensors.Output().shape[0] * axes_[0].output * axes_[1].output : 0;
    epilogue_.residual.row_stride = PixelStep();
  }

  void Multiply(const RunContext& context, int64_t groups) const {
    const int64_t run_length = inputs_ / groups;
    const Gemm gemm(kernels_,
                    {.rows = axes_[2].output,
                     .columns = phase_.columns,
                     .run_length = phase_.taps > 0 ? run_length : 0,
                     .runs = phase_.depth > 0 ? phase_.taps : 1},
                    true);
    // Lines change fastest, so that they share a block of weights while it is in the cache.
    ForEachItem(context, groups * gemm.Tasks() * lines_, gemm.TaskCost(), [&](int64_t item, size_t) {
      const int64_t task = item / lines_ % gemm.Tasks();
      const int64_t group = item / lines_ / gemm.Tasks();
      const Line line = LineAt(item % lines_);
      const int64_t column = group * phase_.columns;
      const GemmOperands operands{.packed = packed_ + group * phase_.group_size,
                                  .c = tensors_.Output().As<float>() + line.offset + column,
                                  .c_stride = PixelStep(),
                                  .epilogue = MoveEpilogue(epilogue_, line.offset, column)};
      if (phase_.depth == 0) {
        return gemm.Multiply(task, nullptr, 0, operands, nullptr);
      }
      const SlidingAxis& width = axes_[2];
      const SlidingAxis elements{width.input * inputs_,
                                 width.output,
                                 width.kernel,
                                 inputs_,
                                 width.dilation * inputs_,
                                 width.pad * inputs_ - group * run_length};
      gemm.Convolve(task, {line.image, line.depth, line.height, elements}, operands, nullptr);
    });
  }

  void Slide(const RunContext& context) const {
    const SlidingAxis& width = axes_[2];
    const int64_t line_size = width.input * inputs_;
    const int64_t weight_line = width.kernel * inputs_;
    ForEachItem(context, lines_, width.output * inputs_ * (1 + phase_.taps), [&](int64_t index, size_t) {
      const Line line = LineAt(index);
      const Taps planes = TapsInside(line.depth);
      const Taps lines = width.kernel > 0 ? TapsInside(line.height) : Taps{};
      kernels_.slide(
          {.op = WindowOp::kDepthwise,
           .input = line.image + (planes.position * line.height.input + lines.position) * line_size,
           .planes = planes.count,
           .plane_stride = line.depth.dilation * line.height.input * line_size,
           .lines = lines.count,
           .line_stride = line.height.dilation * line_size,
           .width = width,
           .y = {tensors_.Output().As<float>() + line.offset, width.output, outputs_, PixelStep()},
           .weights = packed_ + (planes.first * line.height.kernel + lines.first) * weight_line,
           .weight_plane_stride = line.height.kernel * weight_line,
           .epilogue = MoveEpilogue(epilogue_, line.offset, 0)});
    });
  }

 private:
  /// The depth and the height are those of a convolution with one output position.
  struct Line {
    const float* image;
    SlidingAxis depth;
    SlidingAxis height;
    int64_t offset;  ///< Of its first element in the output.
  };

  static Taps TapsInside(const SlidingAxis& axis) { return TapsWithin(axis, 0, 0, axis.input); }
  int64_t PixelStep() const { return window_[2].stride * outputs_; }

  Line LineAt(int64_t index) const {
    const int64_t image = index / axes_[1].output / axes_[0].output;
    const int64_t positions[] = {index / axes_[1].output % axes_[0].output, index % axes_[1].output, 0};
    int64_t pixel = image;
    std::array<SlidingAxis, kMaxSpatialRank> axes = axes_;
    for (size_t i = 0; i < kMaxSpatialRank; ++i) {
      pixel = pixel * window_[i].output + positions[i] * window_[i].stride + phase_.axes[i].first;
      axes[i].output = 1;
      axes[i].pad -= positions[i];
    }
    const int64_t image_size = axes[0].input * axes[1].input * axes[2].input * inputs_;
    return {tensors_.Input(0).As<const float>() + image * image_size, axes[0], axes[1], pixel * outputs_};
  }

  const Kernels& kernels_;
  const WorkingMemDescriptor& tensors_;
  const Window& window_;
  const Phase& phase_;
  const float* packed_;
  Epilogue epilogue_;
  int64_t inputs_;
  int64_t outputs_;
  std::array<SlidingAxis, kMaxSpatialRank> axes_{};
  int64_t lines_;
};

class ConvTranspose final : public Workload {
 public:
  explicit ConvTranspose(const Offer& offer)
      : Workload(offer.kernels, "conv_transpose"),
        attributes_(offer.node.attributes),
        activation_(FusedActivation(offer.node)),
        packed_(PackAtLoad(offer)) {}

  bool OwnsInput(size_t input) const override { return input == 1 && packed_ != nullptr; }
  bool CanOverwrite(size_t input) const override { return input == kResidualInput; }

  /// The scratch holds weights that are not constant, and then the bias once for each phase of a line.
  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const Shape& weights = tensors.Input(1).shape;
    State state{TransposedWindow(attributes_, tensors.Input(0).shape, weights),
                Phases(Table(), attributes_, weights)};
    state.packing = packed_ != nullptr ? 0 : state.phases.Size();
    const int64_t biases = tensors.HasInput(kBiasInput) ? state.window[2].stride * weights[0] : 0;
    ExecutionData data{.kernel = Kernel(),
                       .scratch_bytes = ByteSize(DataType::kFloat32, {state.packing + biases})};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    auto* scratch = static_cast<float*>(data.scratch);
    if (state.packing > 0) {
      std::fill_n(scratch, state.packing, 0.0F);
      state.phases.Pack(tensors.Input(1).As<const float>(), scratch);
    }
    Epilogue epilogue = EpilogueOf(tensors, activation_);
    if (epilogue.bias != nullptr) {
      const int64_t channels = tensors.Output().shape.Back();
      const Destination biases{scratch + state.packing, state.window[2].stride, channels, channels};
      Table().unary({UnaryOp::kIdentity}, {epilogue.bias, 0, 1}, biases);
      epilogue.bias = biases.data;
    }
    state.phases.ForEach([&](const Phase& phase) {
      const PhaseRun run(Table(), tensors, state.window, phase, packed_ != nullptr ? packed_ : scratch,
                         epilogue);
      if (state.phases.IsDepthwise()) {
        run.Slide(context);
      } else {
        run.Multiply(context, state.phases.Groups());
      }
    });
  }

 private:
  struct State {
    Window window;
    Phases phases;
    int64_t packing = 0;
  };

  const float* PackAtLoad(const Offer& offer) const {
    const Operand& weights = offer.node.inputs[1];
    const Shape shape = weights.constant != nullptr ? weights.type->StaticShape().value() : Shape{0};
    if (shape.Elements() == 0) {
      return nullptr;
    }
    std::string form = Format("phases.{} {} {}", Table().isa, ToString(shape), attributes_.Int("groups"));
    for (const WindowAxis& axis : TransposedKernel(attributes_, shape)) {
      form += Format(" {},{},{},{}", axis.stride, axis.dilation, axis.pad_begin, axis.pad_end);
    }
    const Phases phases(Table(), attributes_, shape);
    return static_cast<const float*>(offer.context.Pack(
        weights.constant, form, ByteSize(DataType::kFloat32, {phases.Size()}), [&](void* packed) {
          phases.Pack(static_cast<const float*>(weights.constant), static_cast<float*>(packed));
        }));
  }

  Attributes attributes_;
  UnaryFunction activation_;
  const float* packed_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateConvTranspose(const Offer& offer) {
  if (offer.node.op != "ConvTranspose") {
    return nullptr;
  }
  const std::vector<int64_t>& strides = offer.node.attributes.Ints("strides");
  const double phases =
      std::accumulate(strides.begin(), strides.end(), 1.0,
                      [](double product, int64_t stride) { return product * static_cast<double>(stride); });
  return phases <= kMostPhases ? std::make_unique<ConvTranspose>(offer) : nullptr;
}

}  // namespace plait::cpu

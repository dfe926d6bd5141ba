/// The windows that keep channels apart, or nearly: pooling, and convolutions that are depthwise or in small
/// groups.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backends/cpu/window.hpp"

namespace plait::cpu {
namespace {

/// Where one line of the output lies, and which taps of the depth and the height read the input there.
struct LinePlace {
  int64_t image;
  int64_t depth;
  int64_t height;
  Taps planes;
  Taps lines;
};

/// Runs the kernel on each line of the output. `complete(line, place)` adds what the operator needs.
template <class Complete>
void SlideWindow(const Kernels& kernels, const WorkingMemDescriptor& tensors, const Window& window,
                 const RunContext& context, const Complete& complete) {
  const WindowAxis& depth = window[0];
  const WindowAxis& height = window[1];
  const WindowAxis& width = window[2];
  const PlannedTensor& output = tensors.Output();
  const int64_t channels = output.shape.Back();
  const int64_t line_size = width.input * channels;
  const int64_t cost = width.output * channels * std::min(depth.kernel, depth.input + 1) *
                       std::min(height.kernel, height.input + 1);
  ForEachItem(
      context, output.shape[0] * depth.output * height.output, cost, [&](int64_t index, size_t /*worker*/) {
        LinePlace place{index / height.output / depth.output, index / height.output % depth.output,
                        index % height.output};
        place.planes = TapsWithin(SlidingAxisOf(depth), place.depth, 0, depth.input);
        place.lines = TapsWithin(SlidingAxisOf(height), place.height, 0, height.input);
        const int64_t first_line =
            (place.image * depth.input + place.planes.position) * height.input + place.lines.position;
        WindowLine line{
            .input = tensors.Input(0).As<const float>() + first_line * line_size,
            .planes = place.planes.count,
            .plane_stride = depth.dilation * height.input * line_size,
            .lines = place.lines.count,
            .line_stride = height.dilation * line_size,
            .width = SlidingAxisOf(width),
            .y = {output.As<float>() + index * width.output * channels, width.output, channels, channels}};
        complete(line, place);
        kernels.slide(line);
      });
}

/// A small group is as many depthwise passes as it has channels.
class Depthwise final : public ConvWorkload {
 public:
  Depthwise(const Offer& offer, int64_t group)
      : ConvWorkload(offer, group > 1 ? "conv.grouped" : "conv.depthwise", PackAtLoad(offer)) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    ExecutionData data{
        .kernel = Kernel(),
        .scratch_bytes = Packed() != nullptr ? 0 : ByteSize(DataType::kFloat32, tensors.Input(1).shape)};
    data.SetState(State{WindowOf(tensors), ResidualStridesOf(tensors)});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const Window& window = state.window;
    const int64_t weight_line = window[2].kernel * tensors.Output().shape.Back();
    if (Packed() == nullptr) {
      Pack(Table(), tensors.Input(1).data, tensors.Input(1).shape, data.scratch);
    }
    const float* weights = Packed() != nullptr ? Packed() : static_cast<const float*>(data.scratch);
    Epilogue epilogue = EpilogueOf(tensors, ActivationFunction());
    epilogue.residual.row_stride = state.residual.pixel;
    SlideWindow(Table(), tensors, window, context, [&](WindowLine& line, const LinePlace& place) {
      const int64_t pixel = (place.depth * window[1].output + place.height) * window[2].output;
      line.op = WindowOp::kDepthwise;
      line.weights = weights + (place.planes.first * window[1].kernel + place.lines.first) * weight_line;
      line.weight_plane_stride = window[1].kernel * weight_line;
      line.group = tensors.Input(1).shape.Back();
      line.weight_round_stride = window[0].kernel * line.weight_plane_stride;
      line.epilogue =
          MoveEpilogue(epilogue, place.image * state.residual.image + pixel * state.residual.pixel, 0);
    });
  }

 private:
  struct State {
    Window window;
    ResidualStrides residual;
  };

  /// Rounds by taps by channels, as WindowLine has them.
  static void Pack(const Kernels& kernels, const void* weights, const Shape& shape, void* packed) {
    const auto* from = static_cast<const float*>(weights);
    auto* to = static_cast<float*>(packed);
    const int64_t channels = shape[0];
    const int64_t group = shape.Back();
    const int64_t taps = SizeOfAxes(shape, 1, shape.Rank() - 1);
    if (group == 1) {
      return kernels.transpose(from, taps, {to, taps, channels, channels});
    }
    for (int64_t round = 0; round < group; ++round) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          *to++ = from[((channel ^ round ^ round / 2) * taps + tap) * group + (channel & (group - 1))];
        }
      }
    }
  }

  static const float* PackAtLoad(const Offer& offer) {
    const Operand& weights = offer.node.inputs[1];
    if (weights.constant == nullptr) {
      return nullptr;
    }
    const Shape shape = weights.type->StaticShape().value();
    const auto fill = [&](void* packed) { Pack(offer.kernels, weights.constant, shape, packed); };
    return static_cast<const float*>(offer.context.Pack(weights.constant, "depthwise " + ToString(shape),
                                                        ByteSize(DataType::kFloat32, shape), fill));
  }
};

class Pool final : public Workload {
 public:
  Pool(const Offer& offer, WindowOp op)
      : Workload(offer.kernels, op == WindowOp::kMax ? "pool.max" : "pool.average"),
        attributes_(offer.node.attributes),
        op_(op),
        counts_padding_(op == WindowOp::kAverage && attributes_.Int("count_include_pad") != 0),
        divides_(op == WindowOp::kAverage && attributes_.Int("divide") != 0) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    ExecutionData data{.kernel = Kernel()};
    data.SetState(PoolWindow(attributes_, tensors.Input(0).shape));
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const auto& window = data.State<Window>();
    const auto counted = [&](const WindowAxis& axis, int64_t position) {
      return TapsWithin(SlidingAxisOf(axis), position, CountedBegin(axis), CountedEnd(axis)).count;
    };
    SlideWindow(Table(), tensors, window, context, [&](WindowLine& line, const LinePlace& place) {
      line.op = op_;
      // With nothing counted, the kernel leaves the sum as it is.
      line.counted_lines = divides_ ? counted(window[0], place.depth) * counted(window[1], place.height) : 0;
      line.counted_begin = CountedBegin(window[2]);
      line.counted_end = CountedEnd(window[2]);
    });
  }

 private:
  int64_t CountedBegin(const WindowAxis& axis) const { return counts_padding_ ? -axis.pad_begin : 0; }
  int64_t CountedEnd(const WindowAxis& axis) const {
    return axis.input + (counts_padding_ ? axis.pad_end : 0);
  }

  Attributes attributes_;
  WindowOp op_;
  bool counts_padding_;
  bool divides_;
};

class ArgMaxPool final : public Workload {
 public:
  explicit ArgMaxPool(const Offer& offer)
      : Workload(offer.kernels, "pool.arg_max"), attributes_(offer.node.attributes) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const PlannedTensor& x = tensors.Input(0);
    const PlannedTensor& y = tensors.Output();
    const Window window = PoolWindow(attributes_, x.shape);
    const int64_t channels = y.shape.Back();
    const int64_t image_size = SizeOfAxes(x.shape, 1, x.shape.Rank());
    ForEachItem(
        context, y.shape.Elements() / channels, kUsualTaps * channels, [&](int64_t pixel, size_t /*worker*/) {
          std::array<Taps, kMaxSpatialRank> taps{};
          int64_t image = pixel;
          for (size_t i = kMaxSpatialRank; i-- > 0; image /= window[i].output) {
            taps[i] = TapsWithin(SlidingAxisOf(window[i]), image % window[i].output, 0, window[i].input);
          }
          Choose(x.As<const float>() + image * image_size, window, taps, channels,
                 y.As<int64_t>() + pixel * channels);
        });
  }

 private:
  static constexpr int64_t kUsualTaps = 4;

  static void Choose(const float* image, const Window& window, const std::array<Taps, kMaxSpatialRank>& taps,
                     int64_t channels, int64_t* best) {
    const auto at = [&](size_t axis, int64_t tap) {
      return taps[axis].position + tap * window[axis].dilation;
    };
    const auto pixel_at = [&](int64_t plane, int64_t line, int64_t tap) {
      return (at(0, plane) * window[1].input + at(1, line)) * window[2].input + at(2, tap);
    };
    std::fill_n(best, channels, taps[0].count * taps[1].count * taps[2].count > 0 ? pixel_at(0, 0, 0) : -1);
    for (int64_t plane = 0; plane < taps[0].count; ++plane) {
      for (int64_t line = 0; line < taps[1].count; ++line) {
        for (int64_t tap = 0; tap < taps[2].count; ++tap) {
          Challenge(image, pixel_at(plane, line, tap), channels, best);
        }
      }
    }
  }

  /// In arithmetic, since no branch on these comparisons could be predicted.
  static void Challenge(const float* image, int64_t pixel, int64_t channels, int64_t* best) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float largest = image[best[channel] * channels + channel];
      const int64_t wins =
          int64_t{!(image[pixel * channels + channel] <= largest)} & int64_t{!std::isnan(largest)};
      best[channel] += wins * (pixel - best[channel]);
    }
  }

  Attributes attributes_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateDepthwise(const Offer& offer) {
  const NodeInfo& node = offer.node;
  if (node.op != "Conv" || !node.inputs[1].type->dims) {
    return nullptr;
  }
  const Dims& weights = *node.inputs[1].type->dims;
  const int64_t groups = node.attributes.Int("groups");
  if (weights.size() <= 2 || !weights.back().IsKnown() || !weights[0].IsKnown()) {
    return nullptr;
  }
  // The inputs of each group, which must be as many as its outputs.
  const int64_t group = weights.back().Size();
  const bool fits_lanes =
      std::has_single_bit(static_cast<uint64_t>(group)) && group < offer.kernels.vector_width;
  const bool is_taken = fits_lanes && weights[0].Size() / group == groups && weights[0].Size() % group == 0 &&
                        (groups > 1 || group == 1);
  return is_taken ? std::make_unique<Depthwise>(offer, group) : nullptr;
}

std::unique_ptr<IWorkload> CreateArgMaxPool(const Offer& offer) {
  const bool takes =
      offer.node.op == "ArgMaxPool" && offer.node.inputs[0].type->element == DataType::kFloat32;
  return takes ? std::make_unique<ArgMaxPool>(offer) : nullptr;
}

std::unique_ptr<IWorkload> CreatePool(const Offer& offer) {
  if (offer.node.op == "MaxPool") {
    return std::make_unique<Pool>(offer, WindowOp::kMax);
  }
  return offer.node.op == "AveragePool" ? std::make_unique<Pool>(offer, WindowOp::kAverage) : nullptr;
}

}  // namespace plait::cpu

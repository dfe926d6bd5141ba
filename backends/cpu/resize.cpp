#include "graph/ops/resize.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/workload.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// How many positions along a line have their taps worked out at once, on the stack.
constexpr int64_t kSpanLength = 128;

/// A *line* of the output runs along the last axis that is resized. The axes after it move as one chunk.
class Resize final : public Workload {
 public:
  Resize(const Offer& offer, bool is_linear)
      : Workload(offer.kernels, is_linear ? "resize.linear" : "resize.nearest"),
        attributes_(offer.node.attributes),
        is_linear_(is_linear) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const Shape& shape = tensors.Output().shape;
    State state{ResizeMap(attributes_, tensors)};
    for (size_t axis = 0; axis < shape.Rank(); ++axis) {
      state.axis = state.map.IsIdentity(axis) ? state.axis : axis;
    }
    ExecutionData data{.kernel = Kernel()};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const PlannedTensor& output = tensors.Output();
    if (output.shape.Rank() == 0) {
      return CopyToDense(tensors.Input(0), output.data);
    }
    const int64_t length = output.shape[state.axis];
    const int64_t chunk = SizeOfAxes(output.shape, state.axis + 1, output.shape.Rank());
    const int64_t cost = std::min(length, kSpanLength) * chunk;
    ForEachShare(context, SizeOfAxes(output.shape, 0, state.axis), cost,
                 [&](int64_t begin, int64_t end, size_t /*worker*/) {
                   for (int64_t first = 0; first < length; first += kSpanLength) {
                     const Span span = SpanOf(state, first, std::min(kSpanLength, length - first), chunk);
                     for (int64_t line = begin; line < end; ++line) {
                       WriteSpan(tensors, SourcesOf(tensors, state, line), span,
                                 (line * length + first) * chunk);
                     }
                   }
                 });
  }

 private:
  struct State {
    ResizeMap map;
    size_t axis = 0;
  };

  /// Some neighbouring positions of any line.
  struct Span {
    std::array<LinearTap, kSpanLength> taps;
    int64_t length;
    int64_t chunk;
  };

  /// The input lines that one output line blends: from `offset`, one step or none along each of `count` axes.
  struct Sources {
    int64_t offset = 0;
    size_t count = 0;
    std::array<int64_t, kMaxRank> steps{};
    std::array<double, kMaxRank> weights{};
  };

  static Span SpanOf(const State& state, int64_t first, int64_t length, int64_t chunk) {
    Span span{.length = length, .chunk = chunk};
    for (int64_t i = 0; i < length; ++i) {
      const ResizeTap tap = state.map.Tap(state.axis, first + i);
      span.taps[i] = {tap.low * chunk, tap.high * chunk, static_cast<float>(tap.weight)};
    }
    return span;
  }

  static Sources SourcesOf(const WorkingMemDescriptor& tensors, const State& state, int64_t line) {
    const Shape& output = tensors.Output().shape;
    const Strides& strides = tensors.Input(0).strides;
    Sources sources;
    for (size_t axis = state.axis; axis-- > 0; line /= output[axis]) {
      const ResizeTap tap = state.map.Tap(axis, line % output[axis]);
      sources.offset += tap.low * strides[axis];
      if (tap.weight != 0) {
        sources.steps[sources.count] = (tap.high - tap.low) * strides[axis];
        sources.weights[sources.count++] = tap.weight;
      }
    }
    return sources;
  }

  void WriteSpan(const WorkingMemDescriptor& tensors, const Sources& sources, const Span& span,
                 int64_t to) const {
    if (!is_linear_) {
      const int64_t bytes = ElementBytes(tensors.Output());
      const std::byte* from = tensors.Input(0).As<const std::byte>() + sources.offset * bytes;
      return CopyChunks(span.length, span.chunk * bytes, tensors.Output().As<std::byte>() + to * bytes,
                        span.chunk * bytes, [&](int64_t i) { return from + span.taps[i].low * bytes; });
    }
    const Destination y{tensors.Output().As<float>() + to, span.length, span.chunk, span.chunk};
    for (unsigned corner = 0; corner < 1U << sources.count; ++corner) {
      const float* x = tensors.Input(0).As<const float>() + sources.offset;
      double weight = 1;
      for (size_t i = 0; i < sources.count; ++i) {
        const bool is_high = (corner >> i & 1) != 0;
        x += is_high ? sources.steps[i] : 0;
        weight *= is_high ? sources.weights[i] : 1 - sources.weights[i];
      }
      Table().interpolate(x, span.taps.data(), static_cast<float>(weight), corner > 0, y);
    }
  }

  Attributes attributes_;
  bool is_linear_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateResize(const Offer& offer) {
  if (offer.node.op != "Resize") {
    return nullptr;
  }
  const bool is_linear = offer.node.attributes.String("mode") == "linear";
  return !is_linear || offer.node.outputs[0].element == DataType::kFloat32
             ? std::make_unique<Resize>(offer, is_linear)
             : nullptr;
}

}  // namespace plait::cpu

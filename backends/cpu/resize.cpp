#include "graph/ops/resize.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "backends/cpu/blend.hpp"
#include "backends/cpu/chunks.hpp"
#include "backends/cpu/integer/quantized.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// How many positions along a line have their taps worked out at once, on the stack.
constexpr int64_t kSpanLength = 128;

/// A shorter chunk, such as one element of a channels-first image, gains nothing from a masked vector.
constexpr int64_t kFewElements = 4;

/// For chunks of few elements: the two input lines that were last used, each interpolated along one span.
/// When lines grow in number, several in a row are blends of the same two.
class RecentLines {
 public:
  RecentLines(const float* x, std::span<const LinearTap> taps, int64_t chunk)
      : x_(x), taps_(taps), chunk_(chunk) {}

  /// Of the input line at `offset`. It lasts until two others have been asked for.
  const float* Line(int64_t offset) {
    if (offsets_[last_] != offset) {
      last_ = 1 - last_;
      if (std::exchange(offsets_[last_], offset) != offset) {
        Interpolate(x_ + offset, lines_[last_].data());
      }
    }
    return lines_[last_].data();
  }

 private:
  void Interpolate(const float* x, float* y) const {
    for (int64_t i = 0; i < chunk_; ++i) {
      for (int64_t at = i; const LinearTap& tap : taps_) {
        const float low = x[tap.low + i];
        y[at] = tap.fraction != 0 ? (1 - tap.fraction) * low + tap.fraction * x[tap.high + i] : low;
        at += chunk_;
      }
    }
  }

  const float* x_;
  std::span<const LinearTap> taps_;
  int64_t chunk_;
  std::array<int64_t, 2> offsets_ = {-1, -1};
  size_t last_ = 0;
  std::array<std::array<float, kSpanLength * kFewElements>, 2> lines_;
};

/// Nearest and plain linear mode, in one pass. A *line* of the output runs along the last axis that is
/// resized. The axes after it move as one chunk.
class Resize final : public Workload {
 public:
  Resize(const Offer& offer, std::string_view family, bool is_linear)
      : Workload(offer.kernels, family), attributes_(offer.node.attributes), is_linear_(is_linear) {}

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
                     WriteLines(tensors, state, span, first, begin, end);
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

    unsigned Lines() const { return 1U << count; }
    /// The offset and the weight of one of them.
    std::pair<int64_t, float> Line(unsigned corner) const {
      int64_t start = offset;
      double weight = 1;
      for (size_t i = 0; i < count; ++i) {
        const bool is_high = (corner >> i & 1) != 0;
        start += is_high ? steps[i] : 0;
        weight *= is_high ? weights[i] : 1 - weights[i];
      }
      return {start, static_cast<float>(weight)};
    }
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

  /// One span of each of these lines. A line that repeats the one before it is copied.
  void WriteLines(const WorkingMemDescriptor& tensors, const State& state, const Span& span, int64_t first,
                  int64_t begin, int64_t end) const {
    const PlannedTensor& output = tensors.Output();
    const int64_t line_size = output.shape[state.axis] * span.chunk;
    RecentLines recent(tensors.Input(0).As<const float>(), std::span(span.taps).first(span.length),
                       span.chunk);
    for (int64_t line = begin, last_source = -1; line < end; ++line) {
      const Sources sources = SourcesOf(tensors, state, line);
      const int64_t to = line * line_size + first * span.chunk;
      if (!is_linear_ && std::exchange(last_source, sources.offset) == sources.offset) {
        std::memcpy(AddressOf(output, to), AddressOf(output, to - line_size),
                    span.length * span.chunk * ElementBytes(output.type));
      } else {
        WriteSpan(tensors, sources, span, to, recent);
      }
    }
  }

  void WriteSpan(const WorkingMemDescriptor& tensors, const Sources& sources, const Span& span, int64_t to,
                 RecentLines& recent) const {
    if (!is_linear_) {
      const int64_t bytes = ElementBytes(tensors.Output().type);
      const std::byte* from = tensors.Input(0).As<const std::byte>() + sources.offset * bytes;
      return CopyChunks(span.length, span.chunk * bytes, tensors.Output().As<std::byte>() + to * bytes,
                        span.chunk * bytes, [&](int64_t i) { return from + span.taps[i].low * bytes; });
    }
    if (tensors.Output().type != DataType::kFloat32) {
      return BlendIntegers(tensors, sources, span, to);
    }
    const Destination y{tensors.Output().As<float>() + to, span.length, span.chunk, span.chunk};
    for (unsigned corner = 0; corner < sources.Lines(); ++corner) {
      const auto [offset, weight] = sources.Line(corner);
      if (span.chunk < kFewElements) {
        const LinearTap whole{};
        Table().interpolate(recent.Line(offset), &whole, weight, corner > 0,
                            {y.data, 1, span.length * span.chunk, 0});
      } else {
        Table().interpolate(tensors.Input(0).As<const float>() + offset, span.taps.data(), weight, corner > 0,
                            y);
      }
    }
  }

  void BlendIntegers(const WorkingMemDescriptor& tensors, const Sources& sources, const Span& span,
                     int64_t to) const {
    constexpr size_t kMostLines = 1 << (kMaxRank - 1);
    std::array<const void*, kMostLines> lines;
    std::array<float, kMostLines> weights;
    for (unsigned corner = 0; corner < sources.Lines(); ++corner) {
      const auto [offset, weight] = sources.Line(corner);
      lines[corner] = AddressOf(tensors.Input(0), offset);
      weights[corner] = weight;
    }
    Table().integer->blend(
        {lines.data(), weights.data(), sources.Lines(), span.taps.data(), span.length, span.chunk},
        RescalingOf(tensors), AddressOf(tensors.Output(), to));
  }

  Attributes attributes_;
  bool is_linear_;
};

/// Any other Resize, an axis at a time. Axes that shrink go first, so that no result on the way is larger
/// than both the input and the output.
class SeparableResize final : public Workload {
 public:
  explicit SeparableResize(const Offer& offer)
      : Workload(offer.kernels, "resize.separable"),
        attributes_(offer.node.attributes),
        fill_(static_cast<float>(attributes_.Float("fill"))) {}

  /// The scratch holds two results on the way, and then the taps along one axis, and their counts.
  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const Shape& output = tensors.Output().shape;
    const int64_t largest = std::max(tensors.Input(0).shape.Elements(), output.Elements());
    State state{ResizeMap(attributes_, tensors), RoundUp<int64_t>(largest, kMemoryAlignment)};
    int64_t longest = 0;
    for (size_t axis = 0; axis < output.Rank(); ++axis) {
      state.taps = std::max(state.taps, CheckedMultiply(output[axis], state.map.MaxTaps(axis)));
      longest = std::max(longest, output[axis]);
    }
    ExecutionData data{.kernel = Kernel(),
                       .scratch_bytes = ByteSize(DataType::kFloat32, {2, state.result_size}) +
                                        CheckedMultiply<size_t>(state.taps, sizeof(Tap)) +
                                        longest * sizeof(size_t)};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const ResizeMap map = state.map.Cropped(tensors);
    const PlannedTensor& output = tensors.Output();
    const Shape axes = OrderOf(map, tensors.Input(0).shape, output.shape);
    if (axes.Rank() == 0) {
      return CopyToDense(tensors.Input(0), output.data);
    }
    auto* results = static_cast<float*>(data.scratch);
    auto* taps = static_cast<Tap*>(static_cast<void*>(results + 2 * state.result_size));
    const TapTable table{taps, static_cast<size_t*>(static_cast<void*>(taps + state.taps))};
    PlannedTensor x = tensors.Input(0);
    for (size_t pass = 0; pass < axes.Rank(); ++pass) {
      Shape shape = x.shape;
      shape[axes[pass]] = output.shape[axes[pass]];
      void* to = pass + 1 == axes.Rank() ? output.data : results + pass % 2 * state.result_size;
      const PlannedTensor y = PlannedTensor::Dense(x.type, shape, to);
      Filter(map, axes[pass], table, x, y, context);
      x = y;
    }
    for (const int64_t axis : axes) {
      FillOutside(map, axis, output);
    }
  }

 private:
  struct State {
    ResizeMap map;
    int64_t result_size;
    int64_t taps = 0;
  };

  struct TapTable {
    Tap* taps;
    size_t* counts;
  };

  /// A pass along the last axis has no vectors, so it comes where the tensor is smallest.
  static Shape OrderOf(const ResizeMap& map, const Shape& input, const Shape& output) {
    Shape axes;
    const auto add = [&](size_t axis, bool shrinks) {
      if (!map.IsIdentity(axis) && (output[axis] < input[axis]) == shrinks) {
        axes.Append(static_cast<int64_t>(axis));
      }
    };
    for (size_t axis = 0; axis < input.Rank(); ++axis) {
      add(axis, true);
    }
    for (size_t axis = input.Rank(); axis-- > 0;) {
      add(axis, false);
    }
    return axes;
  }

  static void Filter(const ResizeMap& map, size_t axis, const TapTable& table, const PlannedTensor& x,
                     const PlannedTensor& y, const RunContext& context) {
    const int64_t length = y.shape[axis];
    const int64_t chunk = SizeOfAxes(y.shape, axis + 1, y.shape.Rank());
    const int64_t most = map.MaxTaps(axis);
    for (int64_t position = 0; position < length; ++position) {
      size_t& count = table.counts[position] = 0;
      if (!map.IsOutside(axis, position)) {
        map.ForEachTap(axis, position, [&](int64_t input, double weight) {
          table.taps[position * most + count++] = {input * chunk, weight};
        });
      }
    }
    const auto share = [&](int64_t begin, int64_t end, size_t /*worker*/) {
      const int64_t line_size = x.shape[axis] * chunk;
      const float* line = x.As<const float>() + begin / length * line_size;
      for (int64_t item = begin, position = begin % length; item < end; ++item) {
        Blend(line, {table.taps + position * most, table.counts[position]}, chunk, false,
              y.As<float>() + item * chunk);
        if (++position == length) {
          position = 0;
          line += line_size;
        }
      }
    };
    ForEachShare(context, y.shape.Elements() / chunk, chunk * most, share);
  }

  void FillOutside(const ResizeMap& map, size_t axis, const PlannedTensor& y) const {
    const int64_t length = y.shape[axis];
    const int64_t chunk = SizeOfAxes(y.shape, axis + 1, y.shape.Rank());
    for (int64_t position = 0; position < length; ++position) {
      const int64_t lines = map.IsOutside(axis, position) ? SizeOfAxes(y.shape, 0, axis) : 0;
      for (int64_t line = 0; line < lines; ++line) {
        std::fill_n(y.As<float>() + (line * length + position) * chunk, chunk, fill_);
      }
    }
  }

  Attributes attributes_;
  float fill_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateResize(const Offer& offer) {
  if (offer.node.op == "QuantizedResize") {
    const std::optional<Dims>& dims = offer.node.inputs[0].type->dims;
    const bool is_taken = dims && !dims->empty() && ResizeMap::IsSimple(offer.node.attributes) &&
                          offer.node.attributes.String("mode") == "linear";
    return is_taken ? std::make_unique<Resize>(offer, "integer_resize", true) : nullptr;
  }
  if (offer.node.op != "Resize") {
    return nullptr;
  }
  const bool is_f32 = offer.node.outputs[0].element == DataType::kFloat32;
  if (!ResizeMap::IsSimple(offer.node.attributes)) {
    return is_f32 ? std::make_unique<SeparableResize>(offer) : nullptr;
  }
  const bool is_linear = offer.node.attributes.String("mode") == "linear";
  return !is_linear || is_f32
             ? std::make_unique<Resize>(offer, is_linear ? "resize.linear" : "resize.nearest", is_linear)
             : nullptr;
}

}  // namespace plait::cpu

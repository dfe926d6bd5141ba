// Transforms, windows and filter banks, and the sources of noise.
#include <array>
#include <limits>
#include <numbers>

#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Value Number(Node& node, size_t input, DataType type) {
  return node.AsScalar(node.Cast(node.Input(input), type));
}

Values Dft(Node& node) {
  const Value x = node.Input(0);
  const Value axis = node.Opset() < 20 ? node.List({node.Int("axis", 1)}) : node.OptionalInput(2);
  const Value y =
      node.Op("Dft", {node.Widen(x), axis ? axis : node.List({-2}), node.OptionalInput(1)},
              {{"inverse", int64_t{node.Flag("inverse")}}, {"onesided", int64_t{node.Flag("onesided")}}});
  return {node.Cast(y, node.ElementOf(x))};
}

Value FrameLength(Node& node, Value signal, Value window) {
  if (node.OptionalInput(3)) {
    return node.Unsqueeze(Number(node, 3, DataType::kInt64), 0);
  }
  return window ? node.Extent(window, 0) : node.Extent(signal, 1);
}

/// PyTorch exports a bin's phase as atan(imaginary / real). That is NaN for a bin that cancels exactly, as
/// those of a constant frame do in a fast transform, and one NaN spoils a vocoder's whole output. Adding the
/// smallest normal number to the real part gives such a bin the phase 0, as in PyTorch, and is lost in any
/// other's rounding.
Value NeverZero(Node& node, Value spectrum) {
  if (!node.GetImporter().IsFromPyTorch()) {
    return spectrum;
  }
  const Value nudge = node.FloatList({std::numeric_limits<float>::min(), 0});
  return node.Op("Add", {spectrum, node.Cast(nudge, node.ElementOf(spectrum))});
}

Values Stft(Node& node) {
  Value signal = node.Widen(node.Input(0));
  // PyTorch's exporter leaves out the last axis of a real signal.
  signal =
      node.RankOf(signal).value_or(2) == 2 ? node.Op("Reshape", {signal, node.List({0, 0, -1})}) : signal;
  const Value step = Number(node, 1, DataType::kInt64);
  if (node.NumberOf(node.Input(1)).value_or(1) < 1) {
    Fail(ErrorCode::kMalformedModel, "frame_step must be positive");
  }
  const Value window = node.OptionalInput(2);
  const Value length = FrameLength(node, signal, window);
  const Value limit = node.AsScalar(Plus(node, node.Op("Sub", {node.Extent(signal, 1), length}), 1));
  const Value starts = node.Op("Range", {node.Like(0, step), limit, node.Op("Relu", {step})});
  const Value positions = node.Op("Add", {node.Unsqueeze(starts, 1), node.Iota(length)});
  Value frames = node.Op("Gather", {signal, positions}, {{"axis", 1}});
  if (window) {
    frames =
        node.Op("Mul", {frames, node.Reshape(node.Widen(window), node.Concat({length, node.List({1})}))});
  }
  const Value y =
      node.Op("Dft", {frames, node.List({2})}, {{"onesided", int64_t{node.Flag("onesided", true)}}});
  return {node.Cast(NeverZero(node, y), node.ElementOf(node.Input(0)))};
}

/// Windows and filter banks are computed in f64. They are constants in nearly every model.
Values AsOutputType(Node& node, Value y) {
  return {node.Cast(y, TypeAttribute(node, "output_datatype", DataType::kFloat32))};
}

/// a0 - a1 cos(t) + a2 cos(2t), over one turn of t.
Values CosineWindow(Node& node, double a0, double a1, double a2 = 0) {
  const Value size = Number(node, 0, DataType::kFloat64);
  const Value period = node.Flag("periodic", true) ? size : Plus(node, size, -1);
  const Value angles = node.Op("Div", {Times(node, node.Iota(size), kTurn), period});
  const Value first = Times(node, node.Op("Cos", {angles}), a1);
  const Value second = Times(node, node.Op("Cos", {Times(node, angles, 2)}), a2);
  return AsOutputType(node, Plus(node, node.Op("Sub", {second, first}), a0));
}

/// The spectrogram bins at which the triangles start, peak and end: two more than there are triangles.
Value MelEdges(Node& node, Value dft_length) {
  constexpr double kBreakHertz = 700;
  const auto input = [&](size_t index) { return Number(node, index, DataType::kFloat64); };
  // The mel scale, less a constant factor that would cancel.
  const auto pitch = [&](Value hertz) {
    return node.Op("Log", {Plus(node, Times(node, hertz, 1 / kBreakHertz), 1)});
  };
  const Value count = Plus(node, input(0), 2);
  const Value step = node.Op("Div", {node.Op("Sub", {pitch(input(4)), pitch(input(3))}), count});
  // Growth from the lower edge keeps that one exact, which matters where it is the border of a bin.
  const Value growth = node.Op("Exp", {node.Op("Mul", {node.Iota(count), step})});
  const Value hertz = Plus(node, node.Op("Mul", {growth, Plus(node, input(3), kBreakHertz)}), -kBreakHertz);
  return node.Op("Floor", {node.Op("Div", {node.Op("Mul", {hertz, Plus(node, dft_length, 1)}), input(2)})});
}

Values MelWeightMatrix(Node& node) {
  const Value dft_length = Number(node, 1, DataType::kFloat64);
  const Value count = Plus(node, node.Op("Floor", {Times(node, dft_length, 0.5)}), 1);
  const auto whole = [&](Value x) { return node.Cast(x, DataType::kInt64); };
  const Value edges =
      node.Cast(InRange(node, whole(MelEdges(node, dft_length)), whole(count)), DataType::kFloat64);
  const Value peaks = node.Slice(edges, 0, 1, -1);
  const Value bins = node.Unsqueeze(node.Iota(count), 1);
  const Value feet = node.Op("Where", {node.Op("Less", {bins, peaks}), node.Slice(edges, 0, 0, -2),
                                       node.Slice(edges, 0, 2, kToEnd)});
  // A side of no width gives -infinity beside the peak, and NaN on it.
  const auto from_peak = [&](Value x) { return node.Op("Abs", {node.Op("Sub", {x, peaks})}); };
  const Value one = node.Like(1, bins);
  const Value heights =
      node.Op("Relu", {node.Op("Sub", {one, node.Op("Div", {from_peak(bins), from_peak(feet)})})});
  return AsOutputType(node, node.Op("Where", {node.Op("Equal", {bins, peaks}), one, heights}));
}

Value UniformNoise(Node& node, Value shape) {
  const double low = node.Float("low", 0);
  return Plus(node, Times(node, Uniform(node, shape), node.Float("high", 1) - low), low);
}

/// The Box-Muller transform.
Value NormalNoise(Node& node, Value shape) {
  const Value above_zero = Plus(node, Uniform(node, shape, 0), 0x1p-24);
  const Value radius = node.Op("Sqrt", {Times(node, node.Op("Log", {above_zero}), -2)});
  const Value normal =
      node.Op("Mul", {radius, node.Op("Cos", {Times(node, Uniform(node, shape, 1), kTurn)})});
  return Plus(node, Times(node, normal, node.Float("scale", 1)), node.Float("mean", 0));
}

template <Value (*kDraw)(Node& node, Value shape)>
Values Noise(Node& node) {
  return {node.Cast(kDraw(node, node.List(node.Ints("shape"))),
                    TypeAttribute(node, "dtype", DataType::kFloat32))};
}

template <Value (*kDraw)(Node& node, Value shape)>
Values NoiseLike(Node& node) {
  const Value x = node.Input(0);
  return {node.Cast(kDraw(node, node.Op("Shape", {x})), TypeAttribute(node, "dtype", node.ElementOf(x)))};
}

Value Trials(Node& node, Value shape) {
  return node.Op("Less", {Uniform(node, shape), node.Cast(node.Input(0), DataType::kFloat32)});
}

/// A sample is the number of classes whose running total of probability it has reached.
Values Multinomial(Node& node) {
  const Value logits = node.Cast(node.Input(0), DataType::kFloat32);
  const Value totals = node.Unsqueeze(node.Op("CumSum", {node.Op("Softmax", {logits}), node.List({1})}), 1);
  const Value shape = node.Concat({node.Extent(logits, 0), node.List({node.Int("sample_size", 1), 1})});
  // The last total may miss 1 by a rounding.
  const Value draws = node.Op("Mul", {Uniform(node, shape), node.Slice(totals, 2, -1, kToEnd)});
  const Value reached = node.Cast(node.Op("LessOrEqual", {totals, draws}), DataType::kInt32);
  return {node.Cast(node.Squeeze(node.Op("ReduceSum", {reached, node.List({2})}), 2),
                    TypeAttribute(node, "dtype", DataType::kInt32))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Bernoulli", NoiseLike<Trials>},
    {"BlackmanWindow", [](Node& node) { return CosineWindow(node, 0.42, 0.5, 0.08); }},
    {"DFT", Dft},
    {"HammingWindow", [](Node& node) { return CosineWindow(node, 25.0 / 46, 21.0 / 46); }},
    {"HannWindow", [](Node& node) { return CosineWindow(node, 0.5, 0.5); }},
    {"MelWeightMatrix", MelWeightMatrix},
    {"Multinomial", Multinomial},
    {"RandomNormal", Noise<NormalNoise>},
    {"RandomNormalLike", NoiseLike<NormalNoise>},
    {"RandomUniform", Noise<UniformNoise>},
    {"RandomUniformLike", NoiseLike<UniformNoise>},
    {"STFT", Stft},
});

}  // namespace

Operators SignalOperators() {
  return kOperators;
}

}  // namespace plait::onnx

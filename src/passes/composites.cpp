#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "core/element.hpp"
#include "core/strides.hpp"
#include "graph/infer.hpp"
#include "passes/rule.hpp"

namespace plait {
namespace {

enum : Tag { kX, kMean, kVariance, kEpsilon, kNorm, kChannels, kGate, kScale };
// For the rule about one-hot rows.
enum : Tag { kClasses = kX + 1, kTable };

bool IsOverLastAxis(const Match& match, Tag tag) {
  const GraphNode mean = match.Node(tag);
  const std::optional<Dims>& dims = match.Type(tag).dims;
  const std::optional<Dims> axes =
      mean.HasInput(1) ? ContentsOf(match.ValueOf(mean.inputs[1])) : std::nullopt;
  return axes == Dims{-1} || (dims && axes == Dims{std::ssize(*dims) - 1});
}

Rule LayerNormRule() {
  const Pattern x = AnyValue(kX);
  const Pattern centred = NodeOf("Sub", {x, NodeOf("ReduceMean", {x}, kMean)});
  const Pattern square = OneOf({NodeOf("Pow", {centred, Scalar(2)}), NodeOf("Mul", {centred, centred})});
  const Pattern variance = NodeOf("ReduceMean", {square}, kVariance);
  return {NodeOf("Div", {centred, NodeOf("Sqrt", {NodeOf("Add", {variance, AnyConstant(kEpsilon)})})}),
          [](const Match& match) {
            return ScalarOf(match.ValueOf(match[kEpsilon])) && IsOverLastAxis(match, kMean) &&
                   IsOverLastAxis(match, kVariance);
          },
          [](const Match& match, Rewriter& graph) {
            const double epsilon = ScalarOf(match.ValueOf(match[kEpsilon])).value();
            return graph.Emit("LayerNorm", {match[kX]}, {{"epsilon", epsilon}}, match.Node(kMean).name);
          }};
}

/// Takes a per-channel Mul or Add into input `kSlot` of the LayerNorm before it.
template <size_t kSlot>
Rule LayerNormAffineRule(std::string_view op) {
  return {NodeOf(op, {NodeOf("LayerNorm", {}, kNorm), AnyConstant(kChannels)}),
          [](const Match& match) {
            return match.Node(kNorm).inputs.size() <= kSlot &&
                   IsPerChannel(match.ValueOf(match[kChannels]), match.Type(kNorm));
          },
          [](const Match& match, Rewriter& graph) {
            GraphNode norm = match.Node(kNorm);
            norm.inputs.resize(kSlot, kNoValue);
            norm.inputs.push_back(
                AsChannelVector(graph, match[kChannels], match.Type(kNorm).dims->back().Size()));
            return graph.Emit("LayerNorm", norm.inputs, norm.attributes, norm.name);
          }};
}

/// a * b * c, grouped in any way.
Pattern ProductOf(const Pattern& a, const Pattern& b, const Pattern& c) {
  return OneOf({NodeOf("Mul", {NodeOf("Mul", {a, b}), c}), NodeOf("Mul", {NodeOf("Mul", {a, c}), b}),
                NodeOf("Mul", {NodeOf("Mul", {b, c}), a})});
}

Pattern DividedBy(const Pattern& value, double divisor) {
  return OneOf({NodeOf("Div", {value, Scalar(divisor)}), NodeOf("Mul", {value, Scalar(1 / divisor)})});
}

/// x (1 + curve) / 2.
Pattern GeluWith(const Pattern& curve) {
  return ProductOf(AnyValue(kX), NodeOf("Add", {curve, Scalar(1)}), Scalar(0.5));
}

Pattern TanhCurve() {
  const Pattern x = AnyValue(kX);
  const Pattern cube = OneOf({NodeOf("Pow", {x, Scalar(3)}), NodeOf("Mul", {x, NodeOf("Mul", {x, x})})});
  const Pattern factor = Scalar(0.044715);
  const Pattern term = OneOf(
      {NodeOf("Mul", {cube, factor}), NodeOf("Mul", {x, NodeOf("Mul", {x, NodeOf("Mul", {x, factor})})})});
  const Pattern polynomial = NodeOf("Add", {x, term});
  return NodeOf("Tanh",
                {NodeOf("Mul", {polynomial, Scalar(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)})});
}

bool GateHas(const Match& match, double alpha, double beta) {
  const Attributes attributes = match.Node(kGate).attributes;
  return IsClose(attributes.Float("alpha"), alpha) && IsClose(attributes.Float("beta"), beta);
}

ValueId Activate(std::string_view op, const Match& match, Rewriter& graph) {
  return graph.Emit(op, {match[kX]}, {}, match.Root().name);
}

/// A PRelu whose slopes are at most 1 is the greater of x and x times the slope, which takes one pass less.
/// A slope of 0 would make a NaN of infinity.
Rule GentleSlopesRule() {
  const Pattern x = AnyValue(kX);
  return {NodeOf("Where", {NodeOf("Less", {x, Scalar(0)}), NodeOf("Mul", {x, AnyConstant(kScale)}), x}),
          [](const Match& match) {
            const PlannedTensor slopes = match.ValueOf(match[kScale]).AsTensor();
            for (int64_t index = 0; index < slopes.shape.Elements(); ++index) {
              const double slope = LoadFloat(slopes.type, slopes.data, index);
              if (!std::isfinite(slope) || slope > 1 || std::abs(slope) < std::numeric_limits<float>::min()) {
                return false;
              }
            }
            return true;
          },
          [](const Match& match, Rewriter& graph) {
            const std::string name = match.Root().name;
            return graph.Emit("Max", {graph.Emit("Mul", {match[kX], match[kScale]}, {}, name), match[kX]}, {},
                              name);
          }};
}

/// How dynamically quantised models turn the sums of an integer product into reals.
Rule DequantizeRule() {
  return {NodeOf("Mul", {NodeOf("Cast", {AnyValue(kX)}), AnyValue(kScale)}),
          [](const Match& match) {
            const ValueType& sums = match.Type(kX);
            return sums.element == DataType::kInt32 && match.RootType().element == DataType::kFloat32 &&
                   sums.dims && match.RootType().dims == sums.dims;
          },
          [](const Match& match, Rewriter& graph) {
            const ValueId zero = graph.Emit("Cast", {graph.Emit("Squeeze", {graph.Ints({0})})},
                                            {{"to", static_cast<int64_t>(DataType::kInt32)}});
            return graph.Emit("Dequantize", {match[kX], match[kScale], zero}, {}, match.Root().name);
          }};
}

/// Whether the constant is 0, 1, 2 and so on along its last axis, and has no other.
bool IsCount(const PlannedTensor& numbers) {
  const int64_t count = numbers.shape.Elements();
  const bool has_indices = numbers.type == DataType::kInt32 || numbers.type == DataType::kInt64;
  return has_indices && numbers.shape.Rank() > 0 && numbers.shape.Back() == count &&
         std::ranges::all_of(std::views::iota(int64_t{0}, count),
                             [&](int64_t i) { return IntAt(numbers, i) == i; });
}

/// A product of one-hot rows with a matrix picks the matrix's rows, unless zeros would meet an infinity.
bool PicksRows(const Match& match) {
  const PlannedTensor classes = match.ValueOf(match[kClasses]).AsTensor();
  const PlannedTensor table = match.ValueOf(match[kTable]).AsTensor();
  const std::optional<Dims>& dims = match.Type(kX).dims;
  const GraphNode product = match.Root();
  return IsCount(classes) && dims && dims->size() >= classes.shape.Rank() && dims->back() == 1 &&
         product.inputs.size() == 2 && product.attributes.String("activation") == "None" &&
         table.type == DataType::kFloat32 && table.shape.Rank() == 2 &&
         std::all_of(table.As<const float>(), table.As<const float>() + table.shape.Elements(),
                     [](float weight) { return std::isfinite(weight); }) &&
         match.Uses(match[kTable]) == 1;
}

/// An index that is none of the classes gets a row of zeros, which is added at the end, where -1 finds it
/// too.
ValueId PickRows(const Match& match, Rewriter& graph) {
  const int64_t classes = match.Type(kTable).dims.value()[0].Size();
  const std::string name = match.Root().name;
  const auto scalar = [&](int64_t value) { return graph.Emit("Squeeze", {graph.Ints({value})}); };
  const ValueId table = graph.Emit("Pad", {match[kTable], graph.Ints({0, 0, 1, 0})});
  ValueId indices = graph.Emit("Squeeze", {match[kX], graph.Ints({-1})}, {}, name);
  if (graph.TypeOf(indices).element != DataType::kInt64) {
    indices = graph.Emit("Cast", {indices}, {{"to", static_cast<int64_t>(DataType::kInt64)}}, name);
  }
  indices =
      graph.Emit("Min", {graph.Emit("Max", {indices, scalar(-1)}, {}, name), scalar(classes)}, {}, name);
  return graph.Emit("Gather", {table, indices}, {}, name);
}

Rule OneHotRule() {
  const Pattern rows = NodeOf("Cast", {NodeOf("Equal", {AnyValue(kX), AnyConstant(kClasses)})});
  return {NodeOf("MatMul", {rows, AnyConstant(kTable)}), PicksRows, PickRows};
}

}  // namespace

void RecognizeComposites(Graph& graph, const PassContext& context) {
  const Pattern x = AnyValue(kX);
  const Pattern clipped = NodeOf("Clip", {NodeOf("Add", {x, Scalar(3)})}, kGate);
  const auto hard_swish = [](const Match& match, Rewriter& to) { return Activate("HardSwish", match, to); };
  const Rule rules[] = {
      DequantizeRule(),
      OneHotRule(),
      GentleSlopesRule(),
      LayerNormRule(),
      LayerNormAffineRule<1>("Mul"),
      LayerNormAffineRule<2>("Add"),
      {GeluWith(NodeOf("Erf", {DividedBy(x, std::numbers::sqrt2)})), nullptr,
       [](const Match& match, Rewriter& to) { return Activate("Gelu", match, to); }},
      {GeluWith(TanhCurve()), nullptr,
       [](const Match& match, Rewriter& to) { return Activate("GeluTanh", match, to); }},
      {NodeOf("Mul", {x, NodeOf("Sigmoid", {x})}), nullptr,
       [](const Match& match, Rewriter& to) { return Activate("Swish", match, to); }},
      {NodeOf("Mul", {x, NodeOf("HardSigmoid", {x}, kGate)}),
       [](const Match& match) { return GateHas(match, 1.0 / 6, 0.5); }, hard_swish},
      {OneOf({DividedBy(NodeOf("Mul", {x, clipped}), 6), NodeOf("Mul", {x, DividedBy(clipped, 6)})}),
       [](const Match& match) { return GateHas(match, 0, 6); }, hard_swish},
  };
  ApplyRules(graph, context, rules);
}

}  // namespace plait

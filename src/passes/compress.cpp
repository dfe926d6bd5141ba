#include "passes/compress.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/bytes.hpp"
#include "core/element.hpp"

namespace plait {
namespace {

constexpr auto kFloat32 = DataType::kFloat32;
constexpr auto kFloat16 = DataType::kFloat16;

// A node and the padding of its buffers take about 250 bytes of a file.
constexpr int64_t kFewestElements = 256;
// Below this, a channel's scale takes much of what its weights save.
constexpr int64_t kFewestInChannel = 8;
// Twice f16's rounding. Only weights that are too large or too small for it change by more.
constexpr double kLargestHalfError = 0x1p-10;

/// A node of constants that stands for one of f32.
struct Replacement {
  std::string_view op;
  std::vector<GraphValue> inputs;
  Attributes attributes;
};

/// Gives what is to stand for a constant at this input of the node, or null. It stays the caller's.
using Choose =
    std::function<const Replacement*(const GraphNode& node, size_t input, const GraphValue& constant)>;

bool IsCandidate(const GraphValue& value) {
  return value.IsConstant() && value.type.element == kFloat32 &&
         value.AsTensor().shape.Elements() >= kFewestElements;
}

std::span<const float> FloatsOf(const GraphValue& constant) {
  const PlannedTensor tensor = constant.AsTensor();
  return {tensor.As<const float>(), static_cast<size_t>(tensor.shape.Elements())};
}

GraphValue NewConstant(DataType type, const Shape& shape) {
  return {.type = ValueType::Of(type, shape), .data = AllocateBytes(ByteSize(type, shape))};
}

void Replace(Graph& graph, const Choose& choose) {
  std::map<const Replacement*, ValueId> made;
  for (GraphNode& node : std::exchange(graph.nodes, {})) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const bool is_candidate = node.HasInput(input) && IsCandidate(graph.values[node.inputs[input]]);
      const Replacement* replacement =
          is_candidate ? choose(node, input, graph.values[node.inputs[input]]) : nullptr;
      if (replacement == nullptr) {
        continue;
      }
      if (!made.contains(replacement)) {
        GraphNode widening{
            .op = &GetOp(replacement->op), .name = node.name, .attributes = replacement->attributes};
        for (const GraphValue& constant : replacement->inputs) {
          widening.inputs.push_back(graph.AddValue(constant));
        }
        widening.outputs = {made[replacement] = graph.AddValue({})};
        graph.nodes.push_back(std::move(widening));
      }
      node.inputs[input] = made[replacement];
    }
    std::ranges::for_each(node.bodies, [&](Graph& body) { Replace(body, choose); });
    graph.nodes.push_back(std::move(node));
  }
}

/// The axis of the output channels, or of a table's rows, if this input of the node is weights.
std::optional<size_t> ChannelAxis(const GraphNode& node, size_t input, size_t rank) {
  if (rank < 2 || node.is_ill_formed) {
    return std::nullopt;
  }
  if (node.Is("MatMul") && input < 2) {
    return input == 0 ? rank - 2 : rank - 1;
  }
  if (node.Is("Gather") && input == 0) {
    const int64_t axis = node.attributes.Int("axis");
    return axis < 0 ? axis + rank : axis;
  }
  const bool is_convolution = node.op->Is(kHasEpilogue) && node.op->Is(kChannelsLast);
  const bool is_recurrent = node.op->custom == nullptr && node.attributes.Find("candidate") != nullptr;
  return ((is_convolution || is_recurrent) && input == 1) || (is_recurrent && input == 2)
             ? std::optional<size_t>(0)
             : std::nullopt;
}

/// Adds the elements of the constants that something reads other than as weights. The file needs those as
/// they are, so a compressed copy would only add to it.
void FindOtherUses(const Graph& graph, std::set<const std::byte*>& used) {
  for (const GraphNode& node : graph.nodes) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const GraphValue* value = node.HasInput(input) ? &graph.values[node.inputs[input]] : nullptr;
      if (value != nullptr && value->IsConstant() &&
          !ChannelAxis(node, input, value->AsTensor().shape.Rank())) {
        used.insert(value->data.get());
      }
    }
    std::ranges::for_each(node.bodies, [&](const Graph& body) { FindOtherUses(body, used); });
  }
  for (const ValueId output : graph.outputs) {
    used.insert(graph.values[output].data.get());
  }
}

class ErrorMeter {
 public:
  void Add(double weight, double stored) {
    norm_ += weight * weight;
    change_ += (stored - weight) * (stored - weight);
    largest_ = std::max(largest_, std::abs(stored - weight));
  }
  double Relative() const { return change_ == 0 ? 0 : std::sqrt(change_ / norm_); }
  double Largest() const { return largest_; }

 private:
  double norm_ = 0;
  double change_ = 0;
  double largest_ = 0;
};

Replacement CastOf(GraphValue halves) {
  return {"Cast", {std::move(halves)}, {{"to", static_cast<int64_t>(kFloat32)}}};
}

std::optional<Replacement> ToHalves(const GraphValue& weights, ErrorMeter& meter) {
  GraphValue halves = NewConstant(kFloat16, weights.AsTensor().shape);
  void* data = halves.AsTensor().data;
  int64_t index = 0;
  for (const float weight : FloatsOf(weights)) {
    StoreFloat(kFloat16, data, index, weight);
    meter.Add(weight, LoadFloat(kFloat16, data, index++));
  }
  return meter.Relative() <= kLargestHalfError ? std::optional(CastOf(std::move(halves))) : std::nullopt;
}

std::optional<Replacement> ToExactHalves(const GraphValue& constant) {
  const auto is_exact = [](float value) {
    uint16_t half = 0;
    StoreFloat(kFloat16, &half, 0, value);
    return std::bit_cast<uint32_t>(static_cast<float>(LoadFloat(kFloat16, &half, 0))) ==
           std::bit_cast<uint32_t>(value);
  };
  ErrorMeter meter;
  return std::ranges::all_of(FloatsOf(constant), is_exact) ? ToHalves(constant, meter) : std::nullopt;
}

/// Symmetric, so that the kernels need no zero point.
std::optional<Replacement> ToBytes(const GraphValue& weights, size_t axis, ErrorMeter& meter) {
  const Shape shape = weights.AsTensor().shape;
  const std::span<const float> floats = FloatsOf(weights);
  if (shape.Elements() / shape[axis] < kFewestInChannel) {
    return std::nullopt;
  }
  const int64_t run = Shape(std::span(shape.begin() + axis + 1, shape.end())).Elements();
  const auto channel_of = [&](size_t index) { return index / run % shape[axis]; };
  Shape layout = Shape::Filled(shape.Rank() - axis, 1);
  layout[0] = shape[axis];
  Replacement replacement{
      "Dequantize",
      {NewConstant(DataType::kInt8, shape), NewConstant(kFloat32, layout), NewConstant(DataType::kInt8, {})}};
  auto* integers = replacement.inputs[0].AsTensor().As<int8_t>();
  const std::span scales(replacement.inputs[1].AsTensor().As<float>(), shape[axis]);
  for (size_t index = 0; index < floats.size(); ++index) {
    float& largest = scales[channel_of(index)];
    largest = std::max(largest, std::abs(floats[index]));
  }
  for (float& scale : scales) {
    scale = std::max(scale / INT8_MAX, FLT_MIN);
  }
  for (size_t index = 0; index < floats.size(); ++index) {
    const float scale = scales[channel_of(index)];
    const float steps = std::nearbyint(floats[index] / scale);
    integers[index] = static_cast<int8_t>(steps);
    meter.Add(floats[index], steps * scale);
  }
  return std::isfinite(meter.Largest()) ? std::optional(std::move(replacement)) : std::nullopt;
}

/// Tied weights, and those that nested graphs repeat, are worked on once.
class Replacements {
 public:
  template <class Make>
  const Replacement* Find(const GraphValue& constant, size_t axis, const Make& make) {
    const auto [entry, is_new] = made_.try_emplace({constant.data.get(), ToString(constant.type), axis});
    if (is_new) {
      entry->second = make();
    }
    return entry->second ? &*entry->second : nullptr;
  }

 private:
  std::map<std::tuple<const std::byte*, std::string, size_t>, std::optional<Replacement>> made_;
};

/// Replace() leaves the old constants behind. A model that is kept in memory must not hold on to them.
void DropUnusedConstants(Graph& graph) {
  std::set<ValueId> used(graph.outputs.begin(), graph.outputs.end());
  for (GraphNode& node : graph.nodes) {
    used.insert(node.inputs.begin(), node.inputs.end());
    std::ranges::for_each(node.bodies, DropUnusedConstants);
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!used.contains(id)) {
      graph.values[id].data.reset();
    }
  }
}

void ReplaceAll(ModelData& model, const Choose& choose) {
  Replace(model.graph, choose);
  DropUnusedConstants(model.graph);
  VerifyAndInfer(model);
}

}  // namespace

std::vector<WeightChange> CompressWeights(ModelData& model, WeightFormat format) {
  std::set<const std::byte*> needed_whole;
  FindOtherUses(model.graph, needed_whole);
  std::vector<WeightChange> changes;
  Replacements replacements;
  ReplaceAll(model,
             [&](const GraphNode& node, size_t input, const GraphValue& weights) -> const Replacement* {
               const std::optional<size_t> axis = ChannelAxis(node, input, weights.AsTensor().shape.Rank());
               if (!axis || needed_whole.contains(weights.data.get())) {
                 return nullptr;
               }
               const bool is_int8 = format == WeightFormat::kInt8;
               return replacements.Find(weights, is_int8 ? *axis : 0, [&]() -> std::optional<Replacement> {
                 const std::span<const float> floats = FloatsOf(weights);
                 if (!std::ranges::all_of(floats, [](float weight) { return std::isfinite(weight); })) {
                   return std::nullopt;
                 }
                 ErrorMeter meter;
                 std::optional<Replacement> made =
                     is_int8 ? ToBytes(weights, *axis, meter) : ToHalves(weights, meter);
                 if (made && meter.Largest() > 0) {
                   changes.push_back({node.name.empty() ? std::string(node.op->name) : node.name,
                                      std::ssize(floats), meter.Relative(), meter.Largest()});
                 }
                 return made;
               });
             });
  return changes;
}

void KeepHalves(ModelData& model) {
  Replacements replacements;
  ReplaceAll(model, [&](const GraphNode& /*node*/, size_t /*input*/, const GraphValue& constant) {
    return replacements.Find(constant, 0, [&] { return ToExactHalves(constant); });
  });
}

}  // namespace plait

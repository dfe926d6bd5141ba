#include <cmath>

#include "core/element.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/weight_only.hpp"
#include "passes/rule.hpp"

namespace plait {
namespace {

enum : Tag { kProduct, kOther };
constexpr size_t kWeightsInput = 1;
// Fusion reorders a sum. That shows with a large addend, and models that round by adding and then subtracting
// one rely on the order.
constexpr double kLargestAddend = 0x1p12;
// A larger scale could make a weight infinite, and with it a sum NaN.
constexpr double kLargestScale = 0x1p24;

/// Whether more can still be added to the product, before any activation. No tuned kernel has an epilogue in
/// f64.
bool IsOpen(const Match& match) {
  const DataType type = match.Type(kProduct).element;
  return IsFloat(type) && type != DataType::kFloat64 &&
         match.Node(kProduct).attributes.String("activation") == "None";
}

ValueId Reemit(Rewriter& graph, const GraphNode& product) {
  return graph.Emit(product.op->name, product.inputs, product.attributes, product.name);
}

void SetInput(GraphNode& node, size_t index, ValueId value) {
  node.inputs.resize(std::max(node.inputs.size(), index + 1), kNoValue);
  node.inputs[index] = value;
}

ValueId ChannelVector(const Match& match, Rewriter& graph) {
  return AsChannelVector(graph, match[kOther], match.Type(kProduct).dims->back().Size());
}

/// Whether the other operand, if it is a constant, has no element of greater magnitude.
bool IsWithin(const Match& match, double limit) {
  const GraphValue& other = match.ValueOf(match[kOther]);
  const int64_t count = other.IsConstant() ? other.AsTensor().shape.Elements() : 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!(std::abs(LoadFloat(other.type.element, other.data.get(), i)) <= limit)) {
      return false;
    }
  }
  return true;
}

bool FitsChannels(const Match& match) {
  return IsOpen(match) && IsPerChannel(match.ValueOf(match[kOther]), match.Type(kProduct));
}

bool CanTakeBias(const Match& match) {
  return FitsChannels(match) && IsWithin(match, kLargestAddend);
}

ValueId TakeBias(const Match& match, Rewriter& graph) {
  GraphNode product = match.Node(kProduct);
  const ValueId bias = ChannelVector(match, graph);
  SetInput(product, kBiasInput,
           product.HasInput(kBiasInput) ? graph.Emit("Add", {product.inputs[kBiasInput], bias}) : bias);
  return Reemit(graph, product);
}

/// Quantised weights are scaled through their own scale.
size_t ScaledInput(const GraphNode& product) {
  return product.op->name.starts_with("WeightOnly") ? kWeightScaleInput : kWeightsInput;
}

/// Scaled 16-bit weights could lose their last bits, and tied ones would be stored twice.
bool CanTakeScale(const Match& match) {
  const GraphNode product = match.Node(kProduct);
  const ValueId scaled = product.inputs[ScaledInput(product)];
  const GraphValue& weights = match.ValueOf(scaled);
  return FitsChannels(match) && IsWithin(match, kLargestScale) && !product.HasInput(kResidualInput) &&
         weights.IsConstant() && match.Uses(scaled) == 1 && weights.type.dims->size() > 1 &&
         BitsOf(weights.type.element) >= 32;
}

ValueId TakeScale(const Match& match, Rewriter& graph) {
  GraphNode product = match.Node(kProduct);
  const ValueId scale = ChannelVector(match, graph);
  ValueId& weights = product.inputs[ScaledInput(product)];
  // The output channel is the first axis of a convolution's weights, and the last of a matrix or a scale.
  const bool is_first = product.op->Is(kChannelsLast) && ScaledInput(product) == kWeightsInput;
  std::vector<int64_t> shape(is_first ? graph.TypeOf(weights).dims->size() : 1, 1);
  shape[0] = -1;
  weights = graph.Emit("Mul", {weights, graph.Emit("Reshape", {scale, graph.Ints(shape)})});
  if (product.HasInput(kBiasInput)) {
    product.inputs[kBiasInput] = graph.Emit("Mul", {product.inputs[kBiasInput], scale});
  }
  return Reemit(graph, product);
}

/// Add broadcasts both ways, so the sum must be known to have the product's shape.
bool CanTakeResidual(const Match& match) {
  if (!IsOpen(match) || match.Node(kProduct).HasInput(kResidualInput) || !match.RootType().dims) {
    return false;
  }
  return match.RootType() == match.Type(kProduct) && IsWithin(match, kLargestAddend);
}

ValueId TakeResidual(const Match& match, Rewriter& graph) {
  GraphNode product = match.Node(kProduct);
  SetInput(product, kResidualInput, match[kOther]);
  return Reemit(graph, product);
}

ValueId TakeActivation(const Match& match, Rewriter& graph) {
  GraphNode product = match.Node(kProduct);
  const GraphNode root = match.Root();
  const Activation activation = ActivationOf(root.op->name, root.attributes);
  product.attributes.Set("activation", std::string(root.op->name));
  product.attributes.Set("alpha", activation.alpha);
  product.attributes.Set("beta", activation.beta);
  return Reemit(graph, product);
}

}  // namespace

void FuseEpilogues(Graph& graph, const PassContext& context) {
  const Pattern product = NodeWith(kHasEpilogue, {}, kProduct);
  const Rule rules[] = {
      {NodeOf("Mul", {product, AnyConstant(kOther)}), CanTakeScale, TakeScale},
      {NodeOf("Add", {product, AnyConstant(kOther)}), CanTakeBias, TakeBias},
      {NodeOf("Add", {product, AnyValue(kOther)}), CanTakeResidual, TakeResidual},
      {NodeWith(kActivation, {product}), IsOpen, TakeActivation},
  };
  ApplyRules(graph, context, rules);
}

}  // namespace plait

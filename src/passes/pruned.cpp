/// Finds the products that gain from skipping the zeros of their weights.
#include "graph/ops/pruned.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <set>

#include "core/attribute_value.hpp"
#include "graph/evaluate.hpp"
#include "graph/ops/integer.hpp"
#include "passes/rewriter.hpp"

namespace plait {
namespace {

using In = ProductInput;

/// No pruned kernel wins above this.
constexpr double kGreatestDensity = 0.6;
/// What an open size is tried with: a size at which a pruned kernel is at its best,
constexpr int64_t kManyRows = 256;
/// and those at which it is at its worst, since they are few or just overflow a vector.
constexpr int64_t kAwkwardRows[] = {1, 2, 3, 4, 6, 9, 17, 25, 33, 65};
/// A smaller gain is enough where it saves memory: a second form of the weights, or most of a lean layer.
constexpr double kLargestShareToSaveMemory = 0.8;
/// With no more than this density a layer is *lean*: it is pruned for its size as well, and keeps no second
/// form,
constexpr double kLeanDensity = 0.11;
/// unless all the network's weights are so few that this costs little.
constexpr size_t kFewWeightBytes = size_t{1} << 20;
/// The smallest feature maps that networks commonly have.
constexpr int64_t kLeastOpenPixels = 7;

/// A product, and the pruned node that would replace it. Its x is still that of the product.
struct Layer {
  WeightMatrix weights;
  bool has_weights_on_left;
  std::vector<int64_t> strides;  ///< Of a convolution that skips pixels.
  GraphNode pruned;

  bool CanJoinRun() const { return !has_weights_on_left && pruned.attributes.Int("or_plain") == 0; }
};

std::vector<int64_t> Axes(size_t count, int64_t first = 0) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

class Pruner {
 public:
  Pruner(Graph& graph, const PassContext& context)
      : graph_(graph), context_(context), rewriter_(graph, context, PruneWeights) {}

  void Run() {
    CountWeightBytes();
    for (const GraphNode& node : graph_.nodes) {
      if (std::optional<Layer> layer = FindLayer(node); layer && IsWorthIt(node, *layer)) {
        layers_.emplace(node.outputs[0], std::move(*layer));
      }
    }
    FindRuns();
    rewriter_.ForEachNode([&](const GraphNode& node) {
      if (const auto layer = layers_.find(node.outputs[0]); layer != layers_.end()) {
        rewriter_.Replace(node.outputs[0], layer->second.has_weights_on_left
                                               ? EmitWithWeightsOnLeft(node, layer->second.pruned)
                                               : EmitLayer(node, layer->second));
      }
    });
  }

 private:
  const ValueType& TypeOf(ValueId id) const { return graph_.values[id].type; }

  template <class Ask>
  auto AskAbout(const GraphNode& node, const ValueType& output, const Ask& ask) const {
    return ask(NodeInfo{node.op->name, node.attributes, OperandsOf(graph_, node.inputs), {&output, 1}});
  }

  std::optional<WeightMatrix> WeightsIn(const GraphNode& node) const {
    return node.op->Is(kHasEpilogue) && !node.is_ill_formed
               ? AskAbout(node, TypeOf(node.outputs[0]), WeightsOf)
               : std::nullopt;
  }

  void CountWeightBytes() {
    std::set<const void*> seen;
    for (const GraphNode& node : graph_.nodes) {
      if (const auto weights = WeightsIn(node); weights && seen.insert(weights->data).second) {
        weight_bytes_ += ByteSize(weights->type, {weights->depth, weights->columns});
      }
    }
  }

  /// A sample tells most dense weights without a pass over them. Steps of the golden ratio follow no pattern
  /// of theirs.
  static bool IsSurelyDense(const WeightMatrix& weights) {
    constexpr int64_t kSample = 256;
    // With the greatest density, four times as many are expected.
    constexpr int64_t kFewZeros = 25;
    const int64_t size = weights.depth * weights.columns;
    int64_t zeros = 0;
    for (int64_t i = 0; i < kSample; ++i) {
      const double share = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
      const auto at = static_cast<int64_t>(share * static_cast<double>(size));
      const int64_t column = weights.is_transposed ? at / weights.depth : at % weights.columns;
      const bool is_zero = weights.type == DataType::kFloat32
                               ? static_cast<const float*>(weights.data)[at] == 0
                               : weights.ByteAt(weights.data, at) == weights.ZeroPointOf(column);
      zeros += is_zero ? 1 : 0;
    }
    return zeros <= kFewZeros;
  }

  bool HasEnoughZeros(const WeightMatrix& weights) const {
    return context_.sparse_weights == SparseWeights::kAlways
               ? weights.Density() < 1
               : !IsSurelyDense(weights) && weights.Density() <= kGreatestDensity;
  }

  bool IsPointwise(const GraphNode& conv, const WeightMatrix& weights) const {
    const std::vector<int64_t>& pads = conv.attributes.Ints("pads");
    return TypeOf(conv.inputs[In::kWeights]).dims.value().back() == weights.depth &&
           conv.attributes.Int("groups") == 1 && std::ranges::count(pads, 0) == std::ssize(pads);
  }

  /// The same elements in another shape.
  ValueId Reshaped(ValueId constant, const Shape& shape) {
    const GraphValue value = graph_.values[constant];
    return graph_.AddConstant(value.type.element, shape, value.data);
  }

  /// Makes vectors of the zero points and the scales of the weights, if they are constant.
  bool FlattenParameters(GraphNode& pruned) {
    for (const size_t input : {In::kZeroOfWeights, In::kScaleOfWeights}) {
      const GraphValue& parameter = graph_.values[pruned.inputs[input]];
      if (!parameter.IsConstant()) {
        return false;
      }
      pruned.inputs[input] = Reshaped(pruned.inputs[input], {parameter.AsTensor().shape.Elements()});
    }
    return true;
  }

  std::optional<Layer> FindLayer(const GraphNode& node) {
    const std::optional<WeightMatrix> weights = WeightsIn(node);
    const bool is_conv = node.op->Is(kChannelsLast);
    if (!weights || (is_conv && !IsPointwise(node, *weights)) || !HasEnoughZeros(*weights)) {
      return std::nullopt;
    }
    const bool has_bytes = weights->type != DataType::kFloat32;
    Layer layer{*weights, AskAbout(node, TypeOf(node.outputs[0]), HasWeightsOnLeft)};
    GraphNode& pruned = layer.pruned;
    pruned = {&GetOp(has_bytes ? "PrunedQuantizedMatMul" : "PrunedMatMul"), node.name, node.inputs};
    pruned.attributes =
        CompleteAttributes(*pruned.op, {{"transpose_weights", weights->is_transposed ? 1 : 0}});
    for (const char* name : {"activation", "alpha", "beta"}) {
      pruned.attributes.Set(name, CopyOf(*node.attributes.Find(name)));
    }
    if (layer.has_weights_on_left) {
      pruned.inputs = {node.inputs[1], node.inputs[0]};
    }
    if (is_conv) {
      pruned.inputs[In::kWeights] = Reshaped(node.inputs[In::kWeights], {weights->columns, weights->depth});
      const std::vector<int64_t>& strides = node.attributes.Ints("strides");
      layer.strides =
          std::ranges::count(strides, 1) != std::ssize(strides) ? strides : std::vector<int64_t>();
    }
    const bool is_possible = TypeOf(node.outputs[0]).dims && (!has_bytes || FlattenParameters(pruned)) &&
                             AskAbout(pruned, TypeOf(node.outputs[0]), context_.takes);
    return is_possible ? std::optional(std::move(layer)) : std::nullopt;
  }

  /// The node's result, if the product of its open sizes were about `size`.
  ValueType ResultOfSize(const GraphNode& node, int64_t size) const {
    ValueType type = TypeOf(node.outputs[0]);
    Dims& dims = type.dims.value();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].IsKnown()) {
        dims[axis] = std::exchange(size, 1) * (axis > 0 && node.op->Is(kChannelsLast) ? kLeastOpenPixels : 1);
      }
    }
    return type;
  }

  static bool NeedsMorePasses(const GraphNode& node, const Layer& layer) {
    return !layer.strides.empty() ||
           (layer.has_weights_on_left && (node.HasInput(In::kBias) || node.HasInput(In::kResidual)));
  }

  /// Weights on the left of a batch would need both it and the result copied, which no gain is sure to pay
  /// for.
  bool IsBatchOnRight(const GraphNode& node, const Layer& layer) const {
    const Dims& dims = TypeOf(node.outputs[0]).dims.value();
    return layer.has_weights_on_left && dims.size() > 2 &&
           std::any_of(dims.begin(), dims.end() - 2, [](Dim size) { return size != 1; });
  }

  /// The pruned layer's estimated time over the dense one's.
  double ShareOfTime(const GraphNode& node, const Layer& layer, int64_t size) const {
    const auto estimate = [&](const NodeInfo& info) { return context_.estimate(info, weight_bytes_); };
    const ValueType result = ResultOfSize(node, size);
    const std::optional<double> dense = AskAbout(node, result, estimate);
    const std::optional<double> pruned = AskAbout(layer.pruned, result, estimate);
    // A copy or a sum beside the product at worst doubles its time.
    return dense && pruned ? *pruned / *dense * (NeedsMorePasses(node, layer) ? 2 : 1) : HUGE_VAL;
  }

  /// A layer that gains on some numbers of rows and not on others keeps its dense weights too.
  bool IsWorthIt(const GraphNode& node, Layer& layer) const {
    if (context_.sparse_weights == SparseWeights::kAlways) {
      return true;
    }
    const bool is_lean = layer.weights.Density() <= kLeanDensity && weight_bytes_ >= kFewWeightBytes;
    if (IsBatchOnRight(node, layer) ||
        ShareOfTime(node, layer, kManyRows) > (is_lean ? kLargestShareToSaveMemory : kLargestPrunedShare)) {
      return false;
    }
    const auto gains = [&](int64_t size) {
      return ShareOfTime(node, layer, size) <= kLargestShareToSaveMemory;
    };
    if (TypeOf(node.outputs[0]).StaticShape() || is_lean || std::ranges::all_of(kAwkwardRows, gains)) {
      return true;
    }
    layer.pruned.attributes.Set("or_plain", 1);
    layer.pruned.attributes.Set("network_bytes", static_cast<int64_t>(weight_bytes_));
    return !layer.weights.is_transposed;
  }

  /// A result that only other pruned layers multiply stays transposed, which is how their kernels want it.
  void FindRuns() {
    std::map<ValueId, int64_t> pruned_uses;
    for (const auto& [result, layer] : layers_) {
      pruned_uses[layer.pruned.inputs[In::kX]] += layer.CanJoinRun() && layer.strides.empty() ? 1 : 0;
    }
    for (auto& [result, layer] : layers_) {
      if (layer.CanJoinRun() && pruned_uses[result] == rewriter_.Uses(result) &&
          !layer.pruned.HasInput(In::kResidual)) {
        layer.pruned.attributes.Set("transpose_result", 1);
      }
    }
  }

  ValueId Transpose(ValueId value, const std::vector<int64_t>& order) {
    return rewriter_.Emit("Transpose", {value}, {{"perm", order}});
  }

  /// With the axes of the plain product, however it lies.
  ValueId EmitProduct(const GraphNode& pruned) {
    const ValueId result = rewriter_.Emit(pruned.op->name, pruned.inputs, pruned.attributes, pruned.name);
    if (pruned.attributes.Int("transpose_result") == 0) {
      return result;
    }
    std::vector<int64_t> order = Axes(TypeOf(result).dims.value().size(), 1);
    order.back() = 0;
    return Transpose(result, order);
  }

  ValueId EmitLayer(const GraphNode& node, const Layer& layer) {
    GraphNode pruned = layer.pruned;
    if (const size_t axes = layer.strides.size(); axes > 0) {
      pruned.inputs[In::kX] =
          rewriter_.Emit("Slice", {node.inputs[In::kX], rewriter_.Ints(std::vector<int64_t>(axes, 0)),
                                   rewriter_.Ints(std::vector<int64_t>(axes, INT64_MAX)),
                                   rewriter_.Ints(Axes(axes, 1)), rewriter_.Ints(layer.strides)});
    }
    return EmitProduct(pruned);
  }

  /// W x is the transpose of xᵀ Wᵀ. Its bias and residual lie across the pruned product's, so they follow it.
  ValueId EmitWithWeightsOnLeft(const GraphNode& node, GraphNode pruned) {
    std::vector<int64_t> swap = Axes(TypeOf(node.outputs[0]).dims.value().size());
    if (swap.size() > 1) {
      std::swap(swap.end()[-1], swap.end()[-2]);
    }
    const bool has_addends = node.HasInput(In::kBias) || node.HasInput(In::kResidual);
    pruned.inputs[In::kX] = Transpose(node.inputs[1], swap);
    pruned.attributes.Set("transpose_result", 1);
    if (has_addends) {
      pruned.attributes.Set("activation", "None");
    }
    ValueId result = Transpose(EmitProduct(pruned), swap);
    for (const size_t input : {In::kBias, In::kResidual}) {
      result = node.HasInput(input) ? rewriter_.Emit("Add", {result, node.inputs[input]}) : result;
    }
    return has_addends ? EmitActivation(result, node.attributes) : result;
  }

  ValueId EmitActivation(ValueId value, const Attributes& epilogue) {
    const std::string& name = epilogue.String("activation");
    if (name == "None") {
      return value;
    }
    Attributes attributes;
    for (const AttributeDef& attribute : GetOp(name).attributes) {
      attributes.Set(attribute.name, CopyOf(*epilogue.Find(attribute.name)));
    }
    return rewriter_.Emit(name, {value}, attributes);
  }

  Graph& graph_;
  const PassContext& context_;
  Rewriter rewriter_;
  size_t weight_bytes_ = 0;
  std::map<ValueId, Layer> layers_;  ///< By their results.
};

}  // namespace

void PruneWeights(Graph& graph, const PassContext& context) {
  Pruner(graph, context).Run();
  RemoveDeadCode(graph, context);
}

}  // namespace plait

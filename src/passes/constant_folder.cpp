#include "passes/constant_folder.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "core/bytes.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/strides.hpp"
#include "graph/evaluate.hpp"
#include "graph/infer_context.hpp"

namespace plait {
namespace {

// A result may have this many more elements than its inputs. Beyond that, as with a large Expand, the node
// takes less memory than its result would.
constexpr int64_t kMostGrowth = 1 << 16;

/// The reference backend packs nothing.
class NoWeights final : public ILoadContext {
 public:
  const void* Pack(const void* /*constant*/, std::string_view form, size_t /*bytes*/,
                   const std::function<void(void*)>& /*fill*/) override {
    Fail(ErrorCode::kInternal, "the constant folder was asked to pack {}", form);
  }
};

GraphValue NewConstant(const ValueType& type, const ByteSource& bytes) {
  return {.type = type, .data = bytes(ByteSize(type.element, type.StaticShape().value()))};
}

GraphValue FromContents(const ValueType& type, const std::vector<int64_t>& elements,
                        const ByteSource& bytes) {
  GraphValue constant = NewConstant(type, bytes);
  const PlannedTensor tensor = constant.AsTensor();
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    StoreInt(type.element, tensor.data, i, elements[i]);
  }
  return constant;
}

bool IsWorthComputing(const Graph& graph, const GraphNode& node) {
  int64_t budget = kMostGrowth;
  for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
    if (input != kNoValue && !graph.values[input].IsConstant()) {
      return false;
    }
    budget += input != kNoValue ? graph.values[input].AsTensor().shape.Elements() : 0;
  }
  return std::ranges::all_of(node.outputs, [&](ValueId output) {
    const std::optional<Shape> shape = graph.values[output].type.StaticShape();
    return shape && shape->Elements() <= budget;
  });
}

double ElementsOf(const Graph& graph, ValueId id) {
  return id != kNoValue ? static_cast<double>(graph.values[id].type.StaticShape().value().Elements()) : 0;
}

/// Of the constants here and in nested graphs. Any number of them may share their elements, which count once.
double ConstantElements(const Graph& graph, std::set<const std::byte*>& counted) {
  double elements = 0;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const GraphValue& value = graph.values[id];
    elements += value.IsConstant() && counted.insert(value.data.get()).second ? ElementsOf(graph, id) : 0;
  }
  for (const GraphNode& node : graph.nodes) {
    for (const Graph& body : node.bodies) {
      elements += ConstantElements(body, counted);
    }
  }
  return elements;
}

/// Roughly how much work the node is, and rather too much than too little.
double StepsOf(const Graph& graph, const GraphNode& node) {
  double results = 0;
  for (const ValueId output : node.outputs) {
    results += ElementsOf(graph, output);
  }
  double largest = 0;
  for (const ValueId input : node.inputs) {
    largest = std::max(largest, ElementsOf(graph, input));
  }
  if (!node.op->Is(kManyTerms)) {
    return node.op->view != nullptr ? results : results + largest;
  }
  if (!node.op->Is(kHasEpilogue) && !node.op->Is(kChannelsLast)) {
    return (results + largest) * largest;
  }
  // A result has a term for each weight of its channel, or else for each element of that, or for each sample.
  const Shape shape = graph.values[node.outputs[0]].type.StaticShape().value();
  const auto channels = static_cast<double>(shape.Rank() > 0 ? std::max<int64_t>(shape.Back(), 1) : 1);
  const auto samples = static_cast<double>(node.Is("RoiPool") ? 2 * node.attributes.Int("samples") : 0);
  const double terms = (node.op->Is(kHasEpilogue) ? ElementsOf(graph, node.inputs[1]) : largest) / channels;
  double taps = 1;
  if (node.Is("PooledConv")) {
    const std::vector<int64_t>& pool = node.attributes.Ints("pool_kernel");
    taps = static_cast<double>(pool[0] * pool[1]);
  }
  return results * (1 + taps * terms + samples * samples) + largest;
}

bool Spend(FoldingBudget& budget, double steps) {
  const bool fits = steps <= budget.steps;
  budget.steps -= fits ? steps : 0;
  budget.has_refused |= !fits;
  return fits;
}

/// A view that keeps all the elements in their order shares them.
GraphValue ComputeView(const Graph& graph, const GraphNode& node,
                       std::span<const PlannedTensor* const> inputs, const ByteSource& bytes) {
  const ValueType& type = graph.values[node.outputs[0]].type;
  const Shape shape = type.StaticShape().value();
  if (shape.Elements() == 0) {
    return NewConstant(type, bytes);
  }
  const ViewLayout layout = LayoutOfView(*node.op, node.attributes, inputs, shape).value();
  const PlannedTensor view{type.element, shape, layout.strides,
                           inputs[0]->As<std::byte>() + ByteOffset(type.element, layout.offset)};
  if (view.IsDense() && shape.Elements() == inputs[0]->shape.Elements()) {
    return {.type = type, .data = graph.values[node.inputs[0]].data};
  }
  GraphValue constant = NewConstant(type, bytes);
  CopyToDense(view, constant.AsTensor().data);
  return constant;
}

/// The node's inputs from `first` on, which are constants. The others are null.
std::vector<const PlannedTensor*> InputTensors(const Graph& graph, const GraphNode& node,
                                               std::deque<PlannedTensor>& tensors, size_t first = 0) {
  std::vector<const PlannedTensor*> inputs(node.inputs.size());
  for (size_t i = first; i < inputs.size(); ++i) {
    inputs[i] = node.HasInput(i) ? &tensors.emplace_back(graph.values[node.inputs[i]].AsTensor()) : nullptr;
  }
  return inputs;
}

std::vector<GraphValue> Compute(const Graph& graph, const GraphNode& node, const PassContext& context) {
  std::deque<PlannedTensor> tensors;
  const std::vector<const PlannedTensor*> inputs = InputTensors(graph, node, tensors);
  if (node.op->view != nullptr) {
    return {ComputeView(graph, node, inputs, context.bytes)};
  }
  std::vector<GraphValue> constants;
  std::vector<const PlannedTensor*> outputs;
  for (const ValueId output : node.outputs) {
    constants.push_back(NewConstant(graph.values[output].type, context.bytes));
    outputs.push_back(&tensors.emplace_back(constants.back().AsTensor()));
  }
  NoWeights no_weights;
  const std::unique_ptr<IWorkload> workload = CreateWorkload(context.folder, graph, node, no_weights);
  PLAIT_ASSERT(workload != nullptr);
  Evaluate(*node.op, *workload, {inputs, outputs}, context.bytes);
  return constants;
}

}  // namespace

FoldingBudget BudgetFor(const ModelData& model) {
  // Casting, transposing and dequantising weights of any size never comes near the limit.
  constexpr double kFreeStepsPerElement = 64;
  std::set<const std::byte*> counted;
  return {static_cast<double>(model.limits.folding_steps) +
          kFreeStepsPerElement * ConstantElements(model.graph, counted)};
}

bool IsQuantizedConstant(const Graph& graph, const GraphNode& node) {
  const auto is_constant = [&](ValueId input) { return graph.values[input].IsConstant(); };
  if (!node.Is("Dequantize") || !std::ranges::all_of(node.inputs, is_constant)) {
    return false;
  }
  const PlannedTensor values = graph.values[node.inputs[0]].AsTensor();
  return BitsOf(values.type) <= 16 && values.shape.Elements() > 1;
}

std::optional<GraphValue> ViewParameter(const Graph& graph, const GraphNode& view, ValueId parameter,
                                        const ByteSource& bytes) {
  const std::optional<Shape> input = graph.values[view.inputs[0]].type.StaticShape();
  std::optional<Shape> shape = graph.values[view.outputs[0]].type.StaticShape();
  if (!input || !shape || shape->Elements() == 0) {
    return std::nullopt;
  }
  std::deque<PlannedTensor> tensors;
  std::vector<const PlannedTensor*> inputs = InputTensors(graph, view, tensors, 1);
  const PlannedTensor stretched = BroadcastTo(graph.values[parameter].AsTensor(), *input);
  inputs[0] = &stretched;
  const std::optional<ViewLayout> layout = LayoutOfView(*view.op, view.attributes, inputs, *shape);
  if (!layout || layout->offset * static_cast<int64_t>(BitsOf(stretched.type)) % 8 != 0) {
    return std::nullopt;
  }
  for (size_t axis = 0; axis < shape->Rank(); ++axis) {
    (*shape)[axis] = layout->strides[axis] == 0 ? 1 : (*shape)[axis];
  }
  GraphValue constant = NewConstant(ValueType::Of(stretched.type, *shape), bytes);
  CopyToDense({stretched.type, *shape, layout->strides,
               stretched.As<std::byte>() + ByteOffset(stretched.type, layout->offset)},
              constant.AsTensor().data);
  return constant;
}

std::optional<std::vector<GraphValue>> ComputeConstants(const Graph& graph, const GraphNode& node,
                                                        const PassContext& context) {
  if (node.is_ill_formed || node.op->Is(kControlFlow) || node.op->custom != nullptr) {
    return std::nullopt;
  }
  const GraphValue& first = graph.values[node.outputs[0]];
  if (const std::optional<std::vector<int64_t>> elements = AllKnown(first.contents)) {
    return std::vector{FromContents(first.type, *elements, context.bytes)};
  }
  if (!IsWorthComputing(graph, node) || (IsQuantizedConstant(graph, node) && !context.dequantizes_weights) ||
      !Spend(context.folding, StepsOf(graph, node))) {
    return std::nullopt;
  }
  try {
    return Compute(graph, node, context);
  } catch (const Error& error) {
    if (!IsRefusal(error)) {
      throw;
    }
    return std::nullopt;
  }
}

}  // namespace plait

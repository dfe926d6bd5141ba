#include "passes/rewriter.hpp"

#include <algorithm>

#include "graph/infer.hpp"
#include "passes/constant_folder.hpp"

namespace plait {

Rewriter::Rewriter(Graph& graph, const PassContext& context, Pass pass)
    : graph_(graph), context_(context), pass_(std::move(pass)) {
  for (const GraphNode& node : graph.nodes) {
    CountUses(node.inputs);
  }
  CountUses(graph.outputs);
}

Rewriter::Facts& Rewriter::FactsOf(ValueId id) {
  facts_.resize(graph_.values.size());
  return facts_[id];
}

void Rewriter::CountUses(const std::vector<ValueId>& ids, int64_t change) {
  for (const ValueId id : ids) {
    if (id != kNoValue) {
      FactsOf(id).uses += change;
    }
  }
}

ValueId Rewriter::Current(ValueId id) const {
  while (id != kNoValue && id < std::ssize(facts_) && facts_[id].replacement != kNoValue) {
    id = facts_[id].replacement;
  }
  return id;
}

const GraphNode& Rewriter::Keep(GraphNode node) {
  for (ValueId& input : node.inputs) {
    input = Current(input);
  }
  InferNode(graph_, node, context_.symbols, context_.depth);
  if (!node.bodies.empty()) {
    PassContext nested = context_;
    ++nested.depth;
    for (Graph& body : node.bodies) {
      pass_(body, nested);
    }
    InferNode(graph_, node, context_.symbols, context_.depth);
  }
  for (const ValueId output : node.outputs) {
    FactsOf(output).producer = std::ssize(graph_.nodes);
  }
  return graph_.nodes.emplace_back(std::move(node));
}

void Rewriter::Finish() {
  for (ValueId& output : graph_.outputs) {
    output = Current(output);
  }
}

ValueId Rewriter::Emit(std::string_view op, std::vector<ValueId> inputs, const Attributes& attributes,
                       std::string name) {
  GraphNode node{&GetOp(op), std::move(name), std::move(inputs), {graph_.AddValue({})}, attributes};
  CheckSignature(node);
  CountUses(node.inputs);
  const GraphNode& kept = Keep(std::move(node));
  const ValueId result = Fold(kept).value_or(kept.outputs).front();
  return kept.op->view != nullptr ? FoldQuantizedView(kept).value_or(result) : result;
}

std::vector<ValueId> Rewriter::EmitAgain(GraphNode node) {
  std::ranges::generate(node.outputs, [&] { return graph_.AddValue({}); });
  CountUses(node.inputs);
  return Keep(std::move(node)).outputs;
}

void Rewriter::Replace(ValueId old, ValueId replacement) {
  if (old != replacement) {
    const int64_t uses = FactsOf(old).uses;
    FactsOf(Current(replacement)).uses += uses;
    FactsOf(old).replacement = replacement;
  }
}

std::optional<std::vector<ValueId>> Rewriter::Fold(const GraphNode& node) {
  std::optional<std::vector<GraphValue>> constants = ComputeConstants(graph_, node, context_);
  if (!constants) {
    return std::nullopt;
  }
  std::vector<ValueId> ids;
  for (GraphValue& constant : *constants) {
    ids.push_back(graph_.AddValue(std::move(constant)));
  }
  return ids;
}

std::optional<ValueId> Rewriter::FoldQuantizedView(GraphNode view) {
  const GraphNode* source = Producer(view.inputs[0]);
  const auto is_known = [&](ValueId id) { return id == kNoValue || ValueOf(id).IsConstant(); };
  if (view.is_ill_formed || source == nullptr || !IsQuantizedConstant(graph_, *source) ||
      !std::all_of(view.inputs.begin() + 1, view.inputs.end(), is_known)) {
    return std::nullopt;
  }
  GraphNode conversion = *source;
  for (size_t input = 1; input < conversion.inputs.size(); ++input) {
    std::optional<GraphValue> parameter =
        ViewParameter(graph_, view, conversion.inputs[input], context_.bytes);
    if (!parameter) {
      return std::nullopt;
    }
    conversion.inputs[input] = graph_.AddValue(std::move(*parameter));
  }
  view.inputs[0] = conversion.inputs[0];
  conversion.inputs[0] = Emit(view.op->name, view.inputs, view.attributes, view.name);
  if (!ValueOf(conversion.inputs[0]).IsConstant()) {
    return std::nullopt;
  }
  return Emit("Dequantize", conversion.inputs, {}, conversion.name);
}

const GraphNode* Rewriter::Producer(ValueId id) const {
  const int64_t index = id != kNoValue && id < std::ssize(facts_) ? facts_[id].producer : -1;
  return index >= 0 && !graph_.nodes[index].is_ill_formed ? &graph_.nodes[index] : nullptr;
}

}  // namespace plait

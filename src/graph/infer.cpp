#include "graph/infer.hpp"

#include <algorithm>

namespace plait {
namespace {

// Each round over a Loop's body repeats the rounds of the Loops inside it. Past this depth no size is assumed
// to stay the same, which takes one round.
constexpr size_t kDeepestOptimisticLoop = 3;

// Copies, which leave the value's memory where it is. Moves would scatter a large graph over the heap.
void Assign(GraphValue& value, const ValueType& type, const std::optional<Dims>& contents = {}) {
  value.type = type;
  value.contents = contents;
}

InferInput InferInputOf(const GraphValue& value) {
  return {&value.type, value.data.get(), value.contents ? &*value.contents : nullptr};
}

void InferPlain(Graph& graph, GraphNode& node, SymbolTable& symbols, size_t depth) {
  std::vector<InferInput> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    inputs.push_back(input != kNoValue ? InferInputOf(graph.values[input]) : InferInput{});
  }
  InferContext context(*node.op, node.attributes, inputs, symbols);
  Inferred& result = context.Result();
  node.is_ill_formed = false;
  try {
    context.Run();
  } catch (const Error&) {
    // An application's kernel is promised a node that its shape function has passed.
    if (depth == 0 || node.op->custom != nullptr) {
      throw;
    }
    node.is_ill_formed = true;
    result.contents.reset();
    std::ranges::for_each(result.outputs, [](ValueType& type) { type.dims.reset(); });
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Assign(graph.values[node.outputs[i]], result.outputs[i], i == 0 ? result.contents : std::nullopt);
  }
}

/// Infers a body whose last inputs are the node's captures, and whose other inputs are set already.
void InferBody(const Graph& outer, std::span<const ValueId> captures, Graph& body, SymbolTable& symbols,
               size_t depth) {
  const auto inputs = std::span(body.inputs).last(captures.size());
  for (size_t i = 0; i < captures.size(); ++i) {
    const GraphValue& captured = outer.values[captures[i]];
    Assign(body.values[inputs[i]], captured.type, ContentsOf(captured));
  }
  for (GraphNode& node : body.nodes) {
    InferNode(body, node, symbols, depth + 1);
  }
}

/// What holds for a value that has either type. Sizes that differ become anonymous.
ValueType Either(ValueType a, const ValueType& b, size_t output) {
  Require(a.element == b.element, "output {} may be {} or {}, which differ in type", output, ToString(a),
          ToString(b));
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) {
    a.dims.reset();
    return a;
  }
  for (size_t axis = 0; axis < a.dims->size(); ++axis) {
    Dim& dim = (*a.dims)[axis];
    dim = dim == (*b.dims)[axis] ? dim : Dim::Dynamic();
  }
  return a;
}

const ValueType& OutputType(const Graph& graph, size_t output) {
  return graph.values[graph.outputs[output]].type;
}

void InferIf(Graph& graph, GraphNode& node, SymbolTable& symbols, size_t depth) {
  for (Graph& body : node.bodies) {
    InferBody(graph, std::span(node.inputs).subspan(1), body, symbols, depth);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    ValueType type = Either(OutputType(node.bodies[0], i), OutputType(node.bodies[1], i), i);
    symbols.Name(type.dims);
    Assign(graph.values[node.outputs[i]], type);
  }
}

/// Gives up what the body does not keep, and returns whether there was any.
bool Widen(std::vector<ValueType>& carried, const Graph& body) {
  bool changed = false;
  for (size_t i = 0; i < carried.size(); ++i) {
    ValueType wider = Either(carried[i], OutputType(body, i + 1), i);
    if (carried[i].dims && !wider.dims) {
      // A plan refuses a round that changes the rank, so it can be relied on.
      wider.dims = UnknownDims(carried[i].dims->size());
    }
    changed = changed || wider != carried[i];
    carried[i] = std::move(wider);
  }
  return changed;
}

void InferLoop(Graph& graph, GraphNode& node, SymbolTable& symbols, size_t depth) {
  // Sizes can change one after another, so a Loop with many carried values is not followed to the end either.
  constexpr int kOptimisticRounds = 3;
  Graph& body = node.bodies[0];
  std::vector<ValueType> carried;
  carried.reserve(node.outputs.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    carried.push_back(graph.values[node.inputs[i + 1]].type);
  }
  const auto assign = [&](GraphValue& value, ValueType type) {
    symbols.Name(type.dims);
    Assign(value, type);
  };
  int round = depth > kDeepestOptimisticLoop ? kOptimisticRounds : 0;
  do {
    for (size_t i = 0; i < carried.size(); ++i) {
      if (round >= kOptimisticRounds && carried[i].dims) {
        carried[i].dims = UnknownDims(carried[i].dims->size());
      }
      assign(body.values[body.inputs[i]], carried[i]);
    }
    InferBody(graph, std::span(node.inputs).subspan(1 + carried.size()), body, symbols, depth);
    ++round;
  } while (Widen(carried, body));
  CheckCondition({.element = OutputType(body, 0).element});
  for (size_t i = 0; i < carried.size(); ++i) {
    assign(graph.values[node.outputs[i]], carried[i]);
  }
}

}  // namespace

std::optional<Dims> ContentsOf(const GraphValue& value) {
  return ContentsOf(InferInputOf(value));
}

void RethrowAtLoad(const Error& error, std::string_view where) {
  const ErrorCode code =
      error.Code() == ErrorCode::kInvalidArgument ? ErrorCode::kMalformedModel : error.Code();
  Fail(code, "{}: {}", where, error.what());
}

void CheckCondition(const ValueType& type) {
  const auto could_be_one = [](Dim dim) { return dim == 1 || !dim.IsKnown(); };
  if (type.element != DataType::kBool || (type.dims && !std::ranges::all_of(*type.dims, could_be_one))) {
    Fail(ErrorCode::kInvalidArgument, "a condition must be one bool, not {}", ToString(type));
  }
}

void InferNode(Graph& graph, GraphNode& node, SymbolTable& symbols, size_t depth) {
  try {
    if (!node.op->Is(kControlFlow)) {
      return InferPlain(graph, node, symbols, depth);
    }
    // In a graph that may never run, the condition's shape is left for a plan to check.
    const ValueType& condition = graph.values[node.inputs[0]].type;
    CheckCondition(depth == 0 ? condition : ValueType{.element = condition.element});
    (node.IsLoop() ? InferLoop : InferIf)(graph, node, symbols, depth);
  } catch (const Error& error) {
    RethrowAtLoad(error, Describe(graph, node));
  }
}

}  // namespace plait

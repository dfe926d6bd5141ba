#include <algorithm>
#include <set>

#include <plait/sparse.hpp>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "graph/graph.hpp"
#include "graph/infer.hpp"
#include "graph/limits.hpp"
#include "graph/ops/sparse.hpp"
#include "graph/ports.hpp"

namespace plait {
namespace {

template <class... Args>
void Check(bool condition, fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  if (!condition) {
    VFail(ErrorCode::kMalformedModel, pattern, fmt::make_format_args(arguments...));
  }
}

void CheckType(const ValueType& type) {
  Check(type.element <= kLastDataType, "a value has an unknown type");
  Shape smallest;
  for (const Dim dim : type.dims.value_or(Dims())) {
    Check(!dim.IsKnown() || dim.Size() >= 0, "a value has the negative size {}", dim.Size());
    smallest.Append(dim.IsKnown() ? dim.Size() : 1);
  }
  ByteSize(type.element, smallest);
}

void CheckBodies(const GraphNode& node) {
  const size_t expected = !node.op->Is(kControlFlow) ? 0 : node.IsLoop() ? 1 : 2;
  Check(node.bodies.size() == expected, "it needs {} nested graphs, not {}", expected, node.bodies.size());
  for (const Graph& body : node.bodies) {
    const size_t outputs = node.outputs.size() + (node.IsLoop() ? 1 : 0);
    Check(body.inputs.size() == node.inputs.size() - 1, "a nested graph has {} inputs, not {}",
          body.inputs.size(), node.inputs.size() - 1);
    Check(body.outputs.size() == outputs, "a nested graph has {} outputs, not {}", body.outputs.size(),
          outputs);
  }
  Check(!node.IsLoop() || node.outputs.size() < node.inputs.size(),
        "it has more outputs than carried values");
}

/// Checks that every value is defined once, before it is used.
class StructureChecker {
 public:
  StructureChecker(Graph& graph, size_t depth, const Limits& limits, size_t& nodes)
      : graph_(graph), depth_(depth), limits_(limits), nodes_(nodes), defined_(graph.values.size()) {}

  void Run() {
    CheckNesting(depth_, limits_);
    nodes_ += graph_.nodes.size();
    CheckNodeCount(nodes_, limits_);
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      if (const GraphValue& value = graph_.values[id]; value.IsConstant()) {
        CheckType(value.type);
        Check(value.type.StaticShape().has_value(), "constant {} has no fixed shape", id);
        CheckSizeOfConstant(static_cast<ValueId>(id));
        defined_[id] = true;
      }
    }
    std::ranges::for_each(graph_.inputs, [&](ValueId id) { Define(id); });
    for (GraphNode& node : graph_.nodes) {
      Check(node.op != nullptr, "node {} has no operator", Quote(node.name));
      try {
        CheckNode(node);
      } catch (const Error& error) {
        Rethrow(error, Describe(node.name, *node.op, {}));
      }
    }
    std::ranges::for_each(graph_.outputs, [&](ValueId id) { Use(id); });
  }

 private:
  /// A constant has no name, so the message names a node that reads it.
  void CheckSizeOfConstant(ValueId id) const {
    try {
      CheckTensor(graph_.values[id].type, limits_);
    } catch (const Error& error) {
      const auto reader = std::ranges::find_if(
          graph_.nodes, [&](const GraphNode& node) { return std::ranges::count(node.inputs, id) > 0; });
      Rethrow(error,
              reader == graph_.nodes.end() ? "a constant" : "a constant of node " + Quote(reader->name));
    }
  }

  void CheckExists(ValueId id) const {
    Check(id >= 0 && id < std::ssize(defined_), "value {} does not exist", id);
  }

  void Define(ValueId id) {
    CheckExists(id);
    Check(!defined_[id], "value {} is defined twice", id);
    defined_[id] = true;
  }

  void Use(ValueId id) const {
    CheckExists(id);
    Check(defined_[id], "value {} is used before it is defined: the nodes are out of order or form a cycle",
          id);
  }

  void CheckNode(GraphNode& node) {
    CheckSignature(node);
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) {
        Use(input);
      }
    }
    std::ranges::for_each(node.outputs, [&](ValueId id) { Define(id); });
    for (Graph& body : node.bodies) {
      StructureChecker(body, depth_ + 1, limits_, nodes_).Run();
    }
  }

  Graph& graph_;
  size_t depth_;
  const Limits& limits_;
  size_t& nodes_;  ///< Of the whole model, so far.
  std::vector<bool> defined_;
};

/// A nested graph may never run, so its results are left to the plan.
void CheckTensors(const ModelData& model) {
  const Graph& graph = model.graph;
  const auto check = [&](ValueId id, const auto& describe) {
    try {
      CheckTensor(graph.values[id].type, model.limits);
    } catch (const Error& error) {
      Rethrow(error, describe());
    }
  };
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    check(graph.inputs[input], [&] { return Format("input {}", Quote(model.inputs[input].name)); });
  }
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      check(output, [&] { return Describe(graph, node); });
    }
  }
}

void CheckNames(const std::vector<Port>& ports, size_t count, std::string_view kind) {
  Check(ports.size() == count, "there are {} {}s and {} names for them", count, kind, ports.size());
  std::set<std::string_view> seen;
  for (const Port& port : ports) {
    Check(!port.name.empty(), "an {} has no name", kind);
    Check(seen.insert(port.name).second, "two {}s are named {}", kind, Quote(port.name));
  }
}

/// The matrix that starts at the first of these ports. A caller must be able to make an input from its type.
void CheckSparsePorts(SparseFormat format, std::span<const TensorInfo> ports, bool is_input) {
  using Part = SparsePart;
  Check(ports.size() >= Part::kCount && ports[Part::kInner].role == PortRole::kSparseInner &&
            ports[Part::kOuter].role == PortRole::kSparseOuter &&
            ports[Part::kExtent].role == PortRole::kSparseExtent,
        "its inner indices, outer indices and extent must follow its values, in this order");
  const auto type = [&](size_t part) { return &ports[part].type; };
  SymbolTable symbols;
  CheckSparseTypes(format, {type(Part::kValues), type(Part::kInner), type(Part::kOuter), type(Part::kExtent)},
                   symbols);
  if (is_input) {
    for (const TensorInfo& part : ports.first(Part::kCount)) {
      Check(part.type.dims.has_value(), "the rank of {} must be known", Quote(part.name));
    }
    const Dims& values = type(Part::kValues)->dims.value();
    Check(format != SparseFormat::kBsr || (values[1].IsKnown() && values[2].IsKnown()),
          "the size of its blocks must be known");
  }
}

/// Each companion follows what it describes, in the order of the roles.
void CheckRoles(const std::vector<TensorInfo>& ports, bool are_inputs) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const TensorInfo& port = ports[index];
    if (const std::optional<SparseFormat> format = SparseFormatOf(port.role)) {
      try {
        CheckSparsePorts(*format, std::span(ports).subspan(index), are_inputs);
      } catch (const Error& error) {
        Rethrow(error, Format("sparse {} {}", are_inputs ? "input" : "output", Quote(port.name)));
      }
      index += SparsePart::kCount - 1;
      continue;
    }
    Check(port.role < PortRole::kSparseInner || port.role > PortRole::kSparseExtent,
          "{} is a part of a sparse matrix, but follows no values of one", Quote(port.name));
    if (port.role == PortRole::kTensor) {
      continue;
    }
    const DataType element = port.role == PortRole::kPresence ? DataType::kBool : DataType::kInt64;
    Check(port.role <= PortRole::kPresence && index > 0 && ports[index - 1].role < port.role &&
              port.type.element == element,
          "{} cannot describe a sequence or an optional where it stands, with the type {}", Quote(port.name),
          ToString(port.type));
  }
}

}  // namespace

void DeclareInput(GraphValue& input, SymbolTable& symbols) {
  CheckType(input.type);
  input.contents.reset();
  if (input.type.dims) {
    std::ranges::replace_if(
        *input.type.dims, [](Dim dim) { return !dim.IsKnown(); }, Dim::Dynamic());
    symbols.Name(input.type.dims);
  }
}

void CheckSignature(GraphNode& node) {
  const OpDef& op = *node.op;
  while (op.max_inputs != kVariadic && !node.inputs.empty() && node.inputs.back() == kNoValue) {
    node.inputs.pop_back();
  }
  Check(node.inputs.size() <= op.max_inputs, "it takes at most {} inputs, not {}", op.max_inputs,
        node.inputs.size());
  const size_t required = std::max(op.required_inputs, op.max_inputs == kVariadic ? node.inputs.size() : 0);
  for (size_t input = 0; input < required; ++input) {
    Check(node.HasInput(input), "input {} is missing", input);
  }
  Check(op.outputs == kVariadic || node.outputs.size() == op.outputs, "it has {} outputs, not {}", op.outputs,
        node.outputs.size());
  CheckBodies(node);
  // Those that are complete stay where they are, or each pass would scatter a large graph over the heap.
  if (Attributes complete = CompleteAttributes(op, node.attributes); complete != node.attributes) {
    node.attributes = std::move(complete);
  }
}

void VerifyAndInfer(ModelData& model) {
  try {
    Graph& graph = model.graph;
    size_t nodes = 0;
    StructureChecker(graph, 0, model.limits, nodes).Run();
    CheckNames(model.inputs, graph.inputs.size(), "input");
    CheckNames(model.outputs, graph.outputs.size(), "output");
    model.symbols = {};
    for (const ValueId input : graph.inputs) {
      DeclareInput(graph.values[input], model.symbols);
    }
    for (GraphNode& node : graph.nodes) {
      InferNode(graph, node, model.symbols, 0);
    }
    CheckTensors(model);
    CheckPorts(model);
    CheckRoles(DescribeInputs(model), /*are_inputs=*/true);
    CheckRoles(DescribeOutputs(model), /*are_inputs=*/false);
  } catch (const Error& error) {
    RethrowAtLoad(error, model.name);
  }
}

}  // namespace plait

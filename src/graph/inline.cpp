#include "graph/inline.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/fail.hpp"
#include "graph/custom.hpp"
#include "graph/infer_context.hpp"
#include "graph/ports.hpp"

namespace plait {
namespace {

/// Builds one graph of a model again, on other inputs.
class Replay {
 public:
  Replay(GraphBuilder& builder, const Graph& graph)
      : builder_(builder), graph_(graph), values_(graph.values.size()) {}

  void Bind(ValueId id, Value value) { values_[id] = value; }

  /// Which values these results are made from, as far back as those that are bound.
  std::vector<bool> Needed(const std::vector<ValueId>& results) const {
    std::vector<bool> needed(values_.size());
    const auto need = [&](ValueId id) {
      if (id != kNoValue && !values_[id]) {
        needed[id] = true;
      }
    };
    std::ranges::for_each(results, need);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (GivesAny(*node, needed)) {
        std::ranges::for_each(node->inputs, need);
      }
    }
    return needed;
  }

  Values Build(const std::vector<ValueId>& results) {
    const std::vector<bool> needed = Needed(results);
    for (const GraphNode& node : graph_.nodes) {
      const Values outputs = GivesAny(node, needed) ? Add(node) : Values();
      for (size_t index = 0; index < outputs.size(); ++index) {
        if (needed[node.outputs[index]]) {
          Bind(node.outputs[index], outputs[index]);
        }
      }
    }
    return Find(results);
  }

 private:
  static bool GivesAny(const GraphNode& node, const std::vector<bool>& values) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) { return values[id]; });
  }

  Values Find(const std::vector<ValueId>& ids) {
    Values found;
    for (const ValueId id : ids) {
      if (id != kNoValue && !values_[id]) {
        const GraphValue& constant = graph_.values[id];
        Bind(id, builder_.Constant(constant.type.element, constant.AsTensor().shape, constant.data));
      }
      found.push_back(id != kNoValue ? values_[id] : Value{});
    }
    return found;
  }

  /// `arguments` are the body's last inputs, and `carried` takes the place of the first of them.
  Values BuildBody(const Graph& body, std::span<const Value> arguments, const Values& carried) {
    Replay replay(builder_, body);
    for (size_t index = 0; index < arguments.size(); ++index) {
      replay.Bind(body.inputs[index], index < carried.size() ? carried[index] : arguments[index]);
    }
    return replay.Build(body.outputs);
  }

  Values Add(const GraphNode& node) {
    const Values inputs = Find(node.inputs);
    if (node.op->custom != nullptr) {
      return builder_.Node(CustomOperatorOf(*node.op), inputs, node.attributes, node.name);
    }
    if (!node.op->Is(kControlFlow)) {
      return builder_.Node(node.op->name, inputs, node.attributes, node.name);
    }
    const std::span<const Value> arguments = std::span(inputs).subspan(1);
    if (node.IsLoop()) {
      const Values initial(arguments.begin(), arguments.begin() + std::ssize(node.outputs));
      const auto body = [&](const Values& carried) { return BuildBody(node.bodies[0], arguments, carried); };
      return builder_.Loop(inputs[0], initial, body, node.name);
    }
    const auto branch = [&](size_t index) {
      return [&, index] { return BuildBody(node.bodies[index], arguments, {}); };
    };
    return builder_.If(inputs[0], branch(0), branch(1), node.name);
  }

  GraphBuilder& builder_;
  const Graph& graph_;
  Values values_;
};

/// Every name that a caller may use. Those of the inputs and outputs come first.
class Names {
 public:
  explicit Names(const ModelData& model) : model_(model) {
    const size_t state_count = StateCount(model);
    for (size_t index = 0; index + state_count < model.inputs.size(); ++index) {
      ids_.emplace(model.inputs[index].name, model.graph.inputs[index]);
      first_names_.emplace(model.graph.inputs[index], model.inputs[index].name);
    }
    for (size_t index = 0; index + state_count < model.outputs.size(); ++index) {
      ids_.emplace(model.outputs[index].name, model.graph.outputs[index]);
    }
    for (const NamedValue& named : NamedTensors(model)) {
      ids_.emplace(named.name, named.id);
      first_names_.emplace(named.id, named.name);
    }
  }

  /// The same, for a value that is to be replaced.
  ValueId FindReplaceable(const std::string& name) const {
    const ValueId id = Find(name);
    const GraphValue& value = model_.graph.values[id];
    Require(!value.IsConstant() && !value.contents,
            "{} cannot be replaced: the model's other nodes may be built on its elements", Quote(name));
    const auto first = first_names_.find(id);
    if (first != first_names_.end() && first->second != name) {
      Fail(ErrorCode::kInvalidArgument, "{} is the same tensor as {}; replace that", Quote(name),
           Quote(first->second));
    }
    return id;
  }

  ValueId Find(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) {
      const auto name_of = [](const TensorInfo& port) { return Quote(port.name); };
      Fail(ErrorCode::kInvalidArgument, "there is no tensor named {}; the inputs are {} and the outputs {}",
           Quote(name), Join(DescribeInputs(model_), name_of), Join(DescribeOutputs(model_), name_of));
    }
    return found->second;
  }

 private:
  const ModelData& model_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_map<ValueId, std::string> first_names_;
};

/// Importers build on the sizes that they are told, so another size could give a wrong answer in silence.
Value Ensure(GraphBuilder& builder, Value value, const ValueType& expected, const std::string& name) {
  const ValueType given = builder.TypeOf(value);
  const auto may_equal = [](Dim a, Dim b) { return !a.IsKnown() || !b.IsKnown() || a == b; };
  Require(given.element == expected.element &&
              (!given.dims || !expected.dims || std::ranges::equal(*given.dims, *expected.dims, may_equal)),
          "{} must be {}, but is {}", Quote(name), ToString(expected), ToString(given));
  if (!expected.dims) {
    return value;
  }
  std::vector<int64_t> sizes(expected.dims->size());
  std::ranges::transform(*expected.dims, sizes.begin(), &Dim::Size);
  return builder.Op("EnsureShape", {value}, {{"sizes", sizes}}, name);
}

/// Adds to `results` the next value of each tensor of state that they come to depend on, in this run or a
/// later one, or of all. Returns those tensors' places among the inputs.
std::vector<size_t> AddNextState(const ModelData& model, const Replay& replay, bool wants_all,
                                 std::vector<ValueId>& results) {
  const Graph& graph = model.graph;
  std::vector<size_t> carried;
  for (size_t before = SIZE_MAX; before != carried.size();) {
    before = carried.size();
    const std::vector<bool> needed = replay.Needed(results);
    for (size_t from_end = StateCount(model); from_end > 0; --from_end) {
      const size_t input = graph.inputs.size() - from_end;
      if ((wants_all || needed[graph.inputs[input]]) && std::ranges::count(carried, input) == 0) {
        carried.push_back(input);
        results.push_back(graph.outputs[graph.outputs.size() - from_end]);
      }
    }
  }
  return carried;
}

}  // namespace

Values InlineModel(GraphBuilder& builder, const ModelData& model, const std::map<std::string, Value>& inputs,
                   const std::vector<std::string>& outputs, const StateNamer& name_state) {
  const Graph& graph = model.graph;
  const Names names(model);
  Replay replay(builder, graph);
  for (const auto& [name, value] : inputs) {
    const ValueId id = names.FindReplaceable(name);
    replay.Bind(id, Ensure(builder, value, graph.values[id].type, name));
  }
  std::vector<ValueId> results = graph.outputs;
  results.resize(outputs.empty() ? results.size() - StateCount(model) : 0);
  for (const std::string& name : outputs) {
    results.push_back(names.Find(name));
  }
  const size_t result_count = results.size();
  std::vector<std::string> state_names;
  for (const size_t input : AddNextState(model, replay, outputs.empty(), results)) {
    const Port& port = model.inputs[input];
    const GraphValue& initial = port.initial.value();
    const std::string& name = state_names.emplace_back(name_state(port.name));
    replay.Bind(
        graph.inputs[input],
        builder.State(name, builder.Constant(initial.type.element, initial.AsTensor().shape, initial.data)));
    if (port.quantization) {
      builder.SetQuantization(name, *port.quantization);
    }
  }
  const std::vector<bool> needed = replay.Needed(results);
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    Require(!needed[graph.inputs[index]], "input {} ({}) is missing", Quote(model.inputs[index].name),
            ToString(graph.values[graph.inputs[index]].type));
  }
  Values built = replay.Build(results);
  for (size_t index = 0; index < state_names.size(); ++index) {
    builder.UpdateState(state_names[index], built[result_count + index]);
  }
  built.resize(result_count);
  return built;
}

}  // namespace plait

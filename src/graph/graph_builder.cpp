#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include <plait/graph_builder.hpp>

#include "core/bytes.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "graph/custom.hpp"
#include "graph/graph.hpp"
#include "graph/identity.hpp"
#include "graph/infer.hpp"
#include "graph/inline.hpp"
#include "graph/limits.hpp"
#include "graph/ports.hpp"
#include "os/float_mode.hpp"

namespace plait {

class GraphBuilder::Impl {
 public:
  /// Its ports join the others last of all.
  struct OwnState {
    Port port;
    ValueId input;
    ValueId next;
  };

  Impl(std::string name, const Limits& limits) : model_{.name = std::move(name), .limits = limits} {
    CheckLimits(limits);
    scopes_.push_back({.id = next_id_++});
  }

  ModelData& Data() { return model_; }
  Graph& Current() { return scopes_.back().graph; }
  Value Handle(ValueId id) const { return {scopes_.back().id, id}; }

  /// Constants belong to the outermost graph wherever they are made, so they stay valid in every graph.
  Value AddConstant(DataType type, const Shape& shape, std::shared_ptr<const std::byte> data) {
    return {scopes_.front().id, scopes_.front().graph.AddConstant(type, shape, std::move(data))};
  }

  std::vector<OwnState>& States() { return states_; }

  /// Like a constant, it belongs to the outermost graph wherever it is made.
  Value AddState(Port port) {
    const ValueId id = scopes_.front().graph.AddValue({.type = port.initial.value().type});
    states_.push_back({std::move(port), id, id});
    state_places_.insert_or_assign(states_.back().port.name, states_.size() - 1);
    return {scopes_.front().id, id};
  }

  OwnState* FindState(std::string_view name) {
    // A failed Inline() takes its states back, but not their places.
    const auto found = state_places_.find(name);
    const bool is_there = found != state_places_.end() && found->second < states_.size() &&
                          states_[found->second].port.name == name;
    return is_there ? &states_[found->second] : nullptr;
  }

  void AddInput(Port port) {
    model_.inputs.push_back(std::move(port));
    input_places_.try_emplace(model_.inputs.back().name, model_.inputs.size() - 1);
  }

  void AddOutput(Port port) {
    model_.outputs.push_back(std::move(port));
    output_places_.try_emplace(model_.outputs.back().name, model_.outputs.size() - 1);
  }

  bool HasPort(std::string_view name) {
    return FindState(name) != nullptr || input_places_.contains(name) || output_places_.contains(name);
  }

  /// An output goes before an input of the same name.
  std::pair<Port*, ValueId> FindPort(std::string_view name) {
    if (OwnState* state = FindState(name)) {
      return {&state->port, state->input};
    }
    const Graph& graph = scopes_.front().graph;
    if (const auto found = output_places_.find(name); found != output_places_.end()) {
      return {&model_.outputs[found->second], graph.outputs[found->second]};
    }
    if (const auto found = input_places_.find(name); found != input_places_.end()) {
      return {&model_.inputs[found->second], graph.inputs[found->second]};
    }
    Fail(ErrorCode::kInvalidArgument, "there is no input, output or state named {}", Quote(name));
  }

  const GraphValue& Find(Value value) const { return scopes_[DepthOf(value)].graph.values[value.index]; }

  /// The value in the innermost graph, captured through each graph on the way.
  ValueId Resolve(Value value) {
    ValueId id = value.index;
    for (size_t depth = DepthOf(value) + 1; depth < scopes_.size(); ++depth) {
      id = Capture(scopes_[depth], scopes_[depth - 1].graph, id);
    }
    return id;
  }

  std::vector<ValueId> Resolve(const Values& values, bool may_be_absent) {
    std::vector<ValueId> ids;
    ids.reserve(values.size());
    for (const Value value : values) {
      ids.push_back(may_be_absent && !value ? kNoValue : Resolve(value));
    }
    return ids;
  }

  Values Append(GraphNode node, size_t outputs) {
    CheckNodeCount(++nodes_tried_, model_.limits);
    const os::FloatModeScope float_mode;
    Values results;
    for (size_t i = 0; i < outputs; ++i) {
      node.outputs.push_back(Current().AddValue({}));
      results.push_back(Handle(node.outputs.back()));
    }
    try {
      CheckSignature(node);
    } catch (const Error& error) {
      Rethrow(error, Describe(Current(), node));
    }
    InferNode(Current(), node, model_.symbols, scopes_.size() - 1);
    Current().nodes.push_back(std::move(node));
    return results;
  }

  /// Builds a nested graph whose inputs are `carried` and then `captures`, to which it adds what it uses.
  Graph BuildBody(std::vector<ValueType> carried, std::vector<ValueId>& captures, const Body& body) {
    CheckNesting(scopes_.size(), model_.limits);
    const Graph& outer = Current();
    Scope& scope = scopes_.emplace_back(Scope{.id = next_id_++});
    const auto leave = [](std::deque<Scope>* scopes) { scopes->pop_back(); };
    const std::unique_ptr<std::deque<Scope>, decltype(leave)> guard(&scopes_, leave);
    Values arguments;
    for (ValueType& type : carried) {
      model_.symbols.Name(type.dims);
      scope.graph.inputs.push_back(scope.graph.AddValue({.type = std::move(type)}));
      arguments.push_back(Handle(scope.graph.inputs.back()));
    }
    for (const ValueId id : captures) {
      Capture(scope, outer, id);
    }
    scope.graph.outputs = Resolve(body(arguments), false);
    captures = std::move(scope.captures);
    return std::move(scope.graph);
  }

  bool IsNested() const { return scopes_.size() > 1; }

  void RequireOutermost(std::string_view what) const {
    if (IsNested()) {
      Fail(ErrorCode::kInvalidArgument, "{} cannot be called inside a nested graph", what);
    }
  }

  /// Starts a new model, for which the values of the old one are not valid.
  void Restart() {
    model_ = ModelData{.name = model_.name, .limits = model_.limits};
    nodes_tried_ = 0;
    states_.clear();
    input_places_ = output_places_ = state_places_ = {};
    scopes_.front() = Scope{.id = next_id_++};
  }

 private:
  /// A graph that is being built.
  struct Scope {
    int32_t id = 0;
    Graph graph;
    std::vector<ValueId> captures;  ///< Values of the graph around it, in the order of its last inputs.
    std::map<ValueId, ValueId> inner_ids;
  };

  static ValueId Capture(Scope& scope, const Graph& outer, ValueId id) {
    const auto [entry, is_new] = scope.inner_ids.try_emplace(id);
    if (is_new) {
      entry->second = scope.graph.AddValue(outer.values[id]);
      if (!outer.values[id].IsConstant()) {
        scope.captures.push_back(id);
        scope.graph.inputs.push_back(entry->second);
      }
    }
    return entry->second;
  }

  size_t DepthOf(Value value) const {
    const auto scope = std::ranges::find(scopes_, value.graph, &Scope::id);
    if (scope == scopes_.end() || value.index < 0 || value.index >= std::ssize(scope->graph.values)) {
      Fail(ErrorCode::kInvalidArgument,
           "a value is empty, or belongs to another builder or to a graph that is finished");
    }
    return static_cast<size_t>(scope - scopes_.begin());
  }

  ModelData model_;
  std::vector<OwnState> states_;
  std::map<std::string, size_t, std::less<>> input_places_, output_places_, state_places_;
  std::deque<Scope> scopes_;
  // Those that were dropped count too: an importer may try the body of each Loop twice, however deep it lies.
  size_t nodes_tried_ = 0;
  // Each builder numbers its graphs from a start of its own, so that another builder's value is noticed.
  int32_t next_id_ = static_cast<int32_t>(reinterpret_cast<uintptr_t>(this) * 0x9e3779b97f4a7c15 >> 34);
};

GraphBuilder::GraphBuilder(std::string name, const Limits& limits)
    : impl_(std::make_unique<Impl>(std::move(name), limits)) {}
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

Value GraphBuilder::Input(std::string name, const ValueType& type, PortRole role) {
  impl_->RequireOutermost("Input");
  GraphValue value{.type = type};
  try {
    DeclareInput(value, impl_->Data().symbols);
  } catch (const Error& error) {
    Rethrow(error, Format("input {}", Quote(name)));
  }
  Graph& graph = impl_->Current();
  graph.inputs.push_back(graph.AddValue(std::move(value)));
  impl_->AddInput({std::move(name), role});
  return impl_->Handle(graph.inputs.back());
}

void GraphBuilder::Output(std::string name, Value value, PortRole role) {
  impl_->RequireOutermost("Output");
  impl_->Current().outputs.push_back(impl_->Resolve(value));
  impl_->AddOutput({std::move(name), role});
}

void GraphBuilder::SetQuantization(std::string_view port, Quantization quantization) {
  impl_->RequireOutermost("SetQuantization");
  const auto [found, id] = impl_->FindPort(port);
  const ValueType& type = impl_->Current().values[id].type;
  if (quantization.scales.size() == 1) {
    quantization.axis = 0;
  } else if (type.dims && quantization.axis < 0 && quantization.axis >= -std::ssize(*type.dims)) {
    quantization.axis += std::ssize(*type.dims);
  }
  try {
    CheckQuantization(quantization, type);
  } catch (const Error& error) {
    Rethrow(error, Quote(port));
  }
  found->quantization = std::move(quantization);
}

Value GraphBuilder::State(std::string name, Value initial) {
  const GraphValue first = impl_->Find(initial);
  Require(first.IsConstant(), "the first value of state {} must be a constant", Quote(name));
  Require(!name.empty() && !impl_->HasPort(name), "state needs a name of its own, which {} is not",
          Quote(name));
  return impl_->AddState({.name = std::move(name), .initial = first});
}

void GraphBuilder::UpdateState(std::string_view name, Value next) {
  impl_->RequireOutermost("UpdateState");
  Impl::OwnState* state = impl_->FindState(name);
  if (state == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "there is no state named {}", Quote(name));
  }
  try {
    CheckNextState(TypeOf(next), impl_->Current().values[state->input].type);
  } catch (const Error& error) {
    Rethrow(error, Format("state {}", Quote(name)));
  }
  state->next = impl_->Resolve(next);
}

void GraphBuilder::SetName(std::string name, Value value) {
  if (!impl_->IsNested()) {
    impl_->Data().tensor_names.push_back({std::move(name), impl_->Resolve(value)});
  }
}

void GraphBuilder::SetMetadata(std::string key, std::string text) {
  impl_->Data().metadata.insert_or_assign(std::move(key), std::move(text));
}

Value GraphBuilder::Constant(const TensorView& tensor) {
  if (!tensor.device.empty()) {
    Fail(ErrorCode::kInvalidArgument, "a constant lies on {}, but must be on the host", Quote(tensor.device));
  }
  const size_t bytes = ByteSize(tensor.type, tensor.shape);
  if (tensor.byte_size != bytes || (tensor.data == nullptr && bytes > 0)) {
    Fail(ErrorCode::kInvalidArgument, "a constant of type {}{} needs {} bytes, but {} came",
         ToString(tensor.type), ToString(tensor.shape), bytes, tensor.data != nullptr ? tensor.byte_size : 0);
  }
  return Constant(tensor.type, tensor.shape,
                  SharedBytes::CopyOf({static_cast<const std::byte*>(tensor.data), bytes}).data);
}

Value GraphBuilder::Constant(DataType type, const Shape& shape, std::shared_ptr<const std::byte> data) {
  if (ByteSize(type, shape) == 0) {
    data = AllocateBytes(0);
  }
  if (type > kLastDataType || data == nullptr || !IsAligned(data.get(), type)) {
    Fail(ErrorCode::kInvalidArgument, "the elements of a constant of type {} are missing or not aligned",
         ToString(type));
  }
  return impl_->AddConstant(type, shape, std::move(data));
}

Value GraphBuilder::Ints(const std::vector<int64_t>& values) {
  return Constant(TensorView::Of({}, {std::ssize(values)}, values));
}

Value GraphBuilder::Scalar(double value, DataType type) {
  const os::FloatModeScope float_mode;
  std::shared_ptr<std::byte> data = AllocateBytes(sizeof(double));
  StoreFloat(type, data.get(), 0, value);
  return Constant(type, {}, std::move(data));
}

Value GraphBuilder::Op(std::string_view op, const Values& inputs, const Attributes& attributes,
                       std::string name) {
  return Node(op, inputs, attributes, std::move(name)).front();
}

Values GraphBuilder::Node(std::string_view op, const Values& inputs, const Attributes& attributes,
                          std::string name) {
  const OpDef& def = GetOp(op);
  if (def.Is(kControlFlow)) {
    Fail(ErrorCode::kInvalidArgument, "{0} is built with GraphBuilder::{0}", op);
  }
  return impl_->Append(
      {.op = &def, .name = std::move(name), .inputs = impl_->Resolve(inputs, true), .attributes = attributes},
      def.outputs);
}

Values GraphBuilder::Node(const std::shared_ptr<const CustomOperator>& op, const Values& inputs,
                          const Attributes& attributes, std::string name) {
  CustomOpDefs declared = impl_->Data().custom_ops;
  const OpDef& def = Declare(op, declared);
  Values results = impl_->Append(
      {.op = &def, .name = std::move(name), .inputs = impl_->Resolve(inputs, true), .attributes = attributes},
      def.outputs);
  impl_->Data().custom_ops = std::move(declared);
  return results;
}

Values GraphBuilder::If(Value condition, const Branch& then_branch, const Branch& else_branch,
                        std::string name) {
  GraphNode node{.op = &GetOp("If"), .name = std::move(name), .inputs = {impl_->Resolve(condition)}};
  std::vector<ValueId> captures;
  node.bodies.push_back(impl_->BuildBody({}, captures, [&](const Values&) { return then_branch(); }));
  node.bodies.push_back(impl_->BuildBody({}, captures, [&](const Values&) { return else_branch(); }));
  Graph& first = node.bodies.front();
  while (first.inputs.size() < captures.size()) {
    first.inputs.push_back(first.AddValue({}));
  }
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  const size_t outputs = first.outputs.size();
  return impl_->Append(std::move(node), outputs);
}

Values GraphBuilder::Loop(Value condition, const Values& initial, const Body& body, std::string name) {
  GraphNode node{.op = &GetOp("Loop"), .name = std::move(name), .inputs = {impl_->Resolve(condition)}};
  std::vector<ValueType> carried;
  for (const Value value : initial) {
    node.inputs.push_back(impl_->Resolve(value));
    ValueType& type = carried.emplace_back(TypeOf(value));
    if (type.dims) {
      type.dims = UnknownDims(type.dims->size());
    }
  }
  std::vector<ValueId> captures;
  node.bodies.push_back(impl_->BuildBody(std::move(carried), captures, body));
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  return impl_->Append(std::move(node), initial.size());
}

Values GraphBuilder::Inline(const Model& model, const std::map<std::string, Value>& inputs,
                            const std::vector<std::string>& outputs) {
  // What a failed call has added is used by nothing, but would still be verified and printed.
  const size_t nodes = impl_->Current().nodes.size();
  const size_t states = impl_->States().size();
  const size_t custom_ops = impl_->Data().custom_ops.size();
  const auto name_state = [&](const std::string& name) {
    if (impl_->IsNested()) {
      Fail(ErrorCode::kUnsupported, "it has the state {}, so it cannot be inlined into a nested graph",
           Quote(name));
    }
    std::string free = name;
    for (int copy = 2; impl_->HasPort(free); ++copy) {
      free = Format("{}#{}", name, copy);
    }
    return free;
  };
  try {
    return InlineModel(*this, ModelData::Of(model), inputs, outputs, name_state);
  } catch (const Error& error) {
    impl_->States().resize(states);
    impl_->Current().nodes.resize(nodes);
    impl_->Data().custom_ops.resize(custom_ops);
    Rethrow(error, ModelData::Of(model).name);
  }
}

ValueType GraphBuilder::TypeOf(Value value) const {
  return impl_->Find(value).type;
}

std::optional<TensorView> GraphBuilder::ConstantOf(Value value) const {
  const GraphValue& found = impl_->Find(value);
  if (!found.IsConstant()) {
    return std::nullopt;
  }
  const PlannedTensor tensor = found.AsTensor();
  return TensorView{{}, tensor.type, tensor.shape, tensor.data, ByteSize(tensor.type, tensor.shape)};
}

std::optional<std::vector<int64_t>> GraphBuilder::IntsOf(Value value) const {
  return AllKnown(ContentsOf(impl_->Find(value)));
}

Model BuilderAccess::Build(GraphBuilder& builder, const Digest* identity) {
  GraphBuilder::Impl& impl = *builder.impl_;
  impl.RequireOutermost("Build");
  const os::FloatModeScope float_mode;
  auto model = std::make_shared<ModelData>(impl.Data());
  model->graph = impl.Current();
  for (const GraphBuilder::Impl::OwnState& state : impl.States()) {
    model->inputs.push_back(state.port);
    model->outputs.push_back({state.port.name});
    model->graph.inputs.push_back(state.input);
    model->graph.outputs.push_back(state.next);
  }
  VerifyAndInfer(*model);
  model->identity = identity != nullptr ? *identity : DigestOfGraph(*model);
  impl.Restart();
  return ModelData::Wrap(std::move(model));
}

Model GraphBuilder::Build() {
  return BuilderAccess::Build(*this, nullptr);
}

}  // namespace plait

#include "formats/onnx/importer.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "formats/onnx/node.hpp"
#include "formats/onnx/order.hpp"
#include "formats/onnx/registry.hpp"
#include "graph/custom.hpp"
#include "graph/graph.hpp"
#include "graph/identity.hpp"
#include "graph/limits.hpp"

namespace plait::onnx {
namespace {

void CheckOpset(std::optional<int64_t> opset) {
  if (!opset) {
    Fail(ErrorCode::kMalformedModel, "the ONNX file names no opset; it may be cut short");
  }
  if (*opset < kOldestOpset || *opset > kNewestOpset) {
    Fail(ErrorCode::kUnsupported, "ONNX opset {} is not supported; plait reads opsets {} to {}", *opset,
         kOldestOpset, kNewestOpset);
  }
}

template <class Action>
auto At(std::string_view kind, std::string_view name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    Rethrow(error, Format("{} {}", kind, Quote(name)));
  }
}

Operands Translate(Importer& importer, const Operator& op, const NodeProto& proto) {
  Node node(importer, proto);
  Operands results;
  for (const Value tensor : op.translate(node)) {
    results.push_back({tensor});
  }
  node.CheckAllRead();
  results = results.empty() ? node.Results() : results;
  for (size_t index = 0; index < proto.outputs.size(); ++index) {
    if (node.Needs(index) &&
        (index >= results.size() || (results[index].IsTensor() && !results[index].tensor))) {
      Fail(ErrorCode::kUnsupported, "output {} ({}) is not supported", index, Quote(proto.outputs[index]));
    }
  }
  return results;
}

}  // namespace

Model Import(const std::string& name, const FilePieces& file, const ReadSettings& settings) {
  ModelProto model = ParseModel(FieldsOf(file), settings.limits);
  if (!model.graph) {
    Fail(ErrorCode::kMalformedModel,
         "the ONNX file has no graph; it may be cut short, or hold only a tensor");
  }
  ResolveNames(*model.graph);
  return Importer(name, model, file, settings).ImportModel();
}

Importer::Importer(std::string name, const ModelProto& model, const FilePieces& file,
                   const ReadSettings& settings)
    : model_(model),
      opset_(model.opset.value_or(0)),
      source_{file, settings.data_folder, settings.source},
      settings_(settings),
      functions_(model.functions, settings.limits.function_bytes),
      builder_(std::move(name), settings.limits) {}

Model Importer::ImportModel() {
  std::map<std::string, std::string_view> missing;
  std::set<const FunctionProto*> visited;
  FindMissingOperators(*model_.graph, missing, visited, 0);
  if (!missing.empty()) {
    const auto describe = [](const auto& entry) {
      return Format("{} (node {})", entry.first, Quote(entry.second));
    };
    refusals_.Add(Format("these ONNX operators are not supported: {}", Join(missing, describe)));
  }
  if (std::ranges::any_of(
          missing, [](const auto& entry) { return entry.first.starts_with("com.microsoft.nchwc."); })) {
    refusals_.Add(
        "ONNX Runtime laid this model out for one processor; use the original, or save it at the level "
        "ORT_ENABLE_EXTENDED");
  }
  try {
    const std::vector<NodeProto>& nodes = model_.graph->nodes;
    // A model of custom operators alone needs no opset of the standard's.
    if (nodes.empty() ||
        std::ranges::any_of(nodes, [&](const NodeProto& node) { return !FindCustom(node); })) {
      CheckOpset(model_.opset);
    }
    ImportAll();
  } catch (const Error& error) {
    refusals_.Note(error);
  }
  refusals_.ThrowIfAny();
  const Digest identity = IdentityOf(source_);
  return BuilderAccess::Build(builder_, &identity);
}

std::shared_ptr<const CustomOperator> Importer::FindCustom(const NodeProto& node) const {
  const CustomOperators& custom = settings_.custom_operators;
  return custom.empty() ? nullptr : FindCustomOperator(custom, OperatorName(node));
}

Value Importer::Copy(const TensorView& tensor) {
  const std::span bytes(static_cast<const std::byte*>(tensor.data), tensor.byte_size);
  return builder_.Constant(tensor.type, tensor.shape, SharedBytes::CopyOf(bytes, source_.allocate).data);
}

/// Adds each missing operator, with the name of the first node that has it.
void Importer::FindMissingOperators(const GraphProto& graph, std::map<std::string, std::string_view>& missing,
                                    std::set<const FunctionProto*>& visited, size_t depth) const {
  CheckNesting(depth, settings_.limits);
  for (const NodeProto& node : graph.nodes) {
    if (FindCustom(node) == nullptr && FindOperator(node) == nullptr) {
      const FunctionProto* function = functions_.Find(node);
      if (function == nullptr) {
        missing.try_emplace(OperatorName(node), node.name);
      } else if (visited.insert(function).second) {
        FindMissingOperators(function->graph, missing, visited, depth + 1);
      }
    }
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& nested : attribute.graphs) {
        FindMissingOperators(nested, missing, visited, depth + 1);
      }
    }
  }
}

Operands Importer::StandIn(const NodeProto& proto) {
  PLAIT_ASSERT(refusals_.Count() > 0);
  const bool has_input = !proto.inputs.empty() && !proto.inputs[0].empty() && !FindMatrix(proto.inputs[0]);
  const DataType element =
      has_input ? TypeOf(builder_, Find(proto.inputs[0])).tensor.element : DataType::kFloat32;
  const Value one = builder_.Scalar(1, DataType::kInt64);
  const Value unknown_sizes = builder_.Op("Range", {one, builder_.Op("Neg", {one}), one});
  return {proto.outputs.size(), {builder_.Op("Reshape", {builder_.Scalar(0, element), unknown_sizes})}};
}

Operands Importer::Call(const FunctionProto& function, const NodeProto& proto) {
  if (std::ranges::count(callers_, &function) != 0) {
    Fail(ErrorCode::kMalformedModel, "a function may not call itself");
  }
  const GraphProto& graph = functions_.Instantiate(function, proto);
  Operands inputs;
  for (const std::string_view name : proto.inputs) {
    if (!name.empty()) {
      inputs.push_back(Find(name));
    }
  }
  opset_ = function.opset.value_or(opset_);
  CheckOpset(opset_);
  callers_.push_back(&function);
  const Operands needed = ImportGraph(graph, inputs);
  callers_.pop_back();
  Operands results;
  auto next = needed.begin();
  for (const std::string_view name : proto.outputs) {
    results.push_back(name.empty() ? Operand() : *next++);
  }
  return results;
}

bool Importer::TryTransposeMatrix(const NodeProto& proto) {
  if (OperatorName(proto) != "Transpose" || proto.inputs.size() != 1 || proto.outputs.size() != 1 ||
      proto.inputs[0].empty()) {
    return false;
  }
  const auto swaps = [](const AttributeProto& perm) {
    return perm.name == "perm" && perm.ints == IntList{1, 0};
  };
  const std::optional<HugeMatrix> matrix = FindMatrix(proto.inputs[0]);
  if (!matrix || !std::ranges::all_of(proto.attributes, swaps)) {
    return false;
  }
  scopes_.back()[proto.outputs[0]] = {.matrix = matrix->Transposed()};
  return true;
}

void Importer::ImportOrRefuse(const NodeProto& proto) {
  if (TryTransposeMatrix(proto)) {
    return;
  }
  const size_t depth = scopes_.size();
  const size_t callers = callers_.size();
  const int64_t opset = opset_;
  std::optional<Operands> results;
  try {
    if (FindCustom(proto) != nullptr) {
      results = Translate(*this, {.translate = TranslateCustom}, proto);
    } else if (const Operator* op = FindOperator(proto)) {
      results = Translate(*this, *op, proto);
    } else if (const FunctionProto* function = functions_.Find(proto)) {
      results = Call(*function, proto);
    }
  } catch (const Error& error) {
    scopes_.resize(depth);
    callers_.resize(callers);
    refusals_.Note(compose::ErrorAt(proto.name, OperatorName(proto), Describe(proto), error));
  }
  opset_ = opset;
  if (!results) {
    results = StandIn(proto);
  }
  for (size_t index = 0; index < proto.outputs.size(); ++index) {
    if (const std::string_view name = proto.outputs[index]; !name.empty()) {
      const Operand& result = (*results)[index];
      scopes_.back()[name] = {result};
      if (depth == 1 && result.IsTensor()) {
        builder_.SetName(std::string(name), result.tensor);
      }
    }
  }
  if (depth == 1 && refusals_.Count() == 0) {
    port_quantization_.Note(*this, proto);
  }
}

void Importer::ImportAll() {
  Operands inputs;
  for (const ValueInfoProto& input : model_.graph->inputs) {
    const OperandType type = At("input", input.name, [&] { return DeclaredType(input); });
    inputs.push_back(AddInput(builder_, std::string(input.name), type));
  }
  const Operands outputs = ImportGraph(*model_.graph, inputs);
  port_quantization_.Declare(builder_, model_.graph->inputs);
  std::set<std::string_view> names;
  for (size_t index = 0; index < outputs.size(); ++index) {
    // Outputs are known by name, so one that is listed twice is one output.
    if (const std::string_view name = model_.graph->outputs[index].name; names.insert(name).second) {
      AddOutput(builder_, std::string(name), outputs[index]);
    }
  }
  port_quantization_.Declare(builder_, model_.graph->outputs);
  for (const auto& [key, text] : model_.metadata) {
    builder_.SetMetadata(std::string(key), std::string(text));
  }
}

Operands Importer::ImportGraph(const GraphProto& graph, const Operands& inputs) {
  CheckNesting(scopes_.size(), settings_.limits);
  if (inputs.size() != graph.inputs.size()) {
    Fail(ErrorCode::kMalformedModel, "its graph must have {} inputs, and has {}", inputs.size(),
         graph.inputs.size());
  }
  // After an error, the node that holds this graph closes the scope.
  scopes_.emplace_back();
  for (size_t index = 0; index < inputs.size(); ++index) {
    scopes_.back()[graph.inputs[index].name] = {inputs[index]};
  }
  for (const TensorProto& tensor : graph.initializers) {
    scopes_.back()[tensor.name] = At("initializer", tensor.name, [&] {
      return IsHugeMatrix(tensor) ? Meaning{.matrix = HugeMatrix{&tensor}} : Meaning{{Constant(tensor)}};
    });
  }
  for (const NodeProto& node : graph.nodes) {
    ImportOrRefuse(node);
  }
  Operands outputs;
  for (const ValueInfoProto& output : graph.outputs) {
    outputs.push_back(Find(output.name));
  }
  scopes_.pop_back();
  return outputs;
}

Operand Importer::Find(std::string_view name) {
  const auto& [operand, matrix] = Lookup(name);
  if (!matrix) {
    return operand;
  }
  const TensorProto& tensor = *matrix->tensor;
  Value& dense = expanded_[&tensor];
  if (!dense) {
    dense = At("expanding sparse initializer", tensor.name, [&] { return Constant(tensor); });
  }
  return {matrix->is_transposed ? builder_.Op("Transpose", {dense}, {{"perm", IntList{1, 0}}}) : dense};
}

SparseValue Importer::SparseConstant(const HugeMatrix& matrix) {
  SparseValue& constant = sparse_constants_[{matrix.tensor, matrix.is_transposed}];
  if (!constant.values) {
    const SparseMatrix read = At("initializer", matrix.tensor->name, [&] {
      return ReadHugeMatrix(*matrix.tensor, matrix.is_transposed, source_);
    });
    const auto [values, inner, outer, extent] = read.View().Parts();
    constant = {read.format, Copy(values), Copy(inner), Copy(outer), Copy(extent)};
  }
  return constant;
}

const Importer::Meaning& Importer::Lookup(std::string_view name) const {
  const auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [&](const Scope& names) { return names.contains(name); });
  PLAIT_ASSERT(scope != scopes_.rend());
  return scope->at(name);
}

}  // namespace plait::onnx

#include "formats/onnx/importer.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.hpp"
#include "formats/onnx/node.hpp"
#include "formats/onnx/ops/operators.hpp"
#include "formats/onnx/order.hpp"

namespace plait::onnx {
namespace {

std::vector<Operators> FamiliesOf(std::string_view domain) {
  if (domain.empty()) {
    return {ControlOperators(),  ElementwiseOperators(), MovementOperators(),     NormalizationOperators(),
            ProductOperators(),  RecurrentOperators(),   ReductionOperators(),    ShapeOperators(),
            IndexingOperators(), SignalOperators(),      LossOperators(),         AlgebraOperators(),
            SamplingOperators(), WindowOperators(),      QuantizationOperators(), AttentionOperators(),
            SequenceOperators()};
  }
  return domain == "com.microsoft" ? MicrosoftOperators() : std::vector<Operators>();
}

const Operator* FindOperator(const NodeProto& node) {
  for (const Operators family : FamiliesOf(node.domain)) {
    if (const auto found = std::ranges::find(family, node.op_type, &Operator::name); found != family.end()) {
      return &*found;
    }
  }
  return nullptr;
}

/// Adds each missing operator, with the name of the first node that has it.
void FindMissingOperators(const GraphProto& graph, std::map<std::string, std::string_view>& missing) {
  for (const NodeProto& node : graph.nodes) {
    if (FindOperator(node) == nullptr) {
      missing.try_emplace(OperatorName(node), node.name);
    }
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& nested : attribute.graphs) {
        FindMissingOperators(nested, missing);
      }
    }
  }
}

std::vector<std::string> DescribeMissingOperators(const GraphProto& graph) {
  std::map<std::string, std::string_view> missing;
  FindMissingOperators(graph, missing);
  if (missing.empty()) {
    return {};
  }
  const auto describe = [](const auto& entry) {
    return Format("{} (node {})", entry.first, Quote(entry.second));
  };
  return {Format("these ONNX operators are not supported: {}", Join(missing, describe))};
}

void CheckOpset(const ModelProto& model) {
  if (!model.opset) {
    Fail(ErrorCode::kMalformedModel, "the ONNX file names no opset; it may be cut short");
  }
  if (*model.opset < kOldestOpset || *model.opset > kNewestOpset) {
    Fail(ErrorCode::kUnsupported, "ONNX opset {} is not supported; plait reads opsets {} to {}", *model.opset,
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

/// A primitive that fails has named the node already, but with its own operator, which the file may not have.
Error ErrorAt(const NodeProto& node, const Error& error) {
  const std::string start = Format("node {} (", Quote(node.name));
  const std::string_view message = error.what();
  if (!message.starts_with(start)) {
    return {error.Code(), Format("{}: {}", Describe(node), message)};
  }
  const std::string_view rest = message.substr(start.size());
  const bool is_same = rest.substr(0, rest.find_first_of(",)")) == node.op_type;
  return {error.Code(), Format("{}{}{}", start, is_same ? "" : OperatorName(node) + ", as ", rest)};
}

}  // namespace

Model Import(const std::string& name, const SharedBytes& file, const std::filesystem::path& data_folder) {
  ModelProto model = ParseModel({reinterpret_cast<const char*>(file.data.get()), file.size});
  if (!model.graph) {
    Fail(ErrorCode::kMalformedModel,
         "the ONNX file has no graph; it may be cut short, or hold only a tensor");
  }
  ResolveNames(*model.graph);
  return Importer(name, model.opset.value_or(0), {file, data_folder}).ImportModel(model);
}

Importer::Importer(std::string name, int64_t opset, TensorSource source)
    : opset_(opset), source_(std::move(source)), builder_(std::move(name)) {}

Model Importer::ImportModel(const ModelProto& model) {
  refusals_ = DescribeMissingOperators(*model.graph);
  try {
    CheckOpset(model);
    ImportAll(model);
  } catch (const Error& error) {
    Refuse(error);
  }
  if (!refusals_.empty()) {
    Fail(ErrorCode::kUnsupported, "{}", Join(refusals_, std::identity(), "\n  "));
  }
  return builder_.Build();
}

void Importer::Refuse(const Error& error) {
  constexpr size_t kMostRefusals = 100;
  // After the first refusal, other errors may be due to a value that stands in.
  if (error.Code() != ErrorCode::kUnsupported && refusals_.empty()) {
    throw Error(error);
  }
  if (error.Code() == ErrorCode::kUnsupported && refusals_.size() < kMostRefusals &&
      std::ranges::count(refusals_, error.what()) == 0) {
    refusals_.emplace_back(error.what());
  }
}

Value Importer::Unknown(DataType element) {
  const Value one = builder_.Scalar(1, DataType::kInt64);
  const Value sizes = builder_.Op("Range", {one, builder_.Op("Neg", {one}), one});
  return builder_.Op("Reshape", {builder_.Scalar(0, element), sizes});
}

void Importer::ImportOrRefuse(const NodeProto& proto) {
  const size_t depth = scopes_.size();
  try {
    if (FindOperator(proto) != nullptr) {
      return ImportNode(proto);
    }
  } catch (const Error& error) {
    scopes_.resize(depth);
    Refuse(ErrorAt(proto, error));
  }
  const bool has_input = !proto.inputs.empty() && !proto.inputs[0].empty();
  const Value unknown =
      Unknown(has_input ? builder_.TypeOf(Find(proto.inputs[0])).element : DataType::kFloat32);
  for (const std::string_view output : proto.outputs) {
    scopes_.back()[output] = unknown;
  }
}

void Importer::ImportAll(const ModelProto& model) {
  Values inputs;
  for (const ValueInfoProto& input : model.graph->inputs) {
    const ValueType type = At("input", input.name, [&] { return DeclaredType(input); });
    inputs.push_back(builder_.Input(std::string(input.name), type));
  }
  const Values outputs = ImportGraph(*model.graph, inputs);
  std::set<std::string_view> names;
  for (size_t index = 0; index < outputs.size(); ++index) {
    // Outputs are known by name, so one that is listed twice is one output.
    if (const std::string_view name = model.graph->outputs[index].name; names.insert(name).second) {
      builder_.Output(std::string(name), outputs[index]);
    }
  }
  for (const auto& [key, text] : model.metadata) {
    builder_.SetMetadata(std::string(key), std::string(text));
  }
}

Values Importer::ImportGraph(const GraphProto& graph, const Values& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    Fail(ErrorCode::kMalformedModel, "its graph must have {} inputs, and has {}", inputs.size(),
         graph.inputs.size());
  }
  // After an error, the node that holds this graph closes the scope.
  scopes_.emplace_back();
  for (size_t index = 0; index < inputs.size(); ++index) {
    scopes_.back()[graph.inputs[index].name] = inputs[index];
  }
  for (const TensorProto& tensor : graph.initializers) {
    scopes_.back()[tensor.name] = At("initializer", tensor.name, [&] { return Constant(tensor); });
  }
  for (const NodeProto& node : graph.nodes) {
    ImportOrRefuse(node);
  }
  Values outputs;
  std::vector<ValueType> types;
  for (const ValueInfoProto& output : graph.outputs) {
    outputs.push_back(Find(output.name));
    types.push_back(builder_.TypeOf(outputs.back()));
  }
  output_types_[&graph] = std::move(types);
  scopes_.pop_back();
  return outputs;
}

void Importer::ImportNode(const NodeProto& proto) {
  Node node(*this, proto);
  const Values results = FindOperator(proto)->translate(node);
  node.CheckAllRead();
  for (size_t index = 0; index < proto.outputs.size(); ++index) {
    if (!node.Needs(index)) {
      continue;
    }
    if (index >= results.size()) {
      Fail(ErrorCode::kUnsupported, "output {} ({}) is not supported", index, Quote(proto.outputs[index]));
    }
    scopes_.back()[proto.outputs[index]] = results[index];
    builder_.SetName(std::string(proto.outputs[index]), results[index]);
  }
}

Value Importer::Find(std::string_view name) const {
  const auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [&](const Scope& names) { return names.contains(name); });
  PLAIT_ASSERT(scope != scopes_.rend());
  return scope->at(name);
}

const std::vector<ValueType>* Importer::OutputTypes(const GraphProto& graph) const {
  const auto found = output_types_.find(&graph);
  return found != output_types_.end() ? &found->second : nullptr;
}

}  // namespace plait::onnx

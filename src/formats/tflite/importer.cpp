#include "formats/tflite/importer.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "core/element.hpp"
#include "formats/tflite/node.hpp"
#include "formats/tflite/registry.hpp"
#include "graph/graph.hpp"
#include "graph/identity.hpp"
#include "graph/limits.hpp"

namespace plait::tflite {
namespace {

template <class Action>
auto AtTensor(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    Rethrow(error, Format("tensor {}", Quote(name)));
  }
}

/// Gives out names, each once. One that is taken, or empty, gets a number.
class Names {
 public:
  bool Take(const std::string& name) { return !name.empty() && taken_.insert(name).second; }
  std::string Make(const std::string& name, int64_t number) {
    std::string made = Format("{}_{}", name.empty() ? "tensor" : name, number);
    while (!Take(made)) {
      made += '_';
    }
    return made;
  }

 private:
  std::set<std::string> taken_;
};

/// A name for each tensor. Inputs and outputs have the first claim to their own.
std::vector<std::string> NameTensors(const schema::Subgraph& subgraph, Names& names) {
  std::vector<std::string> result(CountOf(subgraph.tensors()));
  const auto own = [&](int64_t tensor) {
    return std::string(TextOf(At(subgraph.tensors(), tensor, "tensor").name()));
  };
  const auto claim = [&](int64_t tensor) {
    if (std::string name = own(tensor); result[tensor].empty() && names.Take(name)) {
      result[tensor] = std::move(name);
    }
  };
  std::ranges::for_each(ListOf(subgraph.inputs()), claim);
  std::ranges::for_each(ListOf(subgraph.outputs()), claim);
  for (int64_t tensor = 0; tensor < std::ssize(result); ++tensor) {
    claim(tensor);
  }
  for (int64_t tensor = 0; tensor < std::ssize(result); ++tensor) {
    if (result[tensor].empty()) {
      result[tensor] = names.Make(own(tensor), tensor);
    }
  }
  return result;
}

/// Older files do not say of any tensor that it has a rank, and there an empty shape is a scalar's.
bool LacksRank(const schema::Subgraph& subgraph, const schema::Tensor& tensor) {
  return CountOf(tensor.shape()) == 0 && !tensor.has_rank() &&
         std::any_of(subgraph.tensors()->begin(), subgraph.tensors()->end(),
                     [](const schema::Tensor* other) { return other->has_rank(); });
}

bool IsVariable(const schema::Tensor& tensor) {
  return tensor.is_variable() || tensor.type() == schema::TensorType::RESOURCE;
}

void CheckPort(const TensorSpec& tensor) {
  if (tensor.IsResource()) {
    Fail(kUnsupported, "tensor {}: the handle of a variable cannot be an input or an output",
         Quote(tensor.name));
  }
  if (tensor.IsComplex()) {
    Fail(kUnsupported, "tensor {}: a complex input or output is not supported", Quote(tensor.name));
  }
}

void ReportScales(GraphBuilder& builder, const std::string& port, const TensorSpec& tensor) {
  if (tensor.quantization) {
    builder.SetQuantization(port, *tensor.quantization);
  }
}

/// The result of a DEQUANTIZE, computed now if it only widens floats, so that it can be stored as state.
Value AsConstant(Node& node, Value result) {
  const std::optional<TensorView> stored = node.Builder().ConstantOf(node.Input(0));
  if (!stored || !IsFloat(stored->type) || node.ElementOf(result) != DataType::kFloat32) {
    return result;
  }
  std::vector<float> values(stored->shape.Elements());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    values[index] = static_cast<float>(LoadFloat(stored->type, stored->data, index));
  }
  return node.Builder().Constant(TensorView::Of({}, stored->shape, values));
}

}  // namespace

Model Import(const std::string& name, const SharedBytes& file, const ReadSettings& settings) {
  const File verified(file, settings);
  return Importer(name, verified).ImportModel(settings.signature);
}

Model Importer::ImportModel(std::string_view signature) {
  // Each use of a subgraph imports it again, so a small file could nest its way to any amount of work.
  constexpr int64_t kSpareSteps = 100'000;
  constexpr int64_t kUsesOfEach = 64;
  steps_left_ = kSpareSteps;
  for (int64_t index = 0; index < CountOf(file_.Root().subgraphs()); ++index) {
    steps_left_ += kUsesOfEach * CountOf(file_.Subgraph(index).operators());
  }
  const schema::Signature* chosen = file_.FindSignature(signature);
  const int64_t entry = chosen != nullptr ? chosen->subgraph() : 0;
  RefuseMissingOperators(file_, entry, refusals_);
  try {
    ImportEntry(entry, chosen);
  } catch (const Error& error) {
    refusals_.Note(error);
  }
  refusals_.ThrowIfAny();
  // The same for every signature, so that saved state can go from one to another.
  const Digest identity = DigestOf(file_.Bytes().Span());
  return BuilderAccess::Build(builder_, &identity);
}

Value Importer::AddInput(const Frame& frame, int64_t tensor, const std::string& name) {
  const TensorSpec& spec = Spec(frame, tensor);
  CheckPort(spec);
  ValueType type{spec.element, spec.dims};
  if (LacksRank(*frame.subgraph, *spec.stored)) {
    type.dims.reset();
  }
  const Value input = builder_.Input(name, type);
  ReportScales(builder_, name, spec);
  return input;
}

void Importer::ImportEntry(int64_t index, const schema::Signature* signature) {
  Frame frame{index, &file_.Subgraph(index)};
  entry_ = index;
  Names all_names;
  const std::vector<std::string> names = NameTensors(*frame.subgraph, all_names);
  std::set<int64_t> ports;
  Values inputs;
  for (const int64_t tensor : ListOf(frame.subgraph->inputs())) {
    if (!ports.insert(tensor).second) {
      Fail(kMalformed, "tensor {} is listed twice as an input", Quote(names[tensor]));
    }
    inputs.push_back(AddInput(frame, tensor, names[tensor]));
  }
  const std::vector<int64_t> results = ListOf(frame.subgraph->outputs());
  ports.insert(results.begin(), results.end());
  for (int64_t tensor = 0; tensor < std::ssize(names); ++tensor) {
    if (!IsVariable(At(frame.subgraph->tensors(), tensor, "tensor")) || ports.contains(tensor)) {
      variables_.Reserve(names[tensor]);
    }
  }
  const Values outputs = Run(frame, inputs);
  variables_.Finish();
  std::set<int64_t> given;
  for (int64_t place = 0; place < std::ssize(outputs); ++place) {
    const int64_t tensor = results[place];
    CheckPort(Spec(frame, tensor));
    const std::string name =
        given.insert(tensor).second ? names[tensor] : all_names.Make(names[tensor], place);
    builder_.Output(name, outputs[place]);
    ReportScales(builder_, name, Spec(frame, tensor));
  }
  NameResults(frame, names);
  for (const auto& [key, text] : file_.Metadata(signature, names)) {
    builder_.SetMetadata(key, text);
  }
}

void Importer::NameResults(const Frame& frame, const std::vector<std::string>& names) {
  for (int64_t place = 0; place < CountOf(frame.subgraph->operators()); ++place) {
    for (const int64_t tensor : ListOf(frame.subgraph->operators()->Get(place)->outputs())) {
      if (const auto found = frame.values.find(tensor);
          found != frame.values.end() && !IsVariable(At(frame.subgraph->tensors(), tensor, "tensor"))) {
        builder_.SetName(names[tensor], found->second);
      }
    }
  }
}

Values Importer::ImportSubgraph(int64_t index, const Values& inputs) {
  Frame frame{index, &file_.Subgraph(index)};
  return Run(frame, inputs);
}

Values Importer::Run(Frame& frame, const Values& inputs) {
  if (std::ranges::count(callers_, frame.index) != 0) {
    Fail(kMalformed, "subgraph {} calls itself", frame.index);
  }
  CheckNesting(callers_.size(), file_.GetLimits());
  const schema::Subgraph& subgraph = *frame.subgraph;
  if (std::ssize(inputs) != CountOf(subgraph.inputs())) {
    Fail(kMalformed, "subgraph {} must have {} inputs, and has {}", frame.index, inputs.size(),
         CountOf(subgraph.inputs()));
  }
  callers_.push_back(frame.index);
  const auto leave = [](std::vector<int64_t>* callers) { callers->pop_back(); };
  const std::unique_ptr<std::vector<int64_t>, decltype(leave)> guard(&callers_, leave);
  for (size_t place = 0; place < inputs.size(); ++place) {
    frame.values[subgraph.inputs()->Get(place)] = inputs[place];
  }
  for (int64_t place = 0; place < CountOf(subgraph.operators()); ++place) {
    ImportOrRefuse(frame, At(subgraph.operators(), place, "operator"));
  }
  Values outputs;
  for (const int64_t tensor : ListOf(subgraph.outputs())) {
    outputs.push_back(ValueOf(frame, tensor));
  }
  return outputs;
}

void Importer::Spend(int64_t steps) {
  steps_left_ -= steps;
  if (steps_left_ < 0) {
    Fail(kMalformed, "the subgraphs call each other too often, or the operators have too many operands");
  }
}

void Importer::ImportOrRefuse(Frame& frame, const schema::Operator& op) {
  Spend(1 + CountOf(op.inputs()) + CountOf(op.outputs()));
  Node node(*this, frame, op);
  Values results;
  bool is_translated = false;
  bool is_first_value = false;
  try {
    if (const Operator* found = FindOperator(file_, op)) {
      results = node.AsDeclared(found->translate(node));
      is_first_value = GivesFirstValue(node);
      is_translated = true;
    }
  } catch (const Error& error) {
    const std::string description = Format("node {} ({})", Quote(node.Name()), node.OpType());
    refusals_.Note(compose::ErrorAt(node.Name(), node.OpType(), description, error));
  }
  const std::vector<int64_t> outputs = ListOf(op.outputs());
  if (is_first_value) {
    const Value first = AsConstant(node, results.front());
    return variables_.Once(Format("tensor {} of subgraph {}", outputs.front(), frame.index),
                           [&] { Assign(frame, outputs.front(), first); });
  }
  for (size_t place = 0; place < outputs.size(); ++place) {
    if (outputs[place] != kAbsent && is_translated) {
      Assign(frame, outputs[place], results[place]);
    } else if (outputs[place] != kAbsent) {
      frame.values[outputs[place]] = StandIn(frame, outputs[place]);
    }
  }
}

// The converter stores the zeros of an LSTM's state as fp16 like any other constant.
bool Importer::GivesFirstValue(Node& node) {
  return node.OpType() == "DEQUANTIZE" && node.OutputSpec().stored->is_variable() &&
         !file_.Buffer(node.InputSpec(0).stored->buffer()).empty();
}

Value Importer::StandIn(const Frame& frame, int64_t tensor) {
  PLAIT_ASSERT(refusals_.Count() > 0);
  try {
    const TensorSpec& spec = Spec(frame, tensor);
    return builder_.Op(
        "Expand", {builder_.Scalar(0, spec.element), builder_.Ints({spec.shape.begin(), spec.shape.end()})});
  } catch (const Error& error) {
    refusals_.Note(error);
    return builder_.Scalar(0);
  }
}

const TensorSpec& Importer::Spec(const Frame& frame, int64_t tensor) {
  auto found = specs_.find({frame.index, tensor});
  if (found == specs_.end()) {
    TensorSpec spec = AtTensor(TensorName(*frame.subgraph, tensor),
                               [&] { return ReadTensor(file_, *frame.subgraph, tensor); });
    found = specs_.emplace(TensorKey(frame.index, tensor), std::move(spec)).first;
  }
  return found->second;
}

void Importer::Assign(Frame& frame, int64_t tensor, Value value) {
  // One that is an input of its subgraph is the caller's to give each time.
  if (const TensorSpec& spec = Spec(frame, tensor);
      spec.stored->is_variable() && !frame.values.contains(tensor)) {
    variables_.Write(variables_.OfTensor(spec, frame.index != entry_), value, spec);
  } else {
    frame.values[tensor] = value;
  }
}

Value Importer::ValueOf(const Frame& frame, int64_t tensor) {
  if (const auto found = frame.values.find(tensor); found != frame.values.end()) {
    return found->second;
  }
  const TensorSpec& spec = Spec(frame, tensor);
  return AtTensor(spec.name, [&] {
    if (spec.stored->is_variable()) {
      return variables_.Read(variables_.OfTensor(spec, frame.index != entry_), spec);
    }
    Value& constant = constants_[{frame.index, tensor}];
    constant = constant ? constant : AddConstant(builder_, file_, spec);
    if (!constant) {
      Fail(kMalformed, "it has no data, and no operator writes it before it is read");
    }
    return constant;
  });
}

}  // namespace plait::tflite

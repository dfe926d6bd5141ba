/// The one intermediate representation.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <plait/attributes.hpp>
#include <plait/model.hpp>

#include "graph/op.hpp"
#include "graph/symbols.hpp"

namespace plait {

/// Indexes Graph::values.
using ValueId = int32_t;
/// An optional input that is left out.
inline constexpr ValueId kNoValue = -1;

/// A value is an input of its graph, a constant, or the output of exactly one node.
struct GraphValue {
  ValueType type;
  /// Set for a constant: its dense elements, aligned to their size.
  std::shared_ptr<const std::byte> data;
  /// The elements of a small integer or bool tensor, as far as inference can tell.
  std::optional<Dims> contents;

  bool IsConstant() const { return data != nullptr; }
  /// The elements of a constant.
  PlannedTensor AsTensor() const;
};

struct Graph;

/// A nested graph sees nothing but its inputs.
///   If:   inputs (condition, captures...); both bodies take the captures and give the node's outputs.
///   Loop: inputs (condition, carried..., captures...); the body takes the carried values and the captures,
///         and gives (condition, carried...); the outputs are the last carried values.
struct GraphNode {
  const OpDef* op = nullptr;
  std::string name;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::vector<Graph> bodies;
  /// Its shape function refuses it, but it lies in a nested graph that may never run. Passes and tuned
  /// backends leave it alone, and a plan that reaches it reports the error.
  bool is_ill_formed = false;

  bool Is(std::string_view op_name) const { return op->name == op_name; }
  bool IsLoop() const { return Is("Loop"); }
  bool HasInput(size_t index) const { return index < inputs.size() && inputs[index] != kNoValue; }
};

struct Graph {
  std::vector<GraphValue> values;
  std::vector<GraphNode> nodes;  ///< In topological order.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueId AddValue(GraphValue value);
  ValueId AddConstant(DataType type, const Shape& shape, std::shared_ptr<const std::byte> data);
  /// A one-dimensional i64 constant.
  ValueId AddInts(const std::vector<int64_t>& elements);
};

/// What the outside knows an input or an output by.
struct Port {
  std::string name;
  PortRole role = PortRole::kTensor;
  std::optional<Quantization> quantization;
  /// Set for an input that is the model's own state: its first value, a constant. Such inputs come last, and
  /// as many outputs of the same names, last too and in the same order, give their next values.
  std::optional<GraphValue> initial;
};

struct NamedValue {
  std::string name;
  ValueId id = kNoValue;
};

struct ModelData {
  std::string name;  ///< Stands for the model in messages: its file's path, where it has one.
  Graph graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The names that the model's source gave to values of `graph`. Passes do not keep them.
  std::vector<NamedValue> tensor_names;
  std::map<std::string, std::string> metadata;
  SymbolTable symbols;
  CustomOpDefs custom_ops;
  /// A digest of the model's source, which saved state must match. Passes and `.plait` files keep it.
  std::array<uint8_t, 16> identity{};
  Limits limits;

  static const ModelData& Of(const Model& model) { return *model.data_; }
  static Model Wrap(std::shared_ptr<const ModelData> data) { return Model(std::move(data)); }
};

/// The values of Model::Tensors().
std::vector<NamedValue> NamedTensors(const ModelData& model);
std::vector<TensorInfo> DescribeInputs(const ModelData& model);
std::vector<TensorInfo> DescribeOutputs(const ModelData& model);

/// Checks the structure of a model that came from anywhere (indices, order, arity, attributes, names), then
/// infers the type of every value from those of the inputs and constants, and holds it to its limits. Throws
/// ErrorCode::kMalformedModel or kUnsupported, with the model's name.
void VerifyAndInfer(ModelData& model);

/// Checks the type of a model's input. Each size that is not fixed gets a fresh symbol, since nothing checks
/// at run time that two inputs agree.
void DeclareInput(GraphValue& input, SymbolTable& symbols);

/// Checks a node's counts of inputs, outputs and nested graphs, and completes its attributes.
void CheckSignature(GraphNode& node);

/// `node "up3" (Resize, input f32[1,8,?,?])`, to put before a message.
std::string Describe(const Graph& graph, const GraphNode& node);
/// The same from the parts. `types` are those of the inputs that are present.
std::string Describe(std::string_view name, const OpDef& op, std::span<const ValueType> types);

std::string Print(const ModelData& model);

}  // namespace plait

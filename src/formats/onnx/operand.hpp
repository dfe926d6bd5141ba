/// Sequences and optionals end at the importer, which spells them out as tensors. So no pass, plan or backend
/// needs to know them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <plait/graph_builder.hpp>

namespace plait::onnx {

/// What is known of an operand at load.
struct OperandType {
  /// Of the tensor, or of each item of the sequence. Sizes that are not known are anonymous.
  ValueType tensor;
  bool is_sequence = false;
  bool is_optional = false;
  /// A sequence that is sure to have no items, or an optional that is sure to be absent, so that `tensor`
  /// binds nothing.
  bool is_void = false;

  bool operator==(const OperandType&) const = default;
};

/// What an ONNX name stands for.
struct Operand {
  /// The tensor. For a packed sequence, its items end to end, as PortRole describes.
  Value tensor;
  /// For a packed sequence, the shapes of its items.
  Value item_shapes;
  /// For an optional, whether it holds anything.
  Value presence;
  /// The items of a sequence that is not packed. It is known when the graph is built, and costs nothing.
  Values items;
  /// Set for a sequence: the type of each item.
  std::optional<ValueType> item_type;
  bool is_void = false;

  bool IsTensor() const { return !item_type && !presence; }
  bool IsList() const { return item_type && !item_shapes; }
};

using Operands = std::vector<Operand>;

OperandType TypeOf(const GraphBuilder& builder, const Operand& operand);
/// "f32[3]", "an optional sequence of f32[...]" and so on.
std::string ToString(const OperandType& type);
/// What holds for an operand of either type.
OperandType Either(const OperandType& a, const OperandType& b);

/// `element` is the type of the items if there are none.
Operand ListOf(const GraphBuilder& builder, Values items, DataType element);
/// A sequence as two tensors. Anything else as it is.
Operand Pack(GraphBuilder& builder, Operand operand, const std::string& name);

/// The tensors that carry an operand into or out of a graph, as one of `type`, which must hold for it.
Values Flatten(GraphBuilder& builder, const Operand& operand, const OperandType& type,
               const std::string& name);
/// The reverse. Takes the tensors that it needs from the front of `tensors`.
Operand Unflatten(const OperandType& type, std::span<const Value>& tensors);

/// An input of the model, and an output.
Operand AddInput(GraphBuilder& builder, const std::string& name, const OperandType& type);
void AddOutput(GraphBuilder& builder, const std::string& name, const Operand& operand);

}  // namespace plait::onnx

#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <plait/graph_builder.hpp>

#include "formats/onnx/operand.hpp"
#include "formats/onnx/proto.hpp"

namespace plait::onnx {

class Importer;

using IntList = std::vector<int64_t>;

/// As the end of a slice: to the end of the axis.
inline constexpr int64_t kToEnd = std::numeric_limits<int64_t>::max();

/// One ONNX node, while it is being turned into primitives. It notes which inputs and attributes are asked
/// for, and the importer refuses the node if any other is present. So a translation has no list of what it
/// does not implement, and cannot ignore anything by mistake.
class Node {
 public:
  Node(Importer& importer, const NodeProto& proto);

  std::string_view OpType() const { return proto_.op_type; }
  std::string Name() const { return std::string(proto_.name); }
  int64_t Opset() const;
  const NodeProto& Proto() const { return proto_; }
  Importer& GetImporter() { return importer_; }
  void CheckAllRead() const;

  // Inputs and outputs.
  Value Input(size_t index);
  /// `Value{}` if it is left out.
  Value OptionalInput(size_t index);
  /// Those from `first` on, none of which may be left out.
  Values Inputs(size_t first = 0);
  /// Axes and the like were attributes until the opset `moved`, and are inputs since. `Value{}` if absent.
  Value ListOrInput(std::string_view attribute, int64_t moved, size_t index);
  size_t OutputCount() const { return proto_.outputs.size(); }
  /// Whether anything reads this output.
  bool Needs(size_t output) const { return output < OutputCount() && !proto_.outputs[output].empty(); }

  // For sequences and optionals. A translation that gives any hands over all its outputs, and returns none.
  std::optional<Operand> OptionalOperand(size_t index);
  Operand AnyOperand(size_t index);
  Operands AnyOperands(size_t first = 0);
  Values Give(Operands results);
  const Operands& Results() const { return results_; }

  // Attributes. One without a fallback is required.
  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {});
  bool Flag(std::string_view name, bool fallback = false);
  double Float(std::string_view name, std::optional<double> fallback = {});
  std::string String(std::string_view name);
  /// The fallback is the first choice, and a value that is none of them is refused.
  std::string Choice(std::string_view name, std::initializer_list<std::string_view> choices);
  // Lists are empty if absent.
  IntList Ints(std::string_view name);
  std::vector<float> Floats(std::string_view name);
  Names Strings(std::string_view name);
  Value Tensor(std::string_view name);
  const GraphProto& Graph(std::string_view name);
  OperandType Type(std::string_view name);
  /// Refuses any other value of the attribute.
  void Only(std::string_view name, int64_t value);
  /// For an attribute that cannot matter. Say why.
  void Ignore(std::string_view name);

  // What is known of a value.
  ValueType TypeOf(Value value) const;
  DataType ElementOf(Value value) const { return TypeOf(value).element; }
  std::optional<int64_t> RankOf(Value value) const;
  /// Empty for an axis that the value is not known to have, too.
  std::optional<int64_t> SizeOf(Value value, int64_t axis) const;
  std::optional<IntList> IntsOf(Value value) const;
  /// The element of a constant that has just one.
  std::optional<double> NumberOf(Value value) const;

  // These add primitives, under the node's name.
  Value Op(std::string_view op, const Values& inputs, const Attributes& attributes = {});
  Values MultiOp(std::string_view op, const Values& inputs, const Attributes& attributes = {});
  Value List(const IntList& values);
  Value FloatList(const std::vector<float>& values);
  Value Scalar(double number, DataType type);
  Value Like(double number, Value model) { return Scalar(number, ElementOf(model)); }
  /// Adds nothing if `x` has that type already.
  Value Cast(Value x, DataType type);
  /// Half-precision floats as f32, for sums and squares that would overflow them. Anything else as it is.
  Value Widen(Value x);
  Value Concat(const Values& parts, int64_t axis = 0);
  Value Slice(Value x, int64_t axis, int64_t start, int64_t end);
  Value Transpose(Value x, const IntList& perm);
  Value Squeeze(Value x, int64_t axis) { return Op("Squeeze", {x, List({axis})}); }
  Value Unsqueeze(Value x, int64_t axis) { return Op("Unsqueeze", {x, List({axis})}); }
  /// A 0 in `shape` is a size of 0.
  Value Reshape(Value x, Value shape);
  /// The one element of `x`, with rank 0.
  Value AsScalar(Value x);
  /// i64[1]: the size of one axis.
  Value Extent(Value x, int64_t axis);
  /// i64[]: the rank.
  Value Rank(Value x);
  /// i64[n]: 0, 1, ... n - 1, for a `count` of one element.
  Value Iota(Value count);
  /// i64[n]: the axes of `x` from `first` on. If `first` is negative, so are they.
  Value AxesFrom(Value x, int64_t first);
  /// Reshapes `vector` to broadcast along one axis of `x`.
  Value AlongAxis(Value vector, Value x, int64_t axis);

 private:
  const AttributeProto* Read(std::string_view name, AttributeKind kind, bool is_required);

  Importer& importer_;
  GraphBuilder& builder_;
  const NodeProto& proto_;
  std::vector<bool> inputs_read_;
  std::vector<bool> attributes_read_;
  Operands results_;
};

}  // namespace plait::onnx

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <plait/attributes.hpp>
#include <plait/model.hpp>
#include <plait/value_type.hpp>

namespace plait {

/// Names a value of one GraphBuilder. `Value{}` stands for an optional input that is left out.
struct Value {
  int32_t graph = -1;
  int32_t index = -1;

  explicit operator bool() const { return index >= 0; }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

/// Builds a model from the operators of docs/operators.md, checking each node as it is added.
/// A call that throws adds nothing. For one thread at a time.
class PLAIT_API GraphBuilder {
 public:
  /// `name` stands for the model in messages.
  explicit GraphBuilder(std::string name = "graph", const Limits& limits = {});
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  Value Input(std::string name, const ValueType& type, PortRole role = PortRole::kTensor);
  Value Input(std::string name, DataType element, const Dims& dims) {
    return Input(std::move(name), ValueType{element, dims});
  }
  /// One value may be given out under several names.
  void Output(std::string name, Value value, PortRole role = PortRole::kTensor);
  /// Says what the integers of the input or the output of this name stand for. It changes no result.
  void SetQuantization(std::string_view port, Quantization quantization);
  /// Something that each handle keeps from run to run, and that is at first the constant `initial`. Returns
  /// what it holds when a run starts.
  Value State(std::string name, Value initial);
  /// What the state of this name holds after the run. The last call counts; without one it does not change.
  void UpdateState(std::string_view name, Value next);
  /// Lists a value among Model::Tensors(). Inside a nested graph it does nothing.
  void SetName(std::string name, Value value);
  void SetMetadata(std::string key, std::string text);

  /// Copies the elements.
  Value Constant(const TensorView& tensor);
  /// Shares the elements, which must be aligned to their size and must not change.
  Value Constant(DataType type, const Shape& shape, std::shared_ptr<const std::byte> data);
  /// A one-dimensional i64 constant, as shapes and axes are given.
  Value Ints(const std::vector<int64_t>& values);
  /// A constant of rank 0, converted to `type`.
  Value Scalar(double value, DataType type = DataType::kFloat32);

  /// Adds a node and returns its first output.
  Value Op(std::string_view op, const Values& inputs, const Attributes& attributes = {},
           std::string name = {});
  /// Adds a node and returns all its outputs.
  Values Node(std::string_view op, const Values& inputs, const Attributes& attributes = {},
              std::string name = {});

  /// The same for an operator of the application's.
  Values Node(const std::shared_ptr<const CustomOperator>& op, const Values& inputs,
              const Attributes& attributes = {}, std::string name = {});

  /// Each branch is called once, builds a nested graph on this builder and returns its results.
  /// It may use any value of the graphs around it; its own values are not valid outside it.
  using Branch = std::function<Values()>;
  Values If(Value condition, const Branch& then_branch, const Branch& else_branch, std::string name = {});

  /// Repeats `body` while the condition holds. Given the carried values, the body returns the next
  /// condition and then the next carried values, whose sizes may change but not their ranks. Returns their
  /// last state.
  using Body = std::function<Values(const Values& carried)>;
  Values Loop(Value condition, const Values& initial, const Body& body, std::string name = {});

  /// Adds the nodes of another model, sharing its weights, and returns the tensors that `outputs` names, or
  /// else the model's outputs. Names on either side may be of Model::Tensors() too, which cuts a part out;
  /// only the inputs that this part reads are needed. A size that the model fixes is checked, if need be in
  /// each plan.
  Values Inline(const Model& model, const std::map<std::string, Value>& inputs,
                const std::vector<std::string>& outputs = {});

  ValueType TypeOf(Value value) const;
  /// The elements of a constant, valid as long as the builder.
  std::optional<TensorView> ConstantOf(Value value) const;
  /// The elements of a small integer or bool tensor, if they are known already.
  std::optional<std::vector<int64_t>> IntsOf(Value value) const;

  /// Verifies the graph and returns it. The builder is left empty.
  Model Build();

 private:
  friend struct BuilderAccess;

  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace plait

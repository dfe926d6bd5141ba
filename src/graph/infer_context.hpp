/// What a shape function works with. The same function serves the load, where sizes may be symbols and ranks
/// unknown, and each plan, where all is known.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <plait/attributes.hpp>
#include <plait/value_type.hpp>

#include "core/fail.hpp"
#include "graph/op.hpp"
#include "graph/symbols.hpp"

namespace plait {

/// The contents of larger tensors are not tracked, and larger shape inputs are refused.
inline constexpr int64_t kMaxTrackedElements = 64;

struct InferInput {
  const ValueType* type = nullptr;  ///< Null if the input is left out.
  const void* data = nullptr;       ///< The dense elements, where all are known.
  const Dims* contents = nullptr;   ///< Otherwise, what is known of them.
};

/// What is known of the elements of a small integer or bool tensor.
std::optional<Dims> ContentsOf(const InferInput& known);

struct Inferred {
  std::vector<ValueType> outputs;
  std::optional<Dims> contents;  ///< Of output 0.
};

template <class... Args>
void Require(bool condition, fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  if (!condition) {
    VFail(ErrorCode::kInvalidArgument, pattern, fmt::make_format_args(arguments...));
  }
}

class InferContext {
 public:
  /// Outputs start with the element type of input 0 and an unknown rank.
  InferContext(const OpDef& op, const Attributes& attributes, std::span<const InferInput> inputs,
               SymbolTable& symbols);

  /// Runs the shape function, and checks and names what it gave. After an error, Result() still has the
  /// element types.
  void Run();
  Inferred& Result() { return result_; }

  const OpDef& Op() const { return op_; }
  const Attributes& Attrs() const { return attributes_; }
  SymbolTable& Symbols() const { return symbols_; }
  std::span<const InferInput> Inputs() const { return inputs_; }
  size_t InputCount() const { return inputs_.size(); }
  bool Has(size_t input) const { return input < inputs_.size() && inputs_[input].type != nullptr; }
  DataType Element(size_t input) const { return inputs_[input].type->element; }
  /// Null if the rank is unknown.
  const Dims* DimsOf(size_t input) const;
  /// The sizes of an input that must have this rank; anonymous if its rank is unknown.
  Dims DimsOfRank(size_t input, size_t rank) const;

  std::optional<Dims> Contents(size_t input) const { return ContentsOf(inputs_[input]); }
  /// A shape input that lists integers. Empty unless its length is known; unknown elements are symbols.
  std::optional<Dims> List(size_t input) const;
  /// The same, if every element is known.
  std::optional<std::vector<int64_t>> Ints(size_t input) const;
  /// The elements of a shape input of any type, if they are known.
  std::optional<std::vector<double>> Floats(size_t input) const;
  /// The distinct axes that an input lists, from the front; all of them if it is left out.
  std::optional<std::vector<size_t>> Axes(size_t input, size_t rank) const;

  void RequireFloat(size_t input) const;
  void RequireNumber(size_t input) const;
  void RequireElement(size_t input, DataType type) const;
  /// Each of these inputs that is present has the element type of the first.
  void RequireSameElements(std::initializer_list<size_t> inputs) const;
  void RequireOneElement(size_t input) const;

  ValueType& Output(size_t output = 0) { return result_.outputs[output]; }
  void SetContents(std::optional<Dims> contents) { result_.contents = std::move(contents); }

  /// NumPy's broadcasting.
  Dims Broadcast(std::span<const Dim> a, std::span<const Dim> b) const;

 private:
  /// The element count of a shape input, if it is known.
  std::optional<int64_t> ListLength(size_t input) const;

  const OpDef& op_;
  const Attributes& attributes_;
  std::span<const InferInput> inputs_;
  SymbolTable& symbols_;
  Inferred result_;
};

/// Checks an axis, and counts it from the front.
size_t CheckAxis(int64_t axis, size_t rank);
/// Two sizes that must be equal: the better known of them. `what` names them in the error.
Dim Unify(Dim a, Dim b, std::string_view what);
/// Anonymous unless every size is known, or all but one are 1.
Dim Product(std::span<const Dim> dims);
Dims UnknownDims(size_t rank);
/// The sizes, if all are known.
std::optional<std::vector<int64_t>> AllKnown(const std::optional<Dims>& dims);

/// The axes before those of a matrix. A vector has none.
inline std::span<const Dim> BatchOf(const Dims& dims) {
  return std::span(dims).first(dims.size() > 2 ? dims.size() - 2 : 0);
}

}  // namespace plait

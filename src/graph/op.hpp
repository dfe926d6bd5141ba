/// The declaration of a primitive operator: all that the verifier, the passes and the planner know of it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <plait/attributes.hpp>
#include <plait/execution.hpp>

namespace plait {

class InferContext;
struct CustomOperator;

/// In the order of AttributeValue's alternatives.
enum class AttributeType { kInt, kFloat, kString, kInts };

/// A list defaults to empty.
struct AttributeDef {
  std::string_view name;
  AttributeType type = AttributeType::kInt;
  double default_number = 0;
  /// For a string: the allowed values between bars, the default first. Empty for free text.
  std::string_view choices;
};

enum OpTrait : uint32_t {
  kElementwise = 1 << 0,     ///< An output element depends on the same position of each input alone.
  kCommutative = 1 << 1,     ///< Its two inputs may change places.
  kActivation = 1 << 2,      ///< It can be the `activation` of an operator with an epilogue.
  kHasEpilogue = 1 << 3,     ///< It computes activation(product + bias + residual); see ops/epilogue.hpp.
  kChannelsLast = 1 << 4,    ///< Its first input and its output are [batch, spatial..., channels].
  kAnyAxisOrder = 1 << 5,    ///< It keeps the rank, and names axes only by `axis` or its axes input.
  kReadsShapeOnly = 1 << 6,  ///< It never looks at the elements of its input.
  kControlFlow = 1 << 7,     ///< It has nested graphs.
  kTakesPart = 1 << 8,       ///< A view of some of the elements.
  kRegroupsAxes = 1 << 9,    ///< A view that may merge axes, which gaps between them prevent.
  kDiscontinuous = 1 << 10,  ///< A float result that jumps, so the last digit of an input can change it all.
  kKeepsRange = 1 << 11,     ///< Its result is about as large as its inputs, or is normalised.
  kPicksElements =
      1 << 12,           ///< Each result is an element of input 0, chosen by its place or its rank in size.
  kManyTerms = 1 << 13,  ///< A result takes the more work the larger the inputs are.
};

/// A set of input positions. The last bit stands for all the later ones too.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> inputs) {
    for (const int input : inputs) {
      Add(input);
    }
  }
  static constexpr InputSet All() {
    InputSet set;
    set.bits_ = ~0U;
    return set;
  }
  constexpr void Add(size_t input) { bits_ |= 1U << input; }
  constexpr bool Contains(size_t input) const { return (bits_ >> (input < 31 ? input : 31) & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

/// Where a view's elements lie, relative to the address of the tensor that it views.
struct ViewLayout {
  Strides strides;
  int64_t offset = 0;
};

inline constexpr size_t kVariadic = SIZE_MAX;

struct OpDef {
  std::string_view name;
  /// Stored in files. Raise it when the meaning of the operator changes.
  uint32_t version = 1;
  size_t required_inputs = 1;
  size_t max_inputs = 1;
  size_t outputs = 1;
  std::span<const AttributeDef> attributes;
  /// Checks the inputs and gives the outputs' types: at load with symbols, and in each plan with sizes.
  void (*infer)(InferContext& context) = nullptr;
  uint32_t traits = 0;
  /// The inputs whose elements, not only whose shapes, decide the output's shape.
  InputSet shape_inputs;
  /// The inputs that a workload receives broadcast to the output's shape.
  InputSet broadcast_inputs;
  /// The inputs that may be f32 beside others of a 16-bit float type.
  InputSet wide_inputs;
  /// The input that lists axes, if any; left out, it means all of them.
  std::optional<size_t> axes_input;
  /// Set if the output is a view of input 0, which needs no kernel. It may return nothing unless input 0 is
  /// dense.
  std::optional<ViewLayout> (*view)(const Attributes& attributes,
                                    const WorkingMemDescriptor& tensors) = nullptr;

  /// Set if it is no primitive. Passes then change neither it nor the types of its inputs.
  const CustomOperator* custom = nullptr;

  constexpr bool Is(OpTrait trait) const { return (traits & trait) != 0; }
};

/// The declarations that nodes point to, beside those of the primitives.
using CustomOpDefs = std::vector<std::shared_ptr<const OpDef>>;

/// Null if there is no such operator.
const OpDef* FindOp(std::string_view name);
/// Throws ErrorCode::kUnsupported if there is no such operator.
const OpDef& GetOp(std::string_view name);
std::vector<const OpDef*> AllOps();

/// Checks the attributes against the declaration, and adds the defaults.
Attributes CompleteAttributes(const OpDef& op, const Attributes& given);

/// The position of a string attribute's value among its choices, or nothing.
std::optional<size_t> FindChoice(std::string_view choices, std::string_view value);

}  // namespace plait

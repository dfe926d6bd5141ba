/// A rule is a pattern, a guard and a replacement. One driver checks outside users, graph outputs and types.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "passes/rewriter.hpp"

namespace plait {

/// A rule's own name for a value in its pattern. Where one appears twice, both places must be the same value.
using Tag = int;
inline constexpr Tag kUntagged = -1;
inline constexpr size_t kMostTags = 8;

/// Describes a value by how it is computed.
struct Pattern {
  enum class Kind { kAnyValue, kConstant, kScalar, kNode, kOneOf };

  Kind kind = Kind::kAnyValue;
  Tag tag = kUntagged;
  std::string_view op;  ///< A node's operator; if empty, any that has `trait`.
  OpTrait trait{};
  double scalar = 0;
  /// For a node, its first inputs, in either order if it is commutative. For kOneOf, the alternatives.
  std::vector<Pattern> parts;
};

Pattern AnyValue(Tag tag);
Pattern AnyConstant(Tag tag);
/// A floating-point constant of one element, equal to `value` as far as f32 can tell.
Pattern Scalar(double value);
Pattern NodeOf(std::string_view op, std::vector<Pattern> inputs, Tag tag = kUntagged);
Pattern NodeWith(OpTrait trait, std::vector<Pattern> inputs, Tag tag = kUntagged);
Pattern OneOf(std::vector<Pattern> alternatives);

/// The values that a pattern has matched.
class Match {
 public:
  using Tagged = std::array<ValueId, kMostTags>;

  Match(const Rewriter& graph, ValueId root, const Tagged& tagged)
      : graph_(graph), root_(root), tagged_(tagged) {}

  /// kNoValue if the tag lies in an alternative that was not taken.
  ValueId operator[](Tag tag) const { return tagged_[tag]; }
  const GraphValue& ValueOf(ValueId id) const { return graph_.ValueOf(id); }
  int64_t Uses(ValueId id) const { return graph_.Uses(id); }
  const ValueType& Type(Tag tag) const { return graph_.TypeOf(tagged_[tag]); }
  const ValueType& RootType() const { return graph_.TypeOf(root_); }
  // Copies, since a replacement changes the graph while it reads them.
  GraphNode Node(Tag tag) const { return *graph_.Producer(tagged_[tag]); }
  GraphNode Root() const { return *graph_.Producer(root_); }

 private:
  const Rewriter& graph_;
  ValueId root_;
  Tagged tagged_;
};

struct Rule {
  Pattern pattern;
  bool (*guard)(const Match& match);  ///< Null if the pattern says it all.
  /// Builds what stands for the pattern's root.
  ValueId (*replace)(const Match& match, Rewriter& graph);
};

/// Applies the first rule that fits to each node in turn, in nested graphs too.
void ApplyRules(Graph& graph, const PassContext& context, std::span<const Rule> rules);

/// The element of a floating-point constant that has just one.
std::optional<double> ScalarOf(const GraphValue& value);
bool IsClose(double value, double expected);

/// Whether a constant varies along the last axis of `type` alone, and broadcasts to it.
bool IsPerChannel(const GraphValue& constant, const ValueType& type);
/// Such a constant as a vector with one element for each channel.
ValueId AsChannelVector(Rewriter& graph, ValueId constant, int64_t channels);

}  // namespace plait

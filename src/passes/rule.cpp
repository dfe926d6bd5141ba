#include "passes/rule.hpp"

#include <algorithm>
#include <cmath>

#include "core/element.hpp"

namespace plait {
namespace {

/// Searches the ways in which a rule's pattern fits at one node, until the guard accepts one.
class Matcher {
 public:
  Matcher(const Rewriter& graph, const Rule& rule, ValueId root) : graph_(graph), rule_(rule), root_(root) {}

  /// The inputs of all the nodes of the match that was found.
  const std::vector<ValueId>& Consumed() const { return consumed_; }

  std::optional<Match> Find() {
    State start{.goals = {{&rule_.pattern, root_}}};
    start.tagged.fill(kNoValue);
    return Solve(std::move(start));
  }

 private:
  struct Goal {
    const Pattern* pattern;
    ValueId value;
  };

  struct State {
    std::vector<Goal> goals;
    Match::Tagged tagged;
    std::vector<const GraphNode*> nodes;
    std::vector<ValueId> leaves;
  };

  std::optional<Match> Solve(State state) {
    if (state.goals.empty()) {
      const Match match(graph_, root_, state.tagged);
      if (!IsSelfContained(state) || (rule_.guard != nullptr && !rule_.guard(match))) {
        return std::nullopt;
      }
      for (const GraphNode* node : state.nodes) {
        consumed_.insert(consumed_.end(), node->inputs.begin(), node->inputs.end());
      }
      return match;
    }
    const Goal goal = state.goals.back();
    state.goals.pop_back();
    const Pattern& pattern = *goal.pattern;
    if (goal.value == kNoValue || !Bind(state, pattern.tag, goal.value)) {
      return std::nullopt;
    }
    if (pattern.kind == Pattern::Kind::kNode) {
      return SolveNode(std::move(state), pattern, graph_.Producer(goal.value));
    }
    if (pattern.kind == Pattern::Kind::kOneOf) {
      for (const Pattern& alternative : pattern.parts) {
        State attempt = state;
        attempt.goals.push_back({&alternative, goal.value});
        if (std::optional<Match> match = Solve(std::move(attempt))) {
          return match;
        }
      }
      return std::nullopt;
    }
    state.leaves.push_back(goal.value);
    return FitsLeaf(pattern, graph_.ValueOf(goal.value)) ? Solve(std::move(state)) : std::nullopt;
  }

  std::optional<Match> SolveNode(State state, const Pattern& pattern, const GraphNode* node) {
    if (node == nullptr || node->outputs.size() != 1 || node->inputs.size() < pattern.parts.size() ||
        !(pattern.op.empty() ? node->op->Is(pattern.trait) : node->Is(pattern.op))) {
      return std::nullopt;
    }
    if (std::ranges::count(state.nodes, node) == 0) {
      state.nodes.push_back(node);
    }
    const size_t orders = node->op->Is(kCommutative) ? 2 : 1;
    for (size_t swap = 0; swap < orders; ++swap) {
      State attempt = state;
      for (size_t part = 0; part < pattern.parts.size(); ++part) {
        attempt.goals.push_back({&pattern.parts[part], node->inputs[part ^ swap]});
      }
      if (std::optional<Match> match = Solve(std::move(attempt))) {
        return match;
      }
    }
    return std::nullopt;
  }

  static bool Bind(State& state, Tag tag, ValueId value) {
    if (tag == kUntagged) {
      return true;
    }
    const ValueId before = std::exchange(state.tagged[tag], value);
    return before == kNoValue || before == value;
  }

  bool FitsLeaf(const Pattern& pattern, const GraphValue& value) const {
    // A constant such as [[0.5]] may raise the rank, which the check of types sees only where that rank is
    // known.
    if (pattern.kind != Pattern::Kind::kAnyValue && !graph_.TypeOf(root_).dims && value.type.dims != Dims()) {
      return false;
    }
    if (pattern.kind == Pattern::Kind::kScalar) {
      return IsClose(ScalarOf(value).value_or(NAN), pattern.scalar);
    }
    return pattern.kind == Pattern::Kind::kAnyValue || value.IsConstant();
  }

  /// Whether nothing else needs the values inside the match, or the rewrite would compute them twice.
  bool IsSelfContained(const State& state) const {
    return std::ranges::all_of(state.nodes, [&](const GraphNode* inner) {
      const ValueId value = inner->outputs[0];
      int64_t uses_inside = 0;
      for (const GraphNode* user : state.nodes) {
        uses_inside += std::ranges::count(user->inputs, value);
      }
      return value == root_ ||
             (graph_.Uses(value) == uses_inside && std::ranges::count(state.leaves, value) == 0);
    });
  }

  const Rewriter& graph_;
  const Rule& rule_;
  ValueId root_;
  std::vector<ValueId> consumed_;
};

/// Symbols are not compared, since a new node may have been given fresh ones.
bool IsSameType(const ValueType& a, const ValueType& b) {
  return a.element == b.element && a.dims.has_value() == b.dims.has_value() &&
         (!a.dims || std::ranges::equal(*a.dims, *b.dims, {}, &Dim::Size, &Dim::Size));
}

}  // namespace

Pattern AnyValue(Tag tag) {
  return {.tag = tag};
}

Pattern AnyConstant(Tag tag) {
  return {.kind = Pattern::Kind::kConstant, .tag = tag};
}

Pattern Scalar(double value) {
  return {.kind = Pattern::Kind::kScalar, .scalar = value};
}

Pattern NodeOf(std::string_view op, std::vector<Pattern> inputs, Tag tag) {
  return {.kind = Pattern::Kind::kNode, .tag = tag, .op = op, .parts = std::move(inputs)};
}

Pattern NodeWith(OpTrait trait, std::vector<Pattern> inputs, Tag tag) {
  return {.kind = Pattern::Kind::kNode, .tag = tag, .trait = trait, .parts = std::move(inputs)};
}

Pattern OneOf(std::vector<Pattern> alternatives) {
  return {.kind = Pattern::Kind::kOneOf, .parts = std::move(alternatives)};
}

void ApplyRules(Graph& graph, const PassContext& context, std::span<const Rule> rules) {
  Rewriter rewriter(graph, context,
                    [&](Graph& body, const PassContext& nested) { ApplyRules(body, nested, rules); });
  rewriter.ForEachNode([&](const GraphNode& node) {
    const ValueId root = node.outputs[0];
    for (const Rule& rule : rules) {
      Matcher matcher(rewriter, rule, root);
      const std::optional<Match> match = matcher.Find();
      const ValueId replacement = match ? rule.replace(*match, rewriter) : kNoValue;
      if (replacement != kNoValue && IsSameType(rewriter.TypeOf(replacement), rewriter.TypeOf(root))) {
        rewriter.Replace(root, replacement);
        return rewriter.Release(matcher.Consumed());
      }
    }
  });
}

std::optional<double> ScalarOf(const GraphValue& value) {
  if (!value.IsConstant() || !IsFloat(value.type.element) || value.AsTensor().shape.Elements() != 1) {
    return std::nullopt;
  }
  return LoadFloat(value.type.element, value.data.get(), 0);
}

bool IsClose(double value, double expected) {
  constexpr double kFewFloatSteps = 3e-7;
  return std::abs(value - expected) <= kFewFloatSteps * std::abs(expected);
}

bool IsPerChannel(const GraphValue& constant, const ValueType& type) {
  if (!type.dims || type.dims->empty() || !type.dims->back().IsKnown()) {
    return false;
  }
  const Shape shape = constant.AsTensor().shape;
  const bool is_vector =
      shape.Rank() > 0 && shape.Elements() == shape.Back() && type.dims->back() == shape.Back();
  return shape.Rank() <= type.dims->size() && (is_vector || shape.Elements() == 1);
}

ValueId AsChannelVector(Rewriter& graph, ValueId constant, int64_t channels) {
  const ValueId flat = graph.Emit("Reshape", {constant, graph.Ints({-1})});
  return graph.Emit("Expand", {flat, graph.Ints({channels})});
}

}  // namespace plait

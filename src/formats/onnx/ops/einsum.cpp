// Einsum, as transposes and matrix products.
#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "formats/onnx/ops/formulas.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// One character for each axis: a letter of the equation, or one of kEllipsisLabels.
using Labels = std::string;

/// An ellipsis takes its labels from the end of these, which aligns its axes as broadcasting does.
constexpr std::string_view kEllipsisLabels = "01234567";
static_assert(kEllipsisLabels.size() == kMaxRank);
constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

bool Contains(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

Labels Shared(std::string_view labels, std::string_view others) {
  Labels shared(labels);
  std::erase_if(shared, [&](char label) { return !Contains(others, label); });
  return shared;
}

Labels Without(std::string_view labels, std::string_view others) {
  Labels rest(labels);
  std::erase_if(rest, [&](char label) { return Contains(others, label); });
  return rest;
}

struct Term {
  Value value;
  Labels labels;

  int64_t Axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  IntList Axes(const Labels& some) const {
    IntList axes(some.size());
    std::ranges::transform(some, axes.begin(), [&](char label) { return Axis(label); });
    return axes;
  }
};

/// The labels of one part of the equation, with `ellipsis` in place of the dots.
Labels ParseLabels(std::string_view text, std::string_view ellipsis) {
  Labels labels(text);
  const size_t dots = labels.find(kEllipsis);
  if (dots != Labels::npos) {
    labels.erase(dots, kEllipsis.size());
  }
  if (labels.find_first_not_of(kLetters) != Labels::npos) {
    Fail(kMalformed, "{} in its equation is not letters and at most one ellipsis", Quote(text));
  }
  return dots != Labels::npos ? labels.insert(dots, ellipsis) : labels;
}

Term ParseTerm(Node& node, Value value, std::string_view text) {
  const std::optional<int64_t> rank = node.RankOf(value);
  if (!rank && text.find(kEllipsis) != std::string_view::npos) {
    Fail(ErrorCode::kUnsupported, "an ellipsis for an input whose rank is unknown at load is not supported");
  }
  const int64_t spare = std::max<int64_t>(rank.value_or(0) - std::ssize(ParseLabels(text, "")), 0);
  Term term{value, ParseLabels(text, kEllipsisLabels.substr(kMaxRank - spare))};
  if (rank.value_or(std::ssize(term.labels)) != std::ssize(term.labels)) {
    Fail(kMalformed, "{} in its equation does not fit {}", Quote(text), ToString(node.TypeOf(value)));
  }
  return term;
}

std::vector<Term> ParseTerms(Node& node, std::string_view text) {
  const Values inputs = node.Inputs();
  if (const int64_t count = std::ranges::count(text, ',') + 1; count != std::ssize(inputs)) {
    Fail(kMalformed, "it has {} inputs, and its equation has {}", inputs.size(), count);
  }
  std::vector<Term> terms;
  for (const Value input : inputs) {
    const size_t length = std::min(text.find(','), text.size());
    terms.push_back(ParseTerm(node, input, text.substr(0, length)));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return terms;
}

/// The labels of all terms but those at two positions.
Labels LabelsOf(const std::vector<Term>& terms, size_t skipped = SIZE_MAX, size_t also_skipped = SIZE_MAX) {
  Labels labels;
  for (size_t i = 0; i < terms.size(); ++i) {
    labels += i != skipped && i != also_skipped ? terms[i].labels : "";
  }
  return labels;
}

Labels ParseOutput(std::optional<std::string_view> text, const Labels& given) {
  Labels ellipsis = Shared(kEllipsisLabels, given);
  if (!text) {
    Labels single(kLetters);
    std::erase_if(single, [&](char label) { return std::ranges::count(given, label) != 1; });
    return ellipsis + single;
  }
  Labels labels = ParseLabels(*text, ellipsis);
  for (const char label : labels) {
    if (!Contains(given, label) || std::ranges::count(labels, label) > 1) {
      Fail(kMalformed, "the output's label {} is repeated, or belongs to no input", label);
    }
  }
  return labels;
}

Value Ordered(Node& node, const Term& term, const Labels& order) {
  return order == term.labels && node.RankOf(term.value) ? term.value
                                                         : node.Transpose(term.value, term.Axes(order));
}

/// i64[n]: the sizes of these axes.
Value Extents(Node& node, const Term& term, const Labels& labels) {
  return node.Op("Gather", {node.Op("Shape", {term.value}), node.List(term.Axes(labels))});
}

/// i64[1]: their product.
Value Volume(Node& node, const Term& term, const Labels& labels) {
  int64_t volume = 1;
  for (const int64_t axis : term.Axes(labels)) {
    const std::optional<int64_t> size = node.SizeOf(term.value, axis);
    if (!size) {
      return labels.size() == 1 ? node.Extent(term.value, axis)
                                : node.Op("ReduceProd", {Extents(node, term, labels)});
    }
    volume = CheckedMultiply(volume, *size);
  }
  return node.List({volume});
}

/// Leaves one axis for each label. A diagonal is every (n + 1)th element of its square.
Term TakeDiagonals(Node& node, Term term) {
  const auto is_repeated = [&](char label) { return std::ranges::count(term.labels, label) > 1; };
  const auto repeated = std::ranges::find_if(term.labels, is_repeated);
  if (repeated == term.labels.end()) {
    return term;
  }
  const char label = *repeated;
  const Term pair{term.value, term.labels.replace(term.labels.rfind(label), 1, "'")};
  IntList perm;
  Labels rest;
  for (int64_t axis = 0; axis < std::ssize(pair.labels); ++axis) {
    if (axis != pair.Axis(label) && axis != pair.Axis('\'')) {
      perm.push_back(axis);
      rest += pair.labels[axis];
    }
  }
  const Value leading = node.Op("Gather", {node.Op("Shape", {pair.value}), node.List(perm)});
  perm.insert(perm.end(), {pair.Axis(label), pair.Axis('\'')});
  const Value size = node.Extent(pair.value, pair.Axis(label));
  const Value flat =
      node.Reshape(node.Transpose(pair.value, perm), node.Concat({leading, node.Op("Mul", {size, size})}));
  const Value diagonal =
      node.Op("Slice", {flat, node.List({0}), node.List({kToEnd}), node.List({-1}), Plus(node, size, 1)});
  return TakeDiagonals(node, {diagonal, rest + label});
}

/// Sums over the axes that are not `needed`.
Term SumOut(Node& node, const Term& term, const Labels& needed) {
  const Labels kept = Shared(term.labels, needed);
  if (kept == term.labels) {
    return term;
  }
  const Value axes = node.List(term.Axes(Without(term.labels, needed)));
  return {node.Op("Squeeze", {node.Op("ReduceSum", {term.value, axes}), axes}), kept};
}

/// `term` with exactly these labels, the new ones of size 1.
Value Aligned(Node& node, const Term& term, const Labels& labels) {
  const Value ordered = Ordered(node, term, Shared(labels, term.labels));
  const IntList added = Term{{}, labels}.Axes(Without(labels, term.labels));
  return added.empty() ? ordered : node.Op("Unsqueeze", {ordered, node.List(added)});
}

/// Gives `term` the sizes that `other` has on these axes. A size of 1 stretches, and any other difference is
/// an error, which merging the axes might hide.
Term Stretched(Node& node, const Term& term, const Term& other, const Labels& labels) {
  const auto dim = [&](const Term& of, char label) {
    const std::optional<Dims> dims = node.TypeOf(of.value).dims;
    return dims ? dims->at(of.Axis(label)) : Dim::Dynamic();
  };
  Values sizes(term.labels.size(), node.List({1}));
  bool is_settled = true;
  for (const char label : labels) {
    const Dim own = dim(term, label);
    const Dim others = dim(other, label);
    // Weights stay constants, as the other side is held to their size.
    if (own != others && (own.Size() <= 1 || others.IsKnown())) {
      sizes[term.Axis(label)] = node.Extent(other.value, other.Axis(label));
      is_settled = false;
    }
  }
  return is_settled ? term : Term{node.Op("Expand", {term.value, node.Concat(sizes)}), term.labels};
}

Value AsMatrices(Node& node, const Term& term, const Labels& batch, const Labels& rows,
                 const Labels& columns) {
  const Value ordered = Ordered(node, term, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) {
    return ordered;
  }
  return node.Reshape(ordered, node.Concat({Extents(node, term, batch), Volume(node, term, rows),
                                            Volume(node, term, columns)}));
}

/// The product of two terms, summed over the labels that they share and that are not `needed`.
Term Contract(Node& node, const Term& a, const Term& b, const Labels& needed) {
  const Labels batch = Shared(needed, Shared(a.labels, b.labels));
  const Labels depth = Without(Shared(a.labels, b.labels), needed);
  const Labels rows = Without(a.labels, b.labels);
  const Labels columns = Without(b.labels, a.labels);
  const Labels labels = batch + rows + columns;
  if (depth.empty()) {
    return {node.Op("Mul", {Aligned(node, a, labels), Aligned(node, b, labels)}), labels};
  }
  const Value product =
      node.Op("MatMul", {AsMatrices(node, Stretched(node, a, b, depth), batch, rows, depth),
                         AsMatrices(node, Stretched(node, b, a, depth), batch, depth, columns)});
  if (rows.size() == 1 && columns.size() == 1) {
    return {product, labels};
  }
  const Value batch_sizes = node.Slice(node.Op("Shape", {product}), 0, 0, std::ssize(batch));
  return {
      node.Reshape(product, node.Concat({batch_sizes, Extents(node, a, rows), Extents(node, b, columns)})),
      labels};
}

/// The labels that must outlive the product of terms `i` and `j`, each once, the output's first.
Labels Needed(const std::vector<Term>& terms, size_t i, size_t j, const Labels& output) {
  Labels needed = output;
  for (const char label : LabelsOf(terms, i, j)) {
    needed += Contains(needed, label) ? "" : Labels(1, label);
  }
  return needed;
}

/// About how many elements of `term` lie along these axes.
double GuessVolume(Node& node, const Term& term, const Labels& labels) {
  constexpr int64_t kTypicalSize = 64;
  double volume = 1;
  for (const int64_t axis : term.Axes(Shared(term.labels, labels))) {
    volume *= static_cast<double>(node.SizeOf(term.value, axis).value_or(kTypicalSize));
  }
  return volume;
}

/// The term whose product with the first is smallest, which avoids the outer products of a fixed order.
size_t BestPartner(Node& node, const std::vector<Term>& terms, const Labels& output) {
  size_t best = 1;
  double least = std::numeric_limits<double>::infinity();
  for (size_t j = 1; j < terms.size(); ++j) {
    const Labels needed = Needed(terms, 0, j, output);
    const double volume =
        GuessVolume(node, terms[0], needed) * GuessVolume(node, terms[j], Without(needed, terms[0].labels));
    if (volume < least) {
      least = volume;
      best = j;
    }
  }
  return best;
}

/// Whether a sum or a product goes on into another, which may bring it back into the range of half precision.
bool HasIntermediates(const std::vector<Term>& terms, const Labels& output) {
  const auto is_summed_alone = [&](size_t i) {
    return !Without(terms[i].labels, Needed(terms, i, i, output)).empty();
  };
  return terms.size() > 2 || (terms.size() == 2 && (is_summed_alone(0) || is_summed_alone(1)));
}

Values Einsum(Node& node) {
  std::string equation = node.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string_view text = equation;
  std::vector<Term> terms = ParseTerms(node, text.substr(0, arrow));
  const Labels output = ParseOutput(
      arrow != std::string::npos ? std::optional(text.substr(arrow + 2)) : std::nullopt, LabelsOf(terms));
  const bool widens = HasIntermediates(terms, output);
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i].value = widens ? node.Widen(terms[i].value) : terms[i].value;
    const Term distinct = TakeDiagonals(node, terms[i]);
    // This settles a rank that is unknown.
    const Term ranked{Ordered(node, distinct, distinct.labels), distinct.labels};
    terms[i] = SumOut(node, ranked, Needed(terms, i, i, output));
  }
  while (terms.size() > 1) {
    const size_t partner = BestPartner(node, terms, output);
    terms[0] = Contract(node, terms[0], terms[partner], Needed(terms, 0, partner, output));
    terms.erase(terms.begin() + static_cast<int64_t>(partner));
  }
  return {Narrow(node, Ordered(node, terms[0], output), node.ElementOf(node.Input(0)))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Einsum", Einsum},
});

}  // namespace

Operators EinsumOperators() {
  return kOperators;
}

}  // namespace plait::onnx

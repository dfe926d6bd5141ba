/// The parts that every kind of attention is composed of. Sizes are i64[1] values, and a tensor *in heads* is
/// [batch, heads, tokens, head size].
#pragma once

#include <limits>

#include "formats/onnx/node.hpp"

namespace plait::onnx {

inline constexpr double kMaskedOut = -std::numeric_limits<double>::infinity();

/// An attribute that must be positive.
int64_t Count(Node& node, std::string_view attribute);
/// Refuses a tensor whose rank is unknown at load.
int64_t KnownRank(const Node& node, Value x);
/// The size of the last axis of `x`, divided by `parts`.
Value PartOfRow(Node& node, Value x, int64_t parts);
/// Along `axis`, between bounds that need not be known at load.
Value Between(Node& node, Value x, int64_t axis, Value start, Value end);

/// From [batch, tokens, heads * head size] into heads, and back.
Value SplitHeads(Node& node, Value x, int64_t heads);
Value MergeHeads(Node& node, Value x);
/// Appends tokens in heads to `past`, which may be left out.
Value AfterPast(Node& node, Value past, Value x);

/// What is added to the scores: 0 where `keeps` holds, and `penalty` elsewhere.
Value BiasOf(Node& node, Value keeps, double penalty, DataType type);
/// bool[batch, 1, 1, keys]: whether each key comes before its batch item's element of `ends`.
Value IsBefore(Node& node, Value keys, Value ends);
/// bool[..., queries, keys]: whether each key comes no later than query + `offset`. The last axis of `offset`
/// has size 1.
Value IsNoLater(Node& node, Value queries, Value keys, Value offset);

struct AttentionOptions {
  double scale = 0;  ///< 0 for 1 / √(head size).
  double softcap = 0;
  /// Each broadcasts to [batch, heads, queries, keys], or is left out.
  Values biases;
  /// [heads] or a scalar: the score of a further key, which has no value.
  Value sink;
  std::optional<DataType> softmax_type;
  /// Whether the biases may leave a query without a key. Its output is then zeros.
  bool may_mask_all = false;
};

/// All but the output are [batch, heads, queries, keys]. Half-precision floats have become f32.
struct AttentionStages {
  Value products;
  Value capped;
  Value biased;
  Value weights;
  Value output;  ///< In heads.
};

/// For operands in heads. Neighbouring heads of `q` share one of `k` and `v` where those have fewer.
AttentionStages Attend(Node& node, Value q, Value k, Value v, const AttentionOptions& options);

/// Turns `pairs` pairs at the start of each head. `cos` and `sin` are [batch, tokens, pairs].
Value Rotate(Node& node, Value x, Value cos, Value sin, Value pairs, bool is_interleaved);

Values LinearAttention(Node& node);
Values CausalConvWithState(Node& node);
/// ONNX Runtime's name for RMSNormalization, which it puts in the default domain.
Values SimplifiedLayerNormalization(Node& node);

}  // namespace plait::onnx

// The layers that stand in for attention with a state of fixed size.
#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/attention.hpp"
#include "formats/onnx/ops/window.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

Value Zeros(Node& node, const Values& sizes, DataType type) {
  return node.Op("Expand", {node.Scalar(0, type), node.Concat(sizes)});
}

/// A loop over the tokens, whose operands are [batch, tokens, heads of the state, rows, columns].
class LinearAttentionLoop {
 public:
  explicit LinearAttentionLoop(Node& node) : node_(node) {
    const std::string rule = node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    if (rule.starts_with("gated") == !node.OptionalInput(kDecay) ||
        rule.ends_with("delta") == !node.OptionalInput(kBeta)) {
      Fail(kMalformed, "update_rule {} does not fit the inputs decay and beta", Quote(rule));
    }
    const int64_t heads = Count(node, "kv_num_heads");
    const int64_t query_heads = Count(node, "q_num_heads");
    if (query_heads % heads != 0) {
      Fail(kMalformed, "{} query heads cannot share {} others", query_heads, heads);
    }
    q_ = InRows(kQuery, heads, query_heads / heads);
    k_ = InRows(kKey, heads, 1);
    v_ = InRows(kValue, heads, 1);
    if (node.OptionalInput(kDecay)) {
      decay_ = node.Transpose(node.Op("Exp", {InRows(kDecay, heads, 1)}), {0, 1, 2, 4, 3});
    }
    if (const Value beta = node.OptionalInput(kBeta)) {
      beta_ = node.Op("Unsqueeze", {node.Widen(beta), node.List({3, 4})});
    }
  }

  Values Translate() {
    const DataType type = node_.ElementOf(q_);
    const Values sizes = {node_.Extent(k_, 0), node_.Extent(k_, 2), node_.Extent(k_, 4), node_.Extent(v_, 4)};
    const Value past = node_.OptionalInput(kPastState);
    const Value counter = node_.Scalar(0, DataType::kInt64);
    const Value tokens = node_.AsScalar(node_.Extent(q_, 1));
    const Value room = node_.Slice(node_.Op("Shape", {q_}), 0, 0, 4);
    const Values initial = {counter, past ? node_.Cast(past, type) : Zeros(node_, sizes, type),
                            Zeros(node_, {room, node_.Extent(v_, 4)}, type)};
    const Values last = node_.GetImporter().Builder().Loop(
        node_.Op("Less", {counter, tokens}), initial,
        [&](const Values& carried) { return Step(carried, tokens); }, node_.Name());

    const Value width = node_.Op("Mul", {node_.List({node_.Int("q_num_heads")}), node_.Extent(v_, 4)});
    const Value y = node_.Reshape(last[kOutputs], node_.Concat({node_.Slice(room, 0, 0, 2), width}));
    const DataType given = node_.ElementOf(node_.Input(kQuery));
    return {node_.Cast(Scaled(y), given), node_.Cast(last[kState], past ? node_.ElementOf(past) : given)};
  }

 private:
  enum Input : size_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };
  enum Carried : size_t { kCounter, kState, kOutputs };

  Value InRows(Input input, int64_t heads, int64_t rows) {
    const Value x = node_.Widen(node_.Input(input));
    return node_.Op("Reshape",
                    {x, node_.Concat({node_.List({0, 0, heads, rows}), PartOfRow(node_, x, heads * rows)})});
  }

  Value Scaled(Value y) {
    if (const double scale = node_.Float("scale", 0); scale != 0) {
      return node_.Op("Mul", {y, node_.Like(scale, y)});
    }
    return node_.Op("Div", {y, node_.Op("Sqrt", {node_.Cast(node_.Extent(q_, 4), node_.ElementOf(y))})});
  }

  Values Step(const Values& carried, Value tokens) {
    const auto now = [&](Value x) { return node_.Op("Gather", {x, carried[kCounter]}, {{"axis", 1}}); };
    const Value key = now(k_);
    Value state = decay_ ? node_.Op("Mul", {carried[kState], now(decay_)}) : carried[kState];
    Value value = now(v_);
    if (beta_) {
      value = node_.Op("Mul", {now(beta_), node_.Op("Sub", {value, node_.Op("MatMul", {key, state})})});
    }
    state = node_.Op("Add", {state, node_.Op("Mul", {node_.Transpose(key, {0, 1, 3, 2}), value})});
    // Each output pushes the oldest out, so that the loop keeps its shapes and is planned once.
    const Value output = node_.Unsqueeze(node_.Op("MatMul", {now(q_), state}), 1);
    const Value outputs = node_.Concat({node_.Slice(carried[kOutputs], 1, 1, kToEnd), output}, 1);
    const Value next = node_.Op("Add", {carried[kCounter], node_.Like(1, tokens)});
    return {node_.Op("Less", {next, tokens}), next, state, outputs};
  }

  Node& node_;
  Value q_;
  Value k_;
  Value v_;
  Value decay_;
  Value beta_;
};

}  // namespace

Values LinearAttention(Node& node) {
  node.Ignore("chunk_size");  // A hint for another algorithm, with no effect on the result.
  return LinearAttentionLoop(node).Translate();
}

Values CausalConvWithState(Node& node) {
  const Value x = node.Input(0);
  const Value weights = node.Input(1);
  const std::optional<int64_t> channels =
      node.SizeOf(weights, 0) ? node.SizeOf(weights, 0) : node.SizeOf(x, 1);
  const Value history = node.Op("Sub", {node.Extent(weights, 2), node.List({1})});
  const Value state_shape = node.Concat({node.Extent(x, 0), node.Extent(x, 1), history});
  const Value past = node.OptionalInput(3);
  const Value padded = node.Concat(
      {past ? node.Reshape(past, state_shape) : Zeros(node, {state_shape}, node.ElementOf(x)), x}, 2);
  if (!channels) {
    Fail(ErrorCode::kUnsupported, "a number of channels that is unknown at load is not supported");
  }
  Attributes attributes = {{"groups", *channels}};
  if (node.Choice("activation", {"none", "silu", "swish"}) != "none") {
    attributes.Set("activation", "Swish");
  }
  const Layout layout(node, 3);
  const Value y = node.Op(
      "Conv", {layout.ChannelsLast(padded), layout.ChannelsLast(weights), node.OptionalInput(2)}, attributes);
  return {layout.ChannelsFirst(y), Between(node, padded, 2, node.Extent(x, 2), node.List({kToEnd}))};
}

}  // namespace plait::onnx

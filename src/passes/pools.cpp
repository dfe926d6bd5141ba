/// The first convolution of a picture gives the largest tensor of many a network, which a pool shrinks at
/// once.
#include <algorithm>

#include "graph/ops/epilogue.hpp"
#include "graph/ops/window.hpp"
#include "passes/offer.hpp"
#include "passes/rewriter.hpp"

namespace plait {
namespace {

/// With more, Winograd's method or a cut along the channels may serve the convolution better.
constexpr int64_t kMostChannels = 4;
/// A smaller result stays in the cache as it is.
constexpr int64_t kLeastElements = int64_t{1} << 16;

/// The lines pass through scratch a few at a time, and are what threads share. Sound has only one.
constexpr int64_t kLeastLines = 64;

bool Suits(const Rewriter& graph, const GraphNode& conv) {
  const GraphValue& weights = graph.ValueOf(conv.inputs[1]);
  const std::optional<Dims>& dims = graph.TypeOf(conv.outputs[0]).dims;
  if (!weights.IsConstant() || !dims || ((*dims)[1].IsKnown() && (*dims)[1].Size() < kLeastLines)) {
    return false;
  }
  const std::optional<Shape> result = graph.TypeOf(conv.outputs[0]).StaticShape();
  return weights.AsTensor().shape.Back() <= kMostChannels && conv.attributes.Int("groups") == 1 &&
         !conv.HasInput(kResidualInput) && (!result || result->Elements() >= kLeastElements);
}

void TakePool(Rewriter& rewriter, const Graph& graph, const PassContext& context, const GraphNode& pool) {
  const GraphNode* producer = rewriter.Producer(pool.inputs[0]);
  if (producer == nullptr || !producer->Is("Conv") || rewriter.Uses(pool.inputs[0]) != 1 ||
      pool.attributes.Ints("kernel")[0] == 1 || !Suits(rewriter, *producer)) {
    return;
  }
  GraphNode conv = *producer;
  conv.inputs.resize(std::min(conv.inputs.size(), kResidualInput));
  const std::optional<Attributes> both = PooledConvAttributes(conv.attributes, pool.attributes);
  if (both && Takes(context, graph, "PooledConv", *both, conv.inputs, rewriter.TypeOf(pool.outputs[0]))) {
    rewriter.Replace(pool.outputs[0], rewriter.Emit("PooledConv", conv.inputs, *both, conv.name));
  }
}

}  // namespace

void FusePools(Graph& graph, const PassContext& context) {
  Rewriter rewriter(graph, context, FusePools);
  rewriter.ForEachNode([&](const GraphNode& node) {
    if (node.Is("MaxPool")) {
      TakePool(rewriter, graph, context, node);
    }
  });
  RemoveDeadCode(graph, context);
}

}  // namespace plait

/// Rewrites of a graph. Those that ask neither about types nor about nodes hold for every backend and
/// machine.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include <plait/backend.hpp>

#include "core/bytes.hpp"
#include "graph/graph.hpp"

namespace plait {

/// Whether the first backend takes a node.
using TakesNode = std::function<bool(const NodeInfo&)>;

/// Its IBackend::EstimateCost().
using EstimatesNode = std::function<std::optional<double>(const NodeInfo&, size_t weight_bytes)>;

struct PassOptions {
  const IBackend& folder;  ///< The reference backend, which computes constants.
  std::span<const std::string> disabled;
  std::span<const std::string> print_after;
  std::function<void(std::string_view)> print;
  std::span<const DataType> widened_types;  ///< The half-precision floats that no backend in use computes in.
  ByteSource bytes = AllocateBytes;         ///< For the constants that passes compute.
  TakesNode takes;  ///< Empty where no backend is known. Then no Attention or Formula is made.
  std::optional<DataType> narrowed_type;  ///< What products of f32 are to be computed on. It needs `takes`.
  SparseWeights sparse_weights = SparseWeights::kNever;  ///< Any other needs `takes` and `estimate`.
  EstimatesNode estimate;
  bool works_on_host = false;  ///< Whether the first backend does, so that fewer launches gain nothing.
};

/// Runs all the passes, and verifies the model before the first and after each.
void RunPasses(ModelData& model, const PassOptions& options);

/// What is left of Limits::folding_steps.
struct FoldingBudget {
  double steps = 0;
  bool has_refused = false;
};

/// What a pass has beside its graph. Each pass goes into nested graphs by itself.
struct PassContext {
  SymbolTable& symbols;
  const IBackend& folder;
  std::span<const DataType> widened_types;
  const ByteSource& bytes;
  const TakesNode& takes;
  std::optional<DataType> narrowed_type;
  SparseWeights sparse_weights;
  const EstimatesNode& estimate;
  FoldingBudget& folding;
  bool dequantizes_weights = false;  ///< Whether folding goes on to constants that are quantised.
  size_t depth = 0;
};

/// Computes what depends on constants and known sizes alone, and inlines each If whose condition does.
void FoldConstants(Graph& graph, const PassContext& context);
/// Drops the nodes, values, captures and outputs of an If that nothing uses.
void RemoveDeadCode(Graph& graph, const PassContext& context);
/// Makes equal constants one. Folding gives each user of a tied weight a copy of its own.
void ShareConstants(Graph& graph, const PassContext& context);
/// Drops nodes that change nothing, and turns Reshape targets that only repeat input sizes into constants.
void Simplify(Graph& graph, const PassContext& context);
/// Computes in f32 what the graph computes in `widened_types`, and rounds only where a result leaves that
/// arithmetic.
void WidenFloats(Graph& graph, const PassContext& context);
/// Moves transposes down through the nodes that do not care, until they meet and cancel.
void CancelTransposes(Graph& graph, const PassContext& context);
/// Makes a convolution add the zeros of the Pad before it.
void FoldPads(Graph& graph, const PassContext& context);
/// Finds LayerNorm, GELU, Swish and HardSwish where an exporter has spelled them out.
void RecognizeComposites(Graph& graph, const PassContext& context);
/// Folds per-channel scales (a BatchNorm's) into weights, and biases, residuals and activations into
/// epilogues.
void FuseEpilogues(Graph& graph, const PassContext& context);
/// Turns each group of Dequantize, an operator and Quantize into an operator on the integers.
void GroupIntegers(Graph& graph, const PassContext& context);
/// Makes a product of floats with quantised weights read these as they are stored.
void KeepWeightsQuantized(Graph& graph, const PassContext& context);
/// Computes the Dequantize nodes of constants, which FoldConstants leaves for those two passes.
void DequantizeWeights(Graph& graph, const PassContext& context);
/// Makes products skip the zeros of their weights, where `sparse_weights` says so.
void PruneWeights(Graph& graph, const PassContext& context);
/// Makes one Attention of two products and the Softmax between them, with their scale, mask, guard against
/// NaN and following Transpose. Like the next three passes, it leaves no dead code.
void FuseAttention(Graph& graph, const PassContext& context);
/// Makes a PooledConv of a picture's convolution and the MaxPool after it.
void FusePools(Graph& graph, const PassContext& context);
/// Makes one MatMul of those that multiply the same input by constants, with its results as slices.
void MergeSiblings(Graph& graph, const PassContext& context);
/// Keeps the operands and results of products in `narrowed_type`, with what lies between them where that is
/// safe.
void NarrowFloats(Graph& graph, const PassContext& context);
/// Makes one Formula of connected elementwise nodes whose inner values nothing else uses.
void MergeFormulas(Graph& graph, const PassContext& context);
/// Picks a topological order that keeps few bytes live.
void Schedule(Graph& graph, const PassContext& context);

}  // namespace plait

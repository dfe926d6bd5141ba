#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"
#include "passes/passes.hpp"

namespace plait {

FoldingBudget BudgetFor(const ModelData& model);

/// The outputs of an inferred node as constants. Nothing if they are not known at load, if they would be much
/// larger than its inputs, or if computing them fails, which is left for a run to report.
std::optional<std::vector<GraphValue>> ComputeConstants(const Graph& graph, const GraphNode& node,
                                                        const PassContext& context);

/// Whether the node dequantises a tensor of constants. That is put off until it is known whether a backend
/// can use the integers.
bool IsQuantizedConstant(const Graph& graph, const GraphNode& node);

/// A constant that broadcasts to the view's output as `parameter` does to its input, if there is one. The
/// view's other inputs are constants.
std::optional<GraphValue> ViewParameter(const Graph& graph, const GraphNode& view, ValueId parameter,
                                        const ByteSource& bytes);

}  // namespace plait

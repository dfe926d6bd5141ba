/// Type inference over graphs.
#pragma once

#include "graph/graph.hpp"
#include "graph/infer_context.hpp"

namespace plait {

/// What is known of the elements of a small integer or bool value, constant or not.
std::optional<Dims> ContentsOf(const GraphValue& value);

/// Sets the types of a structurally sound node's outputs, and those inside its nested graphs. `depth` is how
/// many graphs lie around `graph`. At depth 0 a node that does not fit its inputs is an error; deeper, it is
/// marked as ill-formed.
void InferNode(Graph& graph, GraphNode& node, SymbolTable& symbols, size_t depth);

/// Throws `error` again with "`where`: " before it. At load, an argument that does not fit is the model's
/// fault.
[[noreturn]] void RethrowAtLoad(const Error& error, std::string_view where);

/// Checks that a value can be the condition of an If or a Loop.
void CheckCondition(const ValueType& type);

}  // namespace plait

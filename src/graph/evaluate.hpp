/// From a node to its results: what constant folding, partitioning and planning have in common.
#pragma once

#include <optional>
#include <span>

#include <plait/backend.hpp>

#include "core/bytes.hpp"
#include "graph/graph.hpp"

namespace plait {

/// Whether the error says that a node cannot work on its inputs, which matters only if a run reaches it.
inline bool IsRefusal(const Error& error) {
  const ErrorCode code = error.Code();
  return code == ErrorCode::kInvalidArgument || code == ErrorCode::kUnsupported ||
         code == ErrorCode::kOverLimit;
}

/// What a backend is told of these inputs, any of which may be left out.
std::vector<Operand> OperandsOf(const Graph& graph, std::span<const ValueId> inputs);

/// Offers a node to a backend. Null if it declines.
std::unique_ptr<IWorkload> CreateWorkload(const IBackend& backend, const Graph& graph, const GraphNode& node,
                                          ILoadContext& context);

/// Runs a workload of the reference backend on host tensors.
void Evaluate(const OpDef& op, const IWorkload& workload, const WorkingMemDescriptor& tensors,
              const ByteSource& scratch_source = AllocateBytes);

/// The layout of a view that is not empty, or nothing if its input must be made dense first.
std::optional<ViewLayout> LayoutOfView(const OpDef& op, const Attributes& attributes,
                                       std::span<const PlannedTensor* const> inputs, const Shape& shape);

}  // namespace plait

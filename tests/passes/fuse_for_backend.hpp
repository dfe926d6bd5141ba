/// The passes that run only for a backend that takes their nodes.
#pragma once

#include <string>

#include "backends/ref/backend.hpp"
#include "core/fail.hpp"
#include "graph/ops/formula.hpp"
#include "passes/passes.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {

inline bool TakesAll(const NodeInfo& /*node*/) {
  return true;
}

inline Model FusedFor(const TakesNode& takes, const Model& model,
                      const std::vector<std::string>& disabled = {}) {
  auto data = std::make_shared<ModelData>(ModelData::Of(model));
  RunPasses(*data, {.folder = *ref::CreateBackend(), .disabled = disabled, .takes = takes});
  return ModelData::Wrap(std::move(data));
}

/// The operators, with a Formula as its steps and nested graphs in braces.
inline std::string OpsOf(const Graph& graph) {
  const auto name = [](const GraphNode& node) {
    std::string text = node.Is("Formula") ? FormulaName(node.attributes) : std::string(node.op->name);
    for (const Graph& body : node.bodies) {
      text += "{" + OpsOf(body) + "}";
    }
    return text;
  };
  return Join(graph.nodes, name, " ");
}

inline Tensors RunPlainly(const Model& model, const Tensors& inputs) {
  return Network(model, Plainly()).Run(inputs);
}

}  // namespace plait::test

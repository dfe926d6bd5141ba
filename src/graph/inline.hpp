#pragma once

#include <plait/graph_builder.hpp>

#include "graph/graph.hpp"

namespace plait {

/// GraphBuilder::Inline(), in terms of the builder's other calls.
Values InlineModel(GraphBuilder& builder, const ModelData& model, const std::map<std::string, Value>& inputs,
                   const std::vector<std::string>& outputs);

}  // namespace plait

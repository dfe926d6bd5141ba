/// Where ModelData::identity comes from.
#pragma once

#include <plait/graph_builder.hpp>

#include "core/digest.hpp"
#include "graph/graph.hpp"

namespace plait {

/// Of a verified model's ports, operators, attributes, wiring and constants. Its other names and its metadata
/// change no result, and are left out.
Digest DigestOfGraph(const ModelData& model);

/// GraphBuilder::Build() for an importer, which has a digest of its file and need not pay for another.
Model BuildWithIdentity(GraphBuilder& builder, const Digest& identity);

/// The last step of GraphBuilder::Build().
void SettleIdentity(ModelData& model);

}  // namespace plait

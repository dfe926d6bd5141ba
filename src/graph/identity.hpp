/// Where ModelData::identity comes from.
#pragma once

#include <plait/graph_builder.hpp>

#include "core/digest.hpp"
#include "graph/graph.hpp"

namespace plait {

/// Of a verified model's ports, operators, attributes, wiring and constants. Its other names and its metadata
/// change no result, and are left out.
Digest DigestOfGraph(const ModelData& model);

struct BuilderAccess {
  /// GraphBuilder::Build(). An importer gives the digest of its file, and so need not pay for another.
  static Model Build(GraphBuilder& builder, const Digest* identity);
};

}  // namespace plait

#include "graph/ops/families.hpp"

namespace plait {

std::span<const OpDef> IndexingOps() {
  return {};
}

}  // namespace plait

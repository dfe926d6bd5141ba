#include "graph/ops/families.hpp"

namespace plait {

std::span<const OpDef> RecurrentOps() {
  return {};
}

}  // namespace plait

#include "graph/ops/families.hpp"

namespace plait {

std::span<const OpDef> SamplingOps() {
  return {};
}

}  // namespace plait

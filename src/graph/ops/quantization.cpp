#include "graph/ops/families.hpp"

namespace plait {

std::span<const OpDef> QuantizationOps() {
  return {};
}

}  // namespace plait

#include "graph/ops/families.hpp"

namespace plait {

std::span<const OpDef> SignalOps() {
  return {};
}

}  // namespace plait

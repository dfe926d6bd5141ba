#include "backends/cpu/takes.hpp"

namespace plait::test {

std::optional<bool> MustTakeSampling(const Node& /*node*/, const Variant& /*variant*/) {
  return std::nullopt;
}

}  // namespace plait::test

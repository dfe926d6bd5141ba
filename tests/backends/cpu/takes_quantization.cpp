#include "backends/cpu/takes.hpp"

namespace plait::test {

std::optional<bool> MustTakeQuantization(const Node& /*node*/, const Variant& /*variant*/) {
  return std::nullopt;
}

}  // namespace plait::test

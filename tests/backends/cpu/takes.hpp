/// Which nodes the cpu backend must take, by family. Each answers for its own operators only.
#pragma once

#include <optional>

#include "backends/harness.hpp"

namespace plait::test {

std::optional<bool> MustTakeSampling(const Node& node, const Variant& variant);
std::optional<bool> MustTakeQuantization(const Node& node, const Variant& variant);

}  // namespace plait::test

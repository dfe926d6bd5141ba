#include "backends/cpu/takes.hpp"
#include "graph/op.hpp"
#include "graph/ops/resize.hpp"

namespace plait::test {

std::optional<bool> MustTakeSampling(const Node& node, const Variant& /*variant*/) {
  if (node.op == "Resize" && !ResizeMap::IsSimple(CompleteAttributes(GetOp(node.op), node.attributes))) {
    return node.inputs[0]->type == DataType::kFloat32;
  }
  return std::nullopt;
}

}  // namespace plait::test

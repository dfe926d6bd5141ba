#include "backends/cpu/takes.hpp"

namespace plait::test {

std::optional<bool> MustTakeQuantization(const Node& node, const Variant& /*variant*/) {
  if (node.op == "Quantize" || node.op == "Dequantize") {
    const DataType type = node.inputs[2]->type;
    return BitsOf(type) >= 8 && type != DataType::kUInt32;
  }
  if (node.op == "IntegerMatMul" || node.op == "IntegerConv" ||
      (node.op == "MaxPool" && BitsOf(node.inputs[0]->type) == 8)) {
    return true;
  }
  return std::nullopt;
}

}  // namespace plait::test

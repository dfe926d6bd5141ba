#include "formats/onnx/registry.hpp"

#include <algorithm>

namespace plait::onnx {

std::vector<Operators> FamiliesOf(std::string_view domain) {
  if (domain.empty()) {
    return {AttentionOperators(), ControlOperators(),      EinsumOperators(),    ElementwiseOperators(),
            IndexingOperators(),  LossOperators(),         MovementOperators(),  NormalizationOperators(),
            ProductOperators(),   QuantizationOperators(), RecurrentOperators(), ReductionOperators(),
            SamplingOperators(),  SequenceOperators(),     ShapeOperators(),     SignalOperators(),
            PoolOperators()};
  }
  return domain == kMicrosoftDomain ? MicrosoftOperators() : std::vector<Operators>();
}

const Operator* FindOperator(const NodeProto& node) {
  for (const Operators family : FamiliesOf(node.domain)) {
    if (const auto found = std::ranges::find(family, node.op_type, &Operator::name); found != family.end()) {
      return &*found;
    }
  }
  return nullptr;
}

}  // namespace plait::onnx

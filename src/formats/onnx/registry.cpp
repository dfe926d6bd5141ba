#include "formats/onnx/registry.hpp"

#include <algorithm>

namespace plait::onnx {

std::vector<Operators> FamiliesOf(std::string_view domain) {
  if (domain.empty()) {
    return {
        SequenceOperators(),      ControlOperators(),  ElementwiseOperators(), MovementOperators(),
        NormalizationOperators(), ProductOperators(),  RecurrentOperators(),   ReductionOperators(),
        ShapeOperators(),         IndexingOperators(), SignalOperators(),      LossOperators(),
        AlgebraOperators(),       SamplingOperators(), WindowOperators(),      QuantizationOperators(),
        AttentionOperators(),
    };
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

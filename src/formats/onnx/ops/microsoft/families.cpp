#include "formats/onnx/ops/microsoft/families.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace plait::onnx {

std::vector<Operators> MicrosoftOperators() {
  return {microsoft::AttentionOperators(), microsoft::FusedOperators(), microsoft::QuantizedOperators(),
          microsoft::WeightOnlyOperators()};
}

Values microsoft::AsStandard(Node& node, std::string_view name) {
  for (const Operators family : {ProductOperators(), PoolOperators(), NormalizationOperators()}) {
    if (const auto found = std::ranges::find(family, name, &Operator::name); found != family.end()) {
      return found->translate(node);
    }
  }
  Fail(ErrorCode::kInternal, "there is no standard operator {}", name);
}

Value microsoft::Plus(Node& node, Value x, Value addend) {
  return addend ? node.Op("Add", {x, addend}) : x;
}

}  // namespace plait::onnx

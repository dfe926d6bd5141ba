#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators QuantizationOperators() {
  return {};
}

}  // namespace plait::onnx

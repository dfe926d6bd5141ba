#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators AlgebraOperators() {
  return {};
}

}  // namespace plait::onnx

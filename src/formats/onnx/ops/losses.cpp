#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators LossOperators() {
  return {};
}

}  // namespace plait::onnx

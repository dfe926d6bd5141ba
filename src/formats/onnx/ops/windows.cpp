#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators WindowOperators() {
  return {};
}

}  // namespace plait::onnx

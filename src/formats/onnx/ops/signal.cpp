#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators SignalOperators() {
  return {};
}

}  // namespace plait::onnx

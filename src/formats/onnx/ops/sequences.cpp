#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators SequenceOperators() {
  return {};
}

}  // namespace plait::onnx

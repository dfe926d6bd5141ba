#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators SamplingOperators() {
  return {};
}

}  // namespace plait::onnx

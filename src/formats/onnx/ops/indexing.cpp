#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators IndexingOperators() {
  return {};
}

}  // namespace plait::onnx

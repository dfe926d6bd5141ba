#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

Operators AttentionOperators() {
  return {};
}

}  // namespace plait::onnx

#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {

std::vector<Operators> MicrosoftOperators() {
  return {};
}

}  // namespace plait::onnx

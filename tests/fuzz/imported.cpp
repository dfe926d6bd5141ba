/// The target for ONNX and for TFLite, which differ in their seeds and in how those are changed.
#include "fuzz/exercise.hpp"
#include "fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plait::fuzz::Exercise(plait::fuzz::TextOf(data, size));
  return 0;
}

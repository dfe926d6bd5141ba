#include "backends/ref/kernel.hpp"

namespace plait::ref {

std::span<const KernelDef> QuantizationKernels() {
  return {};
}

}  // namespace plait::ref

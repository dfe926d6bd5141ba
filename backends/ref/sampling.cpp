#include "backends/ref/kernel.hpp"

namespace plait::ref {

std::span<const KernelDef> SamplingKernels() {
  return {};
}

}  // namespace plait::ref

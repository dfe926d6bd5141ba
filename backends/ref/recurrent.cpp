#include "backends/ref/kernel.hpp"

namespace plait::ref {

std::span<const KernelDef> RecurrentKernels() {
  return {};
}

}  // namespace plait::ref

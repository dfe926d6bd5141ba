#include "backends/ref/kernel.hpp"

namespace plait::ref {

std::span<const KernelDef> SignalKernels() {
  return {};
}

}  // namespace plait::ref

#include "backends/ref/kernel.hpp"

namespace plait::ref {

std::span<const KernelDef> IndexingKernels() {
  return {};
}

}  // namespace plait::ref

#include "backends/cpu/workload.hpp"

namespace plait::cpu {

std::unique_ptr<IWorkload> CreateQuantized(const Offer& /*offer*/) {
  return nullptr;
}

}  // namespace plait::cpu

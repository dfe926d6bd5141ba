#include "backends/cpu/workload.hpp"

namespace plait::cpu {

std::unique_ptr<IWorkload> CreateIndexing(const Offer& /*offer*/) {
  return nullptr;
}

}  // namespace plait::cpu

/// The memory manager alone, whose loops are tight enough to meet races that whole runs seldom do.
#include "runtime/memory/manager.hpp"

#include <atomic>
#include <thread>

#include "runtime/backend_table.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

TEST_CASE("memory may be given back while a grant finds it short") {
  constexpr size_t kBudget = 1 << 20;
  constexpr int kGrants = 20'000;
  RuntimeOptions options;
  options.budgets = {{"cpu", kBudget}};
  const BackendTable backends(options);
  MemoryManager manager(options, backends);
  const Demand demand{.bytes = {manager.Host(), kBudget}};
  std::atomic<int> grants = 0;
  const auto contend = [&] {
    for (std::vector<Charge> credit; grants < kGrants; credit.clear()) {
      if (manager.TryGrant(demand, /*may_pass=*/true, credit)) {
        // Releases take no lock. Each comes at another moment of the other thread's attempts.
        for (int delay = grants++ % 2000; delay > 0 && grants < kGrants; --delay) {
        }
      }
    }
  };
  std::thread other(contend);
  contend();
  other.join();
  CHECK(manager.Host().used == 0);
  CHECK(manager.Host().peak == kBudget);
}

}  // namespace
}  // namespace plait::test

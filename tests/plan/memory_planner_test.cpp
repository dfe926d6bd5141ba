#include "plan/memory_planner.hpp"

#include <random>

#include "support/catch.hpp"

namespace plait {
namespace {

std::vector<BufferRequest> RandomRequests(std::minstd_rand& random) {
  std::vector<BufferRequest> requests(1 + random() % 40);
  for (BufferRequest& request : requests) {
    request.bytes = 1 + random() % 5000;
    request.first = static_cast<int64_t>(random() % 30);
    request.last = request.first + static_cast<int64_t>(random() % 8);
  }
  return requests;
}

TEST_CASE("the checker finds overlaps") {
  const std::vector<BufferRequest> requests = {{100, 0, 1}, {100, 1, 2}, {100, 2, 3}};
  CHECK(!FindOverlap(requests, {{0, 128, 0}, 256}));
  CHECK(FindOverlap(requests, {{0, 64, 256}, 384}) == std::pair<size_t, size_t>(0, 1));
  CHECK(FindOverlap(requests, {{0, 128, 0}, 192}) == std::pair<size_t, size_t>(1, 1));
}

TEST_CASE("a buffer takes the tightest gap between fixed ones") {
  const std::vector<BufferRequest> requests = {{64, 0, 9, 256}, {64, 0, 9, 448}, {128, 1, 2}};
  const MemoryPlan plan = PlanMemory(requests);
  CHECK(plan.offsets == std::vector<size_t>{256, 448, 320});
  CHECK(plan.bytes == 512);
  CHECK(PeakLiveBytes(requests) == 256);
}

TEST_CASE("random plans have no overlap and little waste") {
  std::minstd_rand random(1);
  size_t planned = 0;
  size_t live = 0;
  for (int round = 0; round < 300; ++round) {
    const std::vector<BufferRequest> requests = RandomRequests(random);
    const MemoryPlan plan = PlanMemory(requests);
    REQUIRE(!FindOverlap(requests, plan));
    REQUIRE(plan.bytes >= PeakLiveBytes(requests));
    planned += plan.bytes;
    live += PeakLiveBytes(requests);
  }
  CHECK(planned < live + live / 20);
}

TEST_CASE("smaller buffers fit a larger plan when they follow it, though not always by themselves") {
  std::minstd_rand random(2);
  int greedy_overshoots = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<BufferRequest> requests = RandomRequests(random);
    const MemoryPlan large = PlanMemory(requests);
    for (BufferRequest& request : requests) {
      request.bytes -= random() % (1 + request.bytes / 8);
    }
    const MemoryPlan guided = PlanMemoryLike(requests, large.offsets);
    REQUIRE(!FindOverlap(requests, guided));
    REQUIRE(guided.bytes <= large.bytes);
    greedy_overshoots += PlanMemory(requests).bytes > large.bytes ? 1 : 0;
  }
  CHECK(greedy_overshoots > 0);
}

}  // namespace
}  // namespace plait

#include "plan/memory_planner.hpp"

#include <random>

#include "plan/crowded_planner.hpp"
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

TEST_CASE("the checker agrees with a comparison of every pair") {
  std::minstd_rand random(3);
  int faulty = 0;
  for (int round = 0; round < 1000; ++round) {
    const std::vector<BufferRequest> requests = RandomRequests(random);
    MemoryPlan plan = PlanMemory(requests);
    plan.offsets[random() % requests.size()] = random() % plan.bytes;
    plan.bytes = SIZE_MAX;
    const auto meet = [&](size_t a, size_t b) {
      return a != b && requests[a].first <= requests[b].last && requests[b].first <= requests[a].last &&
             plan.offsets[a] < plan.offsets[b] + requests[b].bytes &&
             plan.offsets[b] < plan.offsets[a] + requests[a].bytes;
    };
    bool is_faulty = false;
    for (size_t pair = 0; pair < requests.size() * requests.size(); ++pair) {
      is_faulty = is_faulty || meet(pair / requests.size(), pair % requests.size());
    }
    const auto found = FindOverlap(requests, plan);
    REQUIRE(found.has_value() == is_faulty);
    REQUIRE((!found || meet(found->first, found->second)));
    faulty += is_faulty ? 1 : 0;
  }
  CHECK(faulty > 100);
  CHECK(faulty < 900);
}

TEST_CASE("crowded buffers are placed apart with little waste, and follow a guide") {
  std::minstd_rand random(4);
  for (int round = 0; round < 10; ++round) {
    std::vector<BufferRequest> requests(5000);
    for (BufferRequest& request : requests) {
      request.bytes = random() % 5000;
      request.first = static_cast<int64_t>(random() % 3000);
      request.last = request.first + static_cast<int64_t>(random() % 1000);
    }
    REQUIRE(IsCrowded(requests));
    REQUIRE(!IsCrowded(std::span(requests).first(1000)));
    const MemoryPlan large = PlanMemory(requests);
    REQUIRE(!FindOverlap(requests, large));
    CHECK(large.bytes < PeakLiveBytes(requests) * 5 / 4);

    for (BufferRequest& request : requests) {
      request.bytes -= random() % (1 + request.bytes / 64);
    }
    const MemoryPlan guided = PlanMemoryLike(requests, large.offsets);
    REQUIRE(!FindOverlap(requests, guided));
    CHECK(guided.bytes <= large.bytes);

    requests[7] = {1000, 0, 500, 8192};
    requests[9] = {1000, 0, 2000, 1024};
    for (const MemoryPlan& plan : {PlanMemory(requests), PlanMemoryLike(requests, large.offsets)}) {
      REQUIRE(!FindOverlap(requests, plan));
      CHECK(plan.offsets[7] == 8192);
      CHECK(plan.offsets[9] == 1024);
    }
  }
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

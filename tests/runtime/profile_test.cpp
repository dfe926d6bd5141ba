#include <map>
#include <thread>

#include <nlohmann/json.hpp>

#include <plait/profile.hpp>

#include "support/catch.hpp"
#include "support/heap_counter.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

NetworkInfo TwoWorkloads(const std::string& name = "stem") {
  return {.workloads = {{name, "Conv", "cpu"}, {"head", "Softmax", "ref"}}};
}

void Record(Profile& profile, size_t workload, std::string_view kernel, Clock::duration start,
            Clock::duration length) {
  const Clock::time_point origin(1000h);
  profile.Record(workload, kernel, origin + start, origin + start + length);
}

Json TraceOf(const Profile& profile) {
  return Json::parse(profile.ChromeTrace());
}

std::vector<Json> BarsOf(const Profile& profile) {
  std::vector<Json> bars = TraceOf(profile).at("traceEvents");
  std::erase_if(bars, [](const Json& event) { return event.at("ph") != "X"; });
  return bars;
}

TEST_CASE("a profile adds up each kernel of each workload") {
  Profile profile(TwoWorkloads());
  Record(profile, 0, "copy", 0ms, 1ms);
  Record(profile, 0, "conv", 1ms, 2ms);
  Record(profile, 1, "softmax", 3ms, 2500us);
  Record(profile, 2, "copy", 6ms, 500us);
  Record(profile, 0, "conv", 7ms, 4ms);
  CHECK(profile.Table() == R"(By workload
  total ms  share  calls  us/call  #  operator  backend  kernel   name
     6.000  60.0%      2   3000.0  0  Conv      cpu      conv     stem
     2.500  25.0%      1   2500.0  1  Softmax   ref      softmax  head
     1.000  10.0%      1   1000.0  0  Conv      cpu      copy     stem
     0.500   5.0%      1    500.0  2  (output)           copy
By kernel, 10.000 ms in all
  total ms  share  calls  us/call  kernel
     6.000  60.0%      2   3000.0  conv
     2.500  25.0%      1   2500.0  softmax
     1.500  15.0%      2    750.0  copy
)");
  REQUIRE(profile.Rows().size() == 4);
  CHECK(profile.Rows()[1].name == "head");
  CHECK(profile.Rows()[1].total == 2500us);
  CHECK(BarsOf(profile).at(2) ==
        Json::parse(R"({"ph": "X", "pid": 1, "tid": 1, "ts": 3000, "dur": 2500, "name": "Softmax",
      "cat": "ref", "args": {"workload": 1, "node": "head", "backend": "ref", "kernel": "softmax"}})"));

  profile.Clear();
  CHECK(profile.Rows().empty());
  CHECK(BarsOf(profile).empty());
  Record(profile, 1, "softmax", 0ms, 0ms);
  CHECK(profile.Table().find("0.000   0.0%      1") != std::string::npos);
}

TEST_CASE("a profile follows runs on several threads, and outlives their network") {
  constexpr int kThreads = 3;
  constexpr int kRuns = 5;
  std::optional<Profile> profile;
  {
    const Network network(SmallTransformer());
    profile.emplace(network.Info());
    const Tensors inputs = Inputs(RandomTensor({1, 4, 32}));
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const auto handle = network.runtime->CreateWorkingMemHandle(network.id);
        for (int run = 0; run < kRuns; ++run) {
          network.runtime->Execute(*handle, ViewsOf(inputs), {.profiler = &*profile});
          profile->ChromeTrace();
        }
      });
    }
  }
  const std::vector<ProfileRow> rows = profile->Rows();
  REQUIRE(rows.size() > 3);
  size_t calls = 0;
  for (const ProfileRow& row : rows) {
    CHECK(row.calls % (kThreads * kRuns) == 0);
    CHECK(!row.kernel.empty());
    calls += row.calls;
  }
  std::map<int, size_t> by_thread;
  for (const Json& bar : BarsOf(*profile)) {
    ++by_thread[bar.at("tid").get<int>()];
  }
  const size_t each = calls / kThreads;
  CHECK(by_thread == std::map<int, size_t>{{1, each}, {2, each}, {3, each}});
}

TEST_CASE("a trace is bounded and says so, and the totals go on") {
  Profile profile(TwoWorkloads(), 3);
  for (int call = 0; call < 10; ++call) {
    Record(profile, 0, "conv", call * 1ms, 1ms);
  }
  CHECK(profile.Rows().at(0).total == 10ms);
  CHECK(BarsOf(profile).size() == 3);
  CHECK(TraceOf(profile)["otherData"]["dropped_events"] == 7);
  CHECK(TraceOf(profile)["traceEvents"][0]["args"]["name"] == "plait (7 of 10 events dropped)");
}

TEST_CASE("any bytes in a name stay text in a profile") {
  const std::string name("\"\\\n\x1b\0\xff\xed\xa0\x80\xc3\xa9\xc3", 12);
  const std::string shown = R"("\\x0a\x1b\x00\xff\xed\xa0\x80é\xc3)";
  Profile profile({.workloads = {{name, name, name}}});
  Record(profile, 0, name, 0ms, 1ms);
  CHECK(profile.Rows().at(0).name == name);
  CHECK(BarsOf(profile).at(0)["args"]["node"] == shown);
  CHECK(profile.Table().find(shown) != std::string::npos);
  CHECK(profile.Table().find_first_of(std::string("\x1b\0\xff", 3)) == std::string::npos);
}

TEST_CASE("a profile owns up to the calls that a failing heap has cost it") {
  for (int64_t allowed = 0;; ++allowed) {
    Profile profile(TwoWorkloads("a name that is too long to lie inside its string"));
    const size_t limit = HeapAllocations() + allowed;
    RefuseHeapFrom(limit);
    Record(profile, 0, "conv", 0ms, 1ms);
    RefuseHeapFrom(SIZE_MAX);
    const bool has_failed = HeapAllocations() > limit;
    Record(profile, 0, "conv", 1ms, 1ms);
    REQUIRE(profile.Rows().size() == 1);
    const bool is_owned_up = profile.Table().ends_with("want of memory: 1\n");
    CHECK(profile.Rows()[0].calls == (is_owned_up ? 1 : 2));
    CHECK(TraceOf(profile)["otherData"]["dropped_events"] == (has_failed ? 1 : 0));
    if (!has_failed) {
      CHECK(allowed > 2);
      break;
    }
  }
}

}  // namespace
}  // namespace plait::test

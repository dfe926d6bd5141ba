/// Promises 1 and 3, as the operating system sees them.
#include <fstream>
#include <thread>

#include <sys/prctl.h>

#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

/// Counted from the page tables, as the figure in /proc/self/statm lags.
int64_t ResidentBytes() {
  // Where huge pages are always on, the first touch of a stack or a heap would count as 2 MiB.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  std::ifstream rollup("/proc/self/smaps_rollup");
  std::string word;
  while (rollup >> word && word != "Anonymous:") {
  }
  int64_t kib = -1;
  rollup >> kib;
  REQUIRE(kib > 0);
  return kib * 1024;
}

TEST_CASE("Free() gives the pages back, from every thread") {
  const auto runtime = IRuntime::Create();
  const NetworkId id = runtime->LoadNetwork(SmallConvNet(32));
  const Tensors inputs = Inputs(RandomTensor({1, 3, 208, 208}));
  std::vector<std::unique_ptr<IWorkingMemHandle>> handles(8);
  const auto on_each_thread = [&](const auto& action) {
    std::vector<std::jthread> threads;
    threads.reserve(handles.size());
    for (auto& handle : handles) {
      threads.emplace_back([&] { action(handle); });
    }
  };

  const int64_t before = ResidentBytes();
  on_each_thread([&](auto& handle) { handle = runtime->CreateWorkingMemHandle(id); });
  CHECK(ResidentBytes() - before < kMiB);
  // A second round would be served from the heap's own free lists, if the memory came from there.
  for (int round = 0; round < 2; ++round) {
    on_each_thread([&](auto& handle) { runtime->Execute(*handle, ViewsOf(inputs)); });
    CHECK(ResidentBytes() - before > 24 * kMiB);
    on_each_thread([&](auto& handle) { handle->Free(); });
    CHECK(ResidentBytes() - before < kMiB);
  }
}

TEST_CASE("a loaded network holds its weights once, and gives them back") {
  const auto runtime = IRuntime::Create();
  const int64_t before = ResidentBytes();
  const NetworkId id = [&] {
    GraphBuilder b;
    const Value product = b.Op("MatMul", {b.Input("x", kF32, {1, 2048}), RandomWeights(b, {2048, 2048})});
    b.Output("y", b.Op("Mul", {product, RandomWeights(b, {2048})}));
    return runtime->LoadNetwork(b.Build());
  }();
  std::vector<std::unique_ptr<IWorkingMemHandle>> handles;
  for (int i = 0; i < 4; ++i) {
    runtime->Execute(*handles.emplace_back(runtime->CreateWorkingMemHandle(id)),
                     ViewsOf(Inputs(RandomTensor({1, 2048}))));
  }
  CHECK(ResidentBytes() - before > 15 * kMiB);
  CHECK(ResidentBytes() - before < 18 * kMiB);
  runtime->UnloadNetwork(id);
  handles.clear();
  CHECK(ResidentBytes() - before < kMiB);
}

}  // namespace
}  // namespace plait::test

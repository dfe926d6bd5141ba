/// Promises 1 and 5, and all else that threads do to a runtime at once. Catch2's checks are not thread-safe,
/// so threads count what went wrong.
#include <atomic>
#include <latch>
#include <thread>

#include "support/catch.hpp"
#include "support/mock_backend.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

constexpr size_t kThreads = 8;

template <class Body>
void OnThreads(size_t count, const Body& body) {
  std::latch start(static_cast<ptrdiff_t>(count));
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      body(thread);
    });
  }
}

class NewThreads final : public IExecutor {
 public:
  explicit NewThreads(size_t workers) : workers_(workers) {}
  size_t Workers() const override { return workers_; }
  void Run(size_t workers, Job job, void* argument) noexcept override {
    ++jobs;
    OnThreads(workers, [&](size_t worker) { job(argument, worker); });
  }

  std::atomic<int> jobs = 0;

 private:
  size_t workers_;
};

/// Stops a run after its first workload, until it is let go.
class Gate final : public IProfiler {
 public:
  void Record(size_t /*workload*/, std::string_view /*kernel*/, Clock::time_point /*start*/,
              Clock::time_point /*end*/) noexcept override {
    if (!std::exchange(has_stopped_, true)) {
      reached.count_down();
      opened.wait();
    }
  }

  std::latch reached{1};
  std::latch opened{1};

 private:
  bool has_stopped_ = false;
};

TEST_CASE("every thread and handle gives the same bits, whatever ran before") {
  const bool is_text = GENERATE(true, false);
  const BackendId backend = GENERATE("cpu", "mock");
  const Network network(is_text ? SmallTransformer() : SmallConvNet(8), {.backends = {backend, "cpu"}},
                        {.backends = {std::make_shared<MockBackend>(
                             std::set<std::string, std::less<>>{"Softmax", "MaxPool"})}});
  std::vector<Tensors> inputs;
  std::vector<Tensors> expected;
  for (int64_t size = 2; size < 12; ++size) {
    inputs.push_back(
        Inputs(RandomTensor(is_text ? Shape{1 + size % 2, size, 32} : Shape{1, 3, size, 13 - size})));
    expected.push_back(network.Run(inputs.back()));
  }
  const size_t weight_bytes = network.allocator->weight_bytes;
  std::atomic<int> wrong = 0;
  OnThreads(kThreads, [&](size_t thread) {
    const auto handle = network.runtime->CreateWorkingMemHandle(network.id);
    for (size_t round = 0; round < 30; ++round) {
      const size_t which = (thread + round * (thread + 1)) % inputs.size();
      wrong += SameBits(network.runtime->Execute(*handle, ViewsOf(inputs[which])), expected[which]) ? 0 : 1;
      wrong += network.allocator->weight_bytes == weight_bytes ? 0 : 1;
      if (round % 7 == thread) {
        handle->Free();
      }
    }
  });
  CHECK(wrong == 0);
}

TEST_CASE("the bits do not depend on how many threads share a run") {
  const bool is_text = GENERATE(true, false);
  const Model model = is_text ? SmallTransformer() : SmallConvNet(40);
  const Tensors inputs = Inputs(RandomTensor(is_text ? Shape{2, 150, 32} : Shape{2, 3, 50, 46}));
  const Tensors expected = Network(model).Run(inputs);
  for (const size_t workers : {2, 5}) {
    const auto executor = std::make_shared<NewThreads>(workers);
    CHECK(SameBits(Network(model, {.executor = executor}).Run(inputs), expected));
    CHECK(executor->jobs > 0);
  }
}

TEST_CASE("while one run is stopped midway") {
  Network network(SmallConvNet(8));
  const Tensors inputs = Inputs(RandomTensor({1, 3, 8, 8}));
  const Tensors expected = network.Run(inputs);
  const auto other_handle = network.runtime->CreateWorkingMemHandle(network.id);
  Gate gate;
  Tensors result;
  std::jthread runner([&] { result = network.Run(inputs, {.profiler = &gate}); });
  gate.reached.wait();

  SECTION("other handles run") {
    CHECK(SameBits(network.runtime->Execute(*other_handle, ViewsOf(inputs)), expected));
  }
  SECTION("its handle refuses a second caller, but can be watched") {
    CheckError(ErrorCode::kHandleInUse, {"convnet", "in use"}, [&] { network.Run(inputs); });
    CheckError(ErrorCode::kHandleInUse, {}, [&] { network.handle->Free(); });
    CheckError(ErrorCode::kHandleInUse, {}, [&] { network.handle->Allocate(); });
    CHECK(network.handle->IsAllocated());
    CHECK(network.handle->GetMemoryUsage().working_bytes > 0);
  }
  SECTION("its network can be unloaded") {
    network.runtime->UnloadNetwork(network.id);
    CHECK(network.allocator->weight_bytes > 0);
  }

  gate.opened.count_down();
  runner.join();
  CHECK(SameBits(result, expected));
}

TEST_CASE("callers that race for one handle each get the right answer or an error") {
  const Network network(SmallTransformer());
  const Tensors inputs = Inputs(RandomTensor({1, 5, 32}));
  const Tensors expected = network.Run(inputs);
  std::atomic<int> right = 0;
  std::atomic<int> wrong = 0;
  OnThreads(kThreads, [&](size_t /*thread*/) {
    Tensors outputs = Inputs(Tensor("y", kF32, {1, 5, 32}));
    for (int round = 0; round < 100; ++round) {
      std::vector<OutputBuffer> buffers = BuffersOf(outputs);
      const ErrorCode code = network.runtime->TryExecute(*network.handle, ViewsOf(inputs), buffers);
      right += code == ErrorCode::kOk && SameBits(outputs, expected) ? 1 : 0;
      wrong += code != ErrorCode::kHandleInUse && !SameBits(outputs, expected) ? 1 : 0;
    }
  });
  CHECK(right > 0);
  CHECK(wrong == 0);
}

TEST_CASE("networks are loaded, run and unloaded from many threads") {
  const Model model = SmallConvNet(4);
  const Tensors inputs = Inputs(RandomTensor({1, 3, 6, 6}));
  Network first(model);
  const Tensors expected = first.Run(inputs);
  first.handle.reset();
  std::atomic<NetworkId> current = first.id;
  std::atomic<int> wrong = 0;
  OnThreads(kThreads, [&](size_t /*thread*/) {
    for (int round = 0; round < 10; ++round) {
      const NetworkId id = first.runtime->LoadNetwork(model);
      const auto handle = first.runtime->CreateWorkingMemHandle(id);
      first.runtime->UnloadNetwork(current.exchange(id));
      wrong += SameBits(first.runtime->Execute(*handle, ViewsOf(inputs)), expected) ? 0 : 1;
    }
  });
  first.runtime->UnloadNetwork(current);
  CHECK(wrong == 0);
  CHECK(first.allocator->weight_bytes == 0);
  CHECK(first.allocator->working_bytes == 0);
}

}  // namespace
}  // namespace plait::test

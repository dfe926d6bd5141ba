/// A system that will start no more threads.
#include <pthread.h>

#include "os/thread.hpp"
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

/// While it lives, each new thread asks for a stack that no address space has room for.
class NoThreads {
 public:
  NoThreads() {
    REQUIRE(pthread_getattr_default_np(&usual_) == 0);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, size_t{1} << 60);
    REQUIRE(pthread_setattr_default_np(&huge) == 0);
    pthread_attr_destroy(&huge);
    REQUIRE(CodeOf([] { os::StartThread("probe", [] {}).join(); }) == ErrorCode::kOutOfMemory);
  }
  NoThreads(const NoThreads&) = delete;
  NoThreads& operator=(const NoThreads&) = delete;
  ~NoThreads() {
    pthread_setattr_default_np(&usual_);
    pthread_attr_destroy(&usual_);
  }

 private:
  pthread_attr_t usual_{};
};

TEST_CASE("a pool without a thread refuses a request, and takes the next") {
  const Network network(Doubling());
  const Tensors x = Inputs(FloatTensor({2}, {1, 2}));
  const auto pool = network.runtime->CreateThreadpool({.threads = 2});
  const Request request{.handle = network.handle.get(), .inputs = ViewsOf(x)};
  {
    const NoThreads no_threads;
    CheckError(ErrorCode::kOutOfMemory, {"could not start a thread"}, [&] { pool->Schedule(request); });
    pool->Drain();
    CHECK(FloatsOf(network.Run(x).at(0)) == Floats{2, 4});
  }
  CHECK(FloatsOf(pool->Schedule(request).answer.get().outputs.at(0)) == Floats{2, 4});
}

TEST_CASE("a pool that cannot grow answers every request with the thread that it has") {
  const Network network(Doubling());
  const Tensors x = Inputs(FloatTensor({2}, {1, 2}));
  const auto pool = network.runtime->CreateThreadpool({.threads = 8});
  Gate gate;
  const Request request{.network = network.id, .inputs = ViewsOf(x), .options = {.profiler = &gate}};
  std::vector<Future> answers;
  answers.push_back(pool->Schedule(request).answer);
  gate.WaitForRuns();
  const NoThreads no_threads;
  while (answers.size() < 8) {
    answers.push_back(pool->Schedule(request).answer);
  }
  gate.Open();
  for (Future& answer : answers) {
    CHECK(FloatsOf(answer.get().outputs.at(0)) == Floats{2, 4});
  }
}

TEST_CASE("a run that gets no helpers does their work") {
  const Tensors image = Inputs(RandomTensor({2, 3, 64, 64}));
  const Tensors expected = Network(SmallConvNet()).Run(image);
  const Network network(SmallConvNet(), {.threads = 0});
  {
    const NoThreads no_threads;
    CHECK(SameBits(network.Run(image), expected));
  }
  CHECK(SameBits(network.Run(image), expected));
}

TEST_CASE("a borrowed handle that no thread can watch is freed at once") {
  const Rig rig;
  const NetworkId id = rig.Load(Quadratic(), "cpu");
  const size_t loaded = rig.Host().used_bytes;
  const NoThreads no_threads;
  CHECK(FloatsOf(rig.runtime->Execute(id, ViewsOf(Inputs(FloatTensor({2}, {2, 3})))).at(0)) == Floats{2, 6});
  CHECK(rig.Host().used_bytes == loaded);
}

}  // namespace
}  // namespace plait::test

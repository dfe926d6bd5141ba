/// Promise 6: a good guest. check_symbols covers exports, thread-local storage and global state.
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include <dlfcn.h>

#include "os/host.hpp"
#include "runtime/child_process.hpp"
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

int64_t ThreadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

bool IsMapped(std::string_view name) {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find(name) != std::string::npos;
}

TEST_CASE("no thread is left to spin, and a forked child can run") {
  const int64_t threads = ThreadCount();
  const Network network(SmallConvNet());
  const Tensors inputs = Inputs(RandomTensor({1, 3, 8, 8}));
  const Tensors expected = network.Run(inputs);
  CHECK(ThreadCount() <= threads);
  CHECK(InChildProcess([&] { return SameBits(network.Run(inputs), expected) ? 0 : 1; }) == 0);
}

TEST_CASE("threads start when a run needs them, start anew in a forked child, and end with the runtime") {
  const int64_t before = ThreadCount();
  {
    const Network network(SmallConvNet(32), {.threads = 2}, {.idle_handle_lifetime = Clock::duration::max()});
    const std::unique_ptr<Threadpool> pool = network.runtime->CreateThreadpool({.threads = 1});
    CHECK(ThreadCount() <= before);
    const Tensors inputs = Inputs(RandomTensor({2, 3, 40, 40}));
    const Request request{.network = network.id, .inputs = ViewsOf(inputs)};
    const Tensors expected = pool->Schedule(request).answer.get().outputs;
    CHECK(InChildProcess([&] {
            const bool is_right = SameBits(network.Run(inputs), expected) &&
                                  SameBits(pool->Schedule(request).answer.get().outputs, expected);
            pool->Shutdown();
            return is_right && ThreadCount() >= static_cast<int64_t>(network.Info().threads) ? 0 : 1;
          }) == 0);
    CHECK(SameBits(pool->Schedule(request).answer.get().outputs, expected));
  }
  // The kernel lists a thread for a moment after it has been joined.
  CHECK_NOTHROW(WaitUntil([&] { return ThreadCount() <= before; }));
}

TEST_CASE("Trim ends the thread that watches borrowed handles") {
  const int64_t before = ThreadCount();
  const Network network(Doubling(), {}, {.idle_handle_lifetime = std::chrono::hours(1)});
  for (int round = 0; round < 2; ++round) {
    network.runtime->Execute(network.id, ViewsOf(Inputs(FilledVector(4, 1))));
    CHECK(ThreadCount() > before);
    network.runtime->Trim();
    CHECK_NOTHROW(WaitUntil([&] { return ThreadCount() <= before; }));
  }
}

TEST_CASE("nothing is printed or written, whatever goes wrong") {
  std::string folder = std::filesystem::temp_directory_path() / "plait-guest-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  std::fflush(nullptr);
  const int errors = InChildProcess([&] {
    std::filesystem::current_path(folder);
    setenv("HOME", folder.c_str(), 1);
    setenv("TMPDIR", folder.c_str(), 1);
    dup2(fileno(std::fopen("printed", "w")), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    const Network network(SmallConvNet(), {.backends = {"absent", "cpu"}, .print_after = {"all"}});
    network.Run(Inputs(RandomTensor({1, 3, 8, 8})));
    const std::array bad = {TensorView{.name = "z"}};
    const int failed = network.runtime->TryExecute(*network.handle, bad, {}) != ErrorCode::kOk ? 1 : 0;
    std::fflush(nullptr);
    return failed;
  });
  CHECK(errors == 1);
  CHECK(std::filesystem::file_size(folder + "/printed") == 0);
  CHECK(std::filesystem::remove_all(folder) == 2);
}

TEST_CASE("the caller's floating-point mode changes no result, and is given back with its flags") {
  const Tensors inputs = Inputs(RandomTensor({1, 3, 8, 8}));
  const Model model = SmallConvNet();
  const Tensors expected = Network(model).Run(inputs);
  const volatile float tiny = 1e-38F;

  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const Tensors actual = Network(model).Run(inputs);
  const int flags = std::fetestexcept(FE_ALL_EXCEPT);
  const int rounding = std::fegetround();
  const volatile float denormal = tiny / 4;
  std::fesetround(FE_TONEAREST);

  CHECK(SameBits(actual, expected));
  CHECK(flags == 0);
  CHECK(rounding == FE_UPWARD);
  CHECK(denormal > 0);
}

TEST_CASE("denormals are flushed inside a run") {
  GraphBuilder b;
  b.Output("y", b.Op("Mul", {b.Input("x", kF32, {2}), b.Scalar(0.25)}));
  CHECK(FloatsOf(Network(b.Build()).Run(Inputs(FloatTensor({2}, {2e-38F, 4})))[0]) == Floats{0, 1});
}

/// Loads the plug-in that an environment variable names.
class Guest {
 public:
  explicit Guest(const char* variable)
      : plugin_(dlopen(os::EnvironmentVariable(variable).c_str(), RTLD_NOW)) {
    REQUIRE(plugin_ != nullptr);
  }
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest() { dlclose(plugin_); }

  float Double(float value) const {
    return reinterpret_cast<float (*)(float)>(dlsym(plugin_, "Double"))(value);
  }

 private:
  void* plugin_;
};

TEST_CASE("the library unloads with the plug-in that uses it") {
  for (int round = 0; round < 3; ++round) {
    {
      const Guest guest("PLAIT_GUEST_SHARED");
      CHECK(guest.Double(21) == 42);
      CHECK(IsMapped("libplait.so"));
    }
    CHECK(!IsMapped("libplait.so"));
  }
}

TEST_CASE("two plug-ins that each embed the library come and go, in either order") {
  for (int round = 0; round < 1000; ++round) {
    auto first = std::make_unique<Guest>("PLAIT_GUEST_FIRST");
    auto second = std::make_unique<Guest>("PLAIT_GUEST_SECOND");
    REQUIRE(first->Double(1) + second->Double(20) == 42);
    REQUIRE((IsMapped("libguest_first.so") && IsMapped("libguest_second.so") && !IsMapped("libplait.so")));
    (round % 2 == 0 ? first : second).reset();
    REQUIRE(!IsMapped(round % 2 == 0 ? "libguest_first.so" : "libguest_second.so"));
    REQUIRE((round % 2 == 0 ? second : first)->Double(21) == 42);
    first.reset();
    second.reset();
    REQUIRE(!IsMapped("libguest_"));
  }
}

}  // namespace
}  // namespace plait::test

#include "faults/sweep.hpp"

#include <array>

#include <fcntl.h>
#include <unistd.h>

#include "os/host.hpp"
#include "support/catch.hpp"
#include "support/heap_counter.hpp"

namespace plait::test {
namespace {

class RefusingAllocator final : public Allocator {
 public:
  void* Allocate(IMemorySpace& space, size_t bytes, MemoryUse use) noexcept override {
    const size_t count = requests++;
    return count >= first && count < end ? nullptr : space.Allocate(bytes, use);
  }

  std::atomic<size_t> requests = 0;
  std::atomic<size_t> first = 0;
  std::atomic<size_t> end = 0;
};

size_t Total(const IRuntime& runtime, size_t MemoryStatistics::*field) {
  size_t total = 0;
  for (const MemoryStatistics& memory : runtime.GetMemoryStatistics()) {
    total += memory.*field;
  }
  return total;
}

/// What a failed call must leave as it was. Its handle may keep plans, working memory and room for state.
std::array<size_t, 4> HeldBetweenCalls(const IRuntime& runtime) {
  std::array<size_t, 4> held{};
  for (const MemoryStatistics& memory : runtime.GetMemoryStatistics()) {
    held[0] += memory.used_bytes - memory.working_bytes - memory.plan_bytes - memory.state_bytes;
    held[1] += memory.loading_bytes;
    held[2] += memory.pinned_bytes;
    held[3] += memory.waiting;
  }
  return held;
}

struct Held {
  static Held By(const IRuntime& runtime) {
    const int lowest_free = open("/dev/null", O_RDONLY | O_CLOEXEC);
    close(lowest_free);
    return {Total(runtime, &MemoryStatistics::used_bytes), Total(runtime, &MemoryStatistics::driver_bytes),
            Total(runtime, &MemoryStatistics::staging_bytes), HeapBlocks(), lowest_free};
  }

  size_t used_bytes;
  size_t driver_bytes;
  size_t staging_bytes;
  size_t heap_blocks;
  int free_descriptor;
};

void RunTrial(Trial& trial, IRuntime& runtime, const std::function<void(Trial&)>& scenario) {
  const Held before = Held::By(runtime);
  scenario(trial);
  runtime.Trim();
  const Held after = Held::By(runtime);
  REQUIRE(after.used_bytes == before.used_bytes);
  REQUIRE(after.driver_bytes == before.driver_bytes);
  REQUIRE(after.staging_bytes == before.staging_bytes);
  REQUIRE(after.heap_blocks == before.heap_blocks);
  REQUIRE(after.free_descriptor == before.free_descriptor);
}

}  // namespace

Supply Heap() {
  return {"the heap", HeapAllocations, RefuseHeapFrom};
}

StarvedRuntime::StarvedRuntime(RuntimeOptions options) {
  const auto refusing = std::make_shared<RefusingAllocator>();
  allocator = {"the allocator", [refusing] { return refusing->requests.load(); },
               [refusing](size_t first, size_t end) {
                 refusing->first = first;
                 refusing->end = end;
               }};
  options.allocator = refusing;
  runtime = IRuntime::Create(options);
}

void Trial::Expect(bool holds, const char* what) {
  if (!holds) {
    throw std::logic_error(std::string("expected: ") + what);
  }
}

void Trial::Attempt(const std::function<void()>& action) {
  if (has_refused_) {
    action();
    return;
  }
  const std::array held = HeldBetweenCalls(runtime_);
  const size_t start = supply_.requests();
  std::exception_ptr thrown;
  supply_.refuse(start + allowed_, is_lasting_ ? SIZE_MAX : start + allowed_ + 1);
  try {
    action();
  } catch (...) {
    thrown = std::current_exception();
  }
  supply_.refuse(SIZE_MAX, SIZE_MAX);
  const size_t requests = supply_.requests() - start;
  has_refused_ = requests > allowed_;
  allowed_ -= std::min(requests, allowed_);
  if (thrown == nullptr) {
    return;
  }
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (!has_refused_ || error.Code() != ErrorCode::kOutOfMemory) {
      throw;
    }
    Expect(*error.what() != '\0', "an error has a message");
  }
  has_failed_ = true;
  Expect(HeldBetweenCalls(runtime_) == held, "a failed call leaves the statistics as they were");
  action();
}

size_t Every(size_t step) {
  return os::EnvironmentVariable("PLAIT_TEST_EVERY_REFUSAL").empty() ? step : 1;
}

size_t Sweep(const Supply& supply, IRuntime& runtime, const std::function<void(Trial&)>& scenario,
             size_t step) {
  // What is made once, such as a device's kernels, is no leak.
  Trial first(supply, runtime, SIZE_MAX / 2, /*is_lasting=*/false);
  scenario(first);
  runtime.Trim();
  size_t failures = 0;
  for (const bool is_lasting : {false, true}) {
    for (size_t allowed = is_lasting ? step / 2 : 0;; allowed += step) {
      INFO(supply.name << " refuses request " << allowed << (is_lasting ? " and the rest" : " alone"));
      Trial trial(supply, runtime, allowed, is_lasting);
      REQUIRE_NOTHROW(RunTrial(trial, runtime, scenario));
      failures += trial.HasFailed() ? 1 : 0;
      if (!trial.HasRefused()) {
        break;
      }
    }
  }
  return failures;
}

}  // namespace plait::test

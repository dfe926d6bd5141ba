/// Budgets: what they count, what gives way under pressure, and how calls wait.
#include <filesystem>

#include <unistd.h>

#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;
using std::chrono::milliseconds;

InputShapes VectorOf(size_t bytes) {
  return {{"x", {static_cast<int64_t>(bytes / sizeof(float))}}};
}

Tensors Run(const Rig& rig, IWorkingMemHandle& handle, size_t bytes, const RunOptions& options = {}) {
  return rig.runtime->Execute(handle, ViewsOf(Inputs(FilledVector(bytes, 3))), options);
}

Model Projection(int64_t width) {
  GraphBuilder b("projection");
  b.Output("y", b.Op("MatMul", {b.Input("x", kF32, {1, width}), RandomWeights(b, {width, width})}));
  return b.Build();
}

struct TemporaryModel {
  explicit TemporaryModel(const Model& model) { model.Write(path); }
  TemporaryModel(const TemporaryModel&) = delete;
  ~TemporaryModel() { std::filesystem::remove(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("plait-budget-" + std::to_string(getpid()));
};

/// A host with room for the arenas of three runs of 100 KiB, and for their plans.
struct Crowded {
  Rig rig{{.budgets = {{"cpu", 350 * kKiB}}}};
  NetworkId id = rig.Load(Quadratic(), "cpu");

  std::unique_ptr<IWorkingMemHandle> Handle() const { return rig.runtime->CreateWorkingMemHandle(id); }
  std::unique_ptr<IWorkingMemHandle> Used() const {
    auto handle = Handle();
    Run(rig, *handle, 100 * kKiB, AtOnce());
    return handle;
  }
  std::future<ErrorCode> Queue(size_t bytes, const RunOptions& options = {}) const {
    const size_t before = rig.Host().waiting;
    auto started = InBackground([this, bytes, options] { Run(rig, *Handle(), bytes, options); });
    WaitUntil([&] { return rig.Host().waiting > before; });
    return started;
  }
};

TEST_CASE("the statistics count each kind of memory, as the allocator sees it") {
  const auto allocator = std::make_shared<WatchfulAllocator>();
  const Rig rig({.allocator = allocator});
  const TemporaryModel file(Projection(128));
  const NetworkId id = rig.runtime->LoadNetwork(file.path);
  CHECK(rig.Host().weight_bytes == rig.runtime->GetNetworkInfo(id).weight_bytes);
  CHECK(rig.Host().loading_bytes == 0);
  CHECK(rig.Host().peak_bytes >= 2 * rig.Host().weight_bytes);  // Its one matrix, as read and as packed.

  auto handle = rig.HandleOf(Quadratic(), "cpu");
  handle->BindState({{.output = "y", .input = "x", .shape = Shape{1024}}});
  rig.runtime->Execute(*handle, std::span<const TensorView>());
  const AllocationId kept = rig.Filled(8 * kKiB, 1, "cpu");
  const MemoryStatistics host = rig.Host();
  CHECK(host.working_bytes == 4 * kKiB);
  CHECK(host.state_bytes == 8 * kKiB);
  CHECK(host.allocation_bytes == 8 * kKiB);
  CHECK(host.plan_bytes == handle->GetMemoryUsage().plan_bytes);
  CHECK(host.plan_bytes > 0);
  CHECK(host.used_bytes == allocator->weight_bytes + allocator->working_bytes + host.plan_bytes);

  handle.reset();
  rig.runtime->ReleaseAllocation(kept);
  rig.runtime->UnloadNetwork(id);
  CHECK(rig.Host().used_bytes == 0);
}

TEST_CASE("a budget names a backend, and the host has one") {
  CheckError(kInvalidArgument, {"\"gpu\"", "cpu, ref, mock"}, [] { Rig({.budgets = {{"gpu", 1}}}); });
  CheckError(kInvalidArgument, {"\"ref\"", "already"}, [] { Rig({.budgets = {{"cpu", 1}, {"ref", 1}}}); });
  const Rig rig({.budgets = {{"ref", 7}}});
  CHECK(rig.Host().budget == 7);
  CHECK(!rig.Device().budget);
}

TEST_CASE_METHOD(Crowded, "idle handles give way, the oldest first") {
  const std::array handles = {Used(), Used(), Used()};
  Run(rig, *handles[0], 100 * kKiB);
  const auto newest = Used();
  CHECK(handles[0]->IsAllocated());
  CHECK(!handles[1]->IsAllocated());
  CHECK(handles[1]->GetMemoryUsage().working_bytes == 0);
  CHECK(handles[2]->IsAllocated());
  CHECK(FloatsOf(Run(rig, *handles[1], 100 * kKiB)[0]).back() == 6);
  CHECK(rig.Host().reclaims == 2);
  CHECK(rig.Host().peak_bytes <= 350 * kKiB);
}

TEST_CASE("plans give way too") {
  const Rig rig({.budgets = {{"cpu", 24 * kKiB}}});
  const NetworkId id = rig.Load(Quadratic(), "cpu");
  std::vector<std::unique_ptr<IWorkingMemHandle>> handles;
  for (size_t run = 0; run < 200; ++run) {
    if (run % 10 == 0) {
      handles.push_back(rig.runtime->CreateWorkingMemHandle(id));
    }
    Run(rig, *handles.back(), 4 * (run + 1), AtOnce());
    CHECK(handles.back()->GetRequiredMemory(VectorOf(kKiB * kKiB)).TotalBytes() == kKiB * kKiB);
    handles.back()->Free();
  }
  CHECK(rig.Host().peak_bytes <= 24 * kKiB);
  CHECK(handles.front()->GetMemoryUsage().plan_bytes == 0);
  CHECK(handles.front()->GetWorkingMemDescriptorAt(0).Output().shape == Shape{256 * 1024});
}

TEST_CASE_METHOD(Crowded, "what could never fit fails at once with both numbers, and disturbs nobody") {
  const auto idle = Used();
  const auto handle = Used();
  const RunOptions patiently{.memory_timeout = Clock::duration::max()};
  CheckError(kNeverFits, {"quadratic", "at least 41", "budget is 358400"},
             [&] { Run(rig, *handle, 400 * kKiB, patiently); });
  CheckError(kNeverFits, {"409600", "358400"}, [&] { rig.Filled(400 * kKiB, 1, "cpu", patiently); });
  CheckError(kNeverFits, {"358400"}, [&] { handle->Allocate(VectorOf(400 * kKiB), patiently); });
  CHECK(!handle->IsAllocated());
  CHECK(idle->IsAllocated());
  CHECK(rig.Host().refusals == 3);
  CHECK(FloatsOf(Run(rig, *handle, 4)[0]) == Floats{6});
}

TEST_CASE("a run never fits if it does not beside its own weights") {
  GraphBuilder b;
  const Value x = b.Op("Neg", {b.Input("x", kF32, {kAny})});
  b.Output("y", b.Op("Add", {b.Op("ReduceSum", {x}), RandomWeights(b, {50 * 256})}));
  const Rig rig({.budgets = {{"cpu", 100 * kKiB}}, .memory_timeout = Clock::duration::max()});
  const auto handle = rig.HandleOf(b.Build(), "cpu");
  CHECK(CodeOf([&] { Run(rig, *handle, 60 * kKiB); }) == kNeverFits);
  CHECK(CodeOf([&] { Run(rig, *handle, 30 * kKiB); }) == kOk);
}

TEST_CASE_METHOD(Crowded, "a caller that finds no room fails, waits or is interrupted, as it chose") {
  const AllocationId hog = rig.Filled(300 * kKiB, 1, "cpu");
  const auto handle = Handle();
  CheckError(kBudgetBusy, {"cpu", "307200", "358400"}, [&] { Run(rig, *handle, 100 * kKiB, AtOnce()); });
  const Clock::time_point start = Clock::now();
  CHECK(CodeOf([&] { Run(rig, *handle, 100 * kKiB, {.memory_timeout = milliseconds(5)}); }) == kBudgetBusy);
  CHECK(Clock::now() - start >= milliseconds(5));
  CHECK(CodeOf([&] { handle->Allocate(VectorOf(100 * kKiB), AtOnce()); }) == kBudgetBusy);
  CHECK(CodeOf([&] { Run(rig, *handle, 100 * kKiB, {.deadline = Clock::now() + milliseconds(5)}); }) ==
        kDeadline);

  std::stop_source stop;
  auto cancelled = Queue(100 * kKiB, {.stop = stop.get_token()});
  auto patient = Queue(100 * kKiB);
  stop.request_stop();
  CHECK(cancelled.get() == kCancelled);
  rig.runtime->ReleaseAllocation(hog);
  CHECK(patient.get() == kOk);
  CHECK(rig.Host().waiting == 0);
  CHECK(rig.Host().used_bytes == 0);
}

TEST_CASE_METHOD(Crowded, "callers wait in order, even those that would fit or that hold their memory") {
  const auto warm = Handle();
  Gate running;
  auto holder = InBackground([&] { Run(rig, *warm, 200 * kKiB, {.profiler = &running}); });
  running.WaitForRuns();
  Gate first_gate;
  auto first = Queue(344 * kKiB, {.profiler = &first_gate});
  auto second = Queue(20 * kKiB);
  CheckError(kBudgetBusy, {"earlier calls"}, [&] { Run(rig, *Handle(), 4, AtOnce()); });
  running.Open();
  first_gate.WaitForRuns();
  CHECK(holder.get() == kOk);
  CHECK(!warm->IsAllocated());
  CHECK(rig.Host().waiting == 1);
  first_gate.Open();
  CHECK(first.get() == kOk);
  CHECK(second.get() == kOk);
}

TEST_CASE_METHOD(Crowded, "a handle that is run without a pause does not starve those in line") {
  std::atomic<bool> is_done = false;
  std::atomic<int> runs = 0;
  auto busy = InBackground([&] {
    for (const auto handle = Handle(); !is_done; ++runs) {
      Run(rig, *handle, 300 * kKiB);
    }
  });
  for (int round = 0; round < 20; ++round) {
    const int before = runs;
    WaitUntil([&] { return runs > before; });
    CHECK(CodeOf([&] { Run(rig, *Handle(), 300 * kKiB); }) == kOk);
  }
  is_done = true;
  CHECK(busy.get() == kOk);
}

TEST_CASE_METHOD(Crowded, "reclaiming spares state, real-time handles and what the caller can read") {
  const auto stateful = Handle();
  const Tensor first = FilledVector(10 * kKiB, 3);
  stateful->BindState({{.output = "y", .input = "x", .value = first.View()}});
  rig.runtime->Execute(*stateful, std::span<const TensorView>());
  const auto real_time = Handle();
  real_time->PrepareRealTime(VectorOf(100 * kKiB));
  const auto described = Used();
  const PlannedTensor& tensor = described->GetWorkingMemDescriptorAt(0).Output();
  const void* address = tensor.data;

  CHECK(CodeOf([&] { Run(rig, *Handle(), 150 * kKiB, AtOnce()); }) == kBudgetBusy);
  rig.runtime->Trim();
  CHECK(!stateful->IsAllocated());
  CHECK(FloatsOf(stateful->ReadState("x")).back() == 6);
  CHECK(real_time->IsAllocated());
  CHECK(described->IsAllocated());
  CHECK(tensor.data == address);

  Run(rig, *described, 4);
  CHECK(CodeOf([&] { Run(rig, *Handle(), 150 * kKiB, AtOnce()); }) == kOk);
}

TEST_CASE("Trim frees all that is idle") {
  const Rig rig({.idle_handle_lifetime = Clock::duration::max()});
  const NetworkId id = rig.Load(Quadratic());
  const auto handle = rig.runtime->CreateWorkingMemHandle(id);
  Run(rig, *handle, kKiB);
  rig.runtime->Execute(id, ViewsOf(Inputs(FilledVector(kKiB, 1))));
  const size_t held = rig.Host().used_bytes + rig.Device().used_bytes;
  CHECK(held > 0);
  CHECK(rig.runtime->Trim() == held);
  CHECK(rig.Host().used_bytes + rig.Device().used_bytes == 0);
  CHECK(rig.mock->Counters().contexts == 0);
}

TEST_CASE("a run that meets a reclaim waits for it") {
  struct SlowToFree final : Allocator {
    void Free(IMemorySpace& space, void* address, size_t bytes, MemoryUse use) noexcept override {
      gate.Record(0, {}, {}, {});
      space.Free(address, bytes, use);
    }
    Gate gate;
  };
  const auto allocator = std::make_shared<SlowToFree>();
  const Rig rig({.allocator = allocator});
  const auto handle = rig.HandleOf(Quadratic(), "cpu");
  Run(rig, *handle, 4);
  auto trim = InBackground([&] { rig.runtime->Trim(); });
  allocator->gate.WaitForRuns();
  Floats result;
  auto run = InBackground([&] { result = FloatsOf(Run(rig, *handle, 4)[0]); });
  CHECK(run.wait_for(milliseconds(20)) == std::future_status::timeout);
  allocator->gate.Open();
  CHECK(trim.get() == kOk);
  CHECK(run.get() == kOk);
  CHECK(result == Floats{6});
}

TEST_CASE("runs that grow midway cannot deadlock each other") {
  const BackendId backend = GENERATE("cpu", "mock");
  const Tensors inputs = Inputs(FilledVector(16 * kKiB, 1), IntTensor({1}, {8}));
  const Rig measuring;
  const auto measured = measuring.HandleOf(Repeating(), backend);
  measuring.runtime->Execute(*measured, ViewsOf(inputs));
  const size_t one_run = measuring.Of(backend).used_bytes;

  // All start, but no two can grow, and not even one while it keeps its first arena.
  const Rig rig({.budgets = {{backend, one_run}}});
  const NetworkId id = rig.Load(Repeating(), backend);
  Gate gate;
  std::vector<std::future<ErrorCode>> runs;
  std::atomic<int> right = 0;
  while (runs.size() < 4) {
    runs.push_back(InBackground([&] {
      right += FloatsOf(rig.runtime->Execute(id, ViewsOf(inputs), {.profiler = &gate})[0]) == Floats{8 * 4096}
                   ? 1
                   : 0;
    }));
  }
  gate.WaitForRuns(4);
  gate.Open();
  for (auto& run : runs) {
    CHECK(run.get() == kOk);
  }
  CHECK(right == 4);
  CHECK(rig.Of(backend).peak_bytes <= one_run);
}

TEST_CASE(
    "a loop that grows in each round runs in little more than its last arena, or says that it never will") {
  const Rig rig({.budgets = {{"cpu", 700 * kKiB}}});
  const auto handle = rig.HandleOf(GrowingLoop(), "cpu");
  const auto run = [&](int64_t rounds) {
    return rig.runtime->Execute(*handle, ViewsOf(Inputs(FilledVector(kKiB, 2), IntTensor({1}, {rounds}))),
                                AtOnce());
  };
  CHECK(FloatsOf(run(200)[0]) == Floats(201 * 256, 2));
  CHECK(CodeOf([&] { run(2000); }) == kNeverFits);
  CHECK(rig.Host().peak_bytes <= 700 * kKiB);
}

TEST_CASE("loading counts, waits for room, and leaves nothing when it fails") {
  const TemporaryModel file(Projection(128));
  CheckError(kNeverFits, {"102400"}, [&] {
    Rig({.budgets = {{"cpu", 100 * kKiB}}}).runtime->LoadNetwork(file.path);
  });
  CheckError(kNeverFits, {"mock", "65536", "1000"}, [&] {
    Rig({.budgets = {{"mock", 1000}}}).Load(Projection(128));
  });

  const Rig rig({.budgets = {{"cpu", 150 * kKiB}}});
  const NetworkId old = rig.runtime->LoadNetwork(file.path);
  const size_t weights = rig.Host().used_bytes;
  CHECK(CodeOf([&] { rig.runtime->LoadNetwork(file.path, {.memory_timeout = Clock::duration::zero()}); }) ==
        kBudgetBusy);
  CHECK(rig.Host().used_bytes == weights);

  auto loading = InBackground([&] { rig.runtime->LoadNetwork(file.path); });
  WaitUntil([&] { return rig.Host().waiting == 1; });
  // The load has no room until the network goes, and meanwhile holds no run up.
  CHECK(CodeOf([&] { rig.runtime->Execute(old, ViewsOf(Inputs(RandomTensor({1, 128})))); }) == kOk);
  rig.runtime->UnloadNetwork(old);
  CHECK(loading.get() == kOk);
  CHECK(rig.Host().weight_bytes == weights);
  CHECK(rig.Host().peak_bytes <= 150 * kKiB);
}

TEST_CASE("loads that each hold a part of what they need cannot deadlock each other") {
  const TemporaryModel file(Projection(128));
  const Rig rig({.budgets = {{"cpu", 150 * kKiB}}});
  std::vector<std::future<ErrorCode>> loads;
  while (loads.size() < 6) {
    loads.push_back(InBackground([&] {
      for (int round = 0; round < 20; ++round) {
        rig.runtime->UnloadNetwork(rig.runtime->LoadNetwork(file.path));
      }
    }));
  }
  for (auto& load : loads) {
    CHECK(load.get() == kOk);
  }
  CHECK(rig.Host().used_bytes == 0);
  CHECK(rig.Host().peak_bytes <= 150 * kKiB);
}

TEST_CASE_METHOD(Crowded,
                 "a call whose end would make room is not kept waiting behind one that needs that room") {
  const AllocationId input = rig.Filled(100 * kKiB, 1, "cpu");
  const auto handle = rig.HandleOf(Picking(), "cpu");
  auto large = Queue(300 * kKiB);
  const Tensor index = IntTensor({1}, {0});
  const AllocationId result =
      rig.runtime->Execute(*handle, {{"x", input}, {"index", index.View()}}, {.release_inputs = true})[0];
  CHECK(large.get() == kOk);
  CHECK(rig.Read(result) == Floats{1});
}

TEST_CASE("a run that starts again ends, whatever the budget") {
  const BackendId backend = GENERATE("cpu", "mock");
  const Tensor x = FilledVector(8 * kKiB, 2);
  const Tensor rounds = IntTensor({1}, {12});
  bool has_fitted = false;
  for (size_t budget = 200 * kKiB; budget < 500 * kKiB; budget += 7 * kKiB) {
    const Rig rig({.budgets = {{backend, budget}}});
    const ErrorCode code = CodeOf([&] {
      const auto results = rig.runtime->Execute(rig.Load(GrowingLoop(), backend),
                                                {{"x", x.View()}, {"rounds", rounds.View()}}, {AtOnce()});
      CHECK(rig.Read(results[0]) == Floats(13 * 2048, 2));
    });
    INFO(budget);
    CHECK((code == kOk || (code == kNeverFits && !has_fitted)));
    has_fitted = code == kOk;
  }
  CHECK(has_fitted);
}

TEST_CASE("a model is swapped in a budget for one copy, while a request for the old one is still to run") {
  GraphBuilder b;
  const Value product = b.Op("MatMul", {b.Input("x", kF32, {kAny, 128}), RandomWeights(b, {128, 128})});
  b.Output("y", b.Op("ReduceSum", {product}));
  const TemporaryModel file(b.Build());
  const Rig rig({.budgets = {{"cpu", 150 * kKiB}}});
  const NetworkId old = rig.runtime->LoadNetwork(file.path);
  auto handle = rig.runtime->CreateWorkingMemHandle(old);
  rig.runtime->UnloadNetwork(old);
  auto loading = InBackground([&] { rig.runtime->LoadNetwork(file.path); });
  WaitUntil([&] { return rig.Host().waits > 0 && rig.Host().loading_bytes == 0; });
  // Its arena would not fit beside the file.
  const Tensors inputs = Inputs(RandomTensor({128, 128}));
  for (int run = 0; run < 50; ++run) {
    CHECK(CodeOf([&] { rig.runtime->Execute(*handle, ViewsOf(inputs), AtOnce()); }) == kOk);
  }
  handle.reset();
  CHECK(loading.get() == kOk);
}

TEST_CASE_METHOD(Crowded,
                 "a call that needs an unload stalls nobody, and one that needs a release keeps its place") {
  const bool needs_unload = GENERATE(true, false);
  const NetworkId other = needs_unload ? rig.Load(Projection(192), "cpu") : id;
  const AllocationId hog = rig.Filled(needs_unload ? 0 : 144 * kKiB, 1, "cpu");
  const auto warm = Used();
  auto large = Queue(300 * kKiB);
  CHECK(warm->IsAllocated());
  CHECK(CodeOf([&] { Run(rig, *warm, kKiB, AtOnce()); }) == (needs_unload ? kOk : kBudgetBusy));
  needs_unload ? rig.runtime->UnloadNetwork(other) : rig.runtime->ReleaseAllocation(hog);
  CHECK(large.get() == kOk);
}

}  // namespace
}  // namespace plait::test

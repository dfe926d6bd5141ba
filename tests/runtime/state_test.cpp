/// State in the handle. real_time_test.cpp has its real-time side.
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;

/// Adds x[index] to a running total, and appends it to a history. y is the total before.
Model Accumulator(double gain = 1) {
  GraphBuilder b("accumulator");
  const Value total = b.Input("total", kF32, {1});
  const Value x = b.Input("x", kF32, {kAny});
  const Value history = b.Input("history", kF32, {kAny});
  // The total comes first, so that it has been written by the time that a bad index is found.
  b.Output("next_total", b.Op("Add", {total, b.Op("Mul", {b.Op("ReduceMax", {x}), b.Scalar(gain)})}));
  b.Output("y", total);
  b.Output("next_history", b.Op("Concat", {history, b.Op("Gather", {x, b.Input("index", kI64, {1})})}));
  return b.Build();
}

std::vector<StateBinding> Bindings() {
  return {{"next_total", "total"}, {"next_history", "history", Shape{0}}};
}

struct Stateful : Rig {
  Stateful() { handle->BindState(Bindings()); }

  float Step(float x, int64_t index = 0, const RunOptions& options = {}) const {
    const Tensors outputs =
        runtime->Execute(*handle, ViewsOf(Inputs(FloatTensor({1}, {x}), IntTensor({1}, {index}))), options);
    REQUIRE(outputs.size() == 1);
    return FloatsOf(outputs[0]).at(0);
  }
  Floats History() const { return FloatsOf(handle->ReadState("history")); }

  BackendId backend = GENERATE("cpu", "mock");
  std::unique_ptr<IWorkingMemHandle> handle = HandleOf(Accumulator(), backend);
};

TEST_CASE_METHOD(Stateful, "state starts from zeros, grows, survives Free, and is reset") {
  Floats expected;
  for (int step = 0; step < 40; ++step) {
    CHECK(Step(2) == static_cast<float>(2 * step));
    expected.push_back(2);
    if (step % 3 == 0) {
      handle->Free();
    }
  }
  CHECK(History() == expected);
  CHECK(handle->GetMemoryUsage().state_bytes == Host().state_bytes + Device().state_bytes);
  handle->ResetState();
  CHECK(History().empty());
  CHECK(Step(1) == 0);
  handle->BindState({});
  CHECK(Host().state_bytes + Device().state_bytes == 0);
  CheckError(kInvalidArgument, {"\"history\" (f32[?]) is missing"}, [&] { Step(1); });
}

TEST_CASE_METHOD(Stateful, "state can start from a value, to which a reset returns") {
  std::vector<StateBinding> bindings = Bindings();
  {
    const Tensor ten = FloatTensor({1}, {10});
    bindings[0].value = ten.View();
    handle->BindState(bindings);
  }
  CHECK(Step(1) == 10);
  CHECK(Step(1) == 11);
  handle->ResetState();
  CHECK(Step(1) == 10);
}

TEST_CASE_METHOD(Stateful, "state stays on its backend, with any kind of run") {
  Step(1);
  const AllocationId x = Allocate({5}, backend);
  const AllocationId index = runtime->CreateAllocation(IntTensor({1}, {0}).View(), backend);
  const int copies = mock->Counters().uploads + mock->Counters().downloads;
  const std::vector<AllocationId> results = runtime->Execute(*handle, {{"", x}, {"", index}});
  CHECK(mock->Counters().uploads + mock->Counters().downloads == copies);
  REQUIRE(results.size() == 1);
  CHECK(Read(results[0]) == Floats{1});

  Floats y(1);
  std::array outputs = {OutputBuffer::Of("", y)};
  runtime->Execute(*handle, ViewsOf(Inputs(FloatTensor({1}, {1}), IntTensor({1}, {0}))), outputs);
  CHECK(y == Floats{6});
  CHECK(handle->GetRequiredMemory({{"x", {1}}}).IsExact());
}

TEST_CASE_METHOD(Stateful, "a run that fails or is cancelled leaves the state as it was") {
  Step(3);
  CheckError(kInvalidArgument, {"out of range"}, [&] { Step(100, 7); });
  std::stop_source stop;
  Gate gate;
  const Tensors inputs = Inputs(FloatTensor({1}, {100}), IntTensor({1}, {0}));
  auto run = InBackground(
      [&] { runtime->Execute(*handle, ViewsOf(inputs), {.stop = stop.get_token(), .profiler = &gate}); });
  gate.WaitForRuns();
  stop.request_stop();
  gate.Open();
  CHECK(run.get() == kCancelled);
  CHECK(Step(1) == 3);
  CHECK(History() == Floats{3, 1});
}

TEST_CASE_METHOD(Stateful, "state is saved, and restored into the same model on any backend") {
  Step(3);
  Step(4);
  const std::vector<std::byte> saved = handle->SaveState();
  Step(100);
  handle->RestoreState(saved);
  CHECK(Step(1) == 7);

  const Rig elsewhere;
  const auto twin = elsewhere.HandleOf(Accumulator(), backend == "cpu" ? "mock" : "cpu");
  CheckError(kInvalidArgument, {"\"total\", \"history\"", "has bound []"},
             [&] { twin->RestoreState(saved); });
  twin->BindState(Bindings());
  twin->RestoreState(saved);
  CHECK(FloatsOf(twin->ReadState("history")) == Floats{3, 4});

  const auto other = HandleOf(Accumulator(2), backend);
  other->BindState(Bindings());
  CheckError(kInvalidArgument, {"another model"}, [&] { other->RestoreState(saved); });
  CheckError(kInvalidArgument, {}, [&] { handle->RestoreState(std::span(saved).first(saved.size() - 1)); });
  CHECK(History() == Floats{3, 4, 1});
}

TEST_CASE_METHOD(Stateful, "a bad binding or call is named, and changes nothing") {
  Step(3);
  const auto refused = [&](std::initializer_list<std::string_view> parts,
                           const std::vector<StateBinding>& bindings) {
    CheckError(kInvalidArgument, parts, [&] { handle->BindState(bindings); });
  };
  const Tensor integers = IntTensor({1}, {0});
  const Tensor two = FloatTensor({2}, {1, 2});
  refused({"\"nope\""}, {{"nope", "total"}});
  refused({"name of its input"}, {{"y", ""}});
  refused({"\"total\" is bound twice"}, {{"y", "total"}, {"next_total", "total"}});
  refused({"\"y\" is f32[1]", "i64[1]"}, {{"y", "index"}});
  refused({"\"history\"", "first shape"}, {{"next_history", "history"}});
  refused({"\"total\" must be f32[1]"}, {{"y", "total", Shape{2}}});
  refused({"\"total\" must be f32[1]"}, {{.output = "y", .input = "total", .value = integers.View()}});
  refused({"[2]", "[3]"}, {{"y", "history", Shape{3}, two.View()}});
  CheckError(kInvalidArgument, {"\"x\" is not bound"}, [&] { handle->ReadState("x"); });
  const std::array named = {TensorView{"total"}};
  CheckError(kInvalidArgument, {"\"total\" is bound"}, [&] { runtime->Execute(*handle, named); });
  CheckError(kInvalidArgument, {"position 2", "bound"},
             [&] { runtime->Execute(*handle, std::vector<TensorView>(3)); });
  CheckError(kUnsupported, {backend == "cpu" ? "\"history\" changes its shape" : "mock"}, [&] {
    handle->PrepareRealTime({{"x", {1}}});
  });
  CHECK(Step(1) == 3);
}

TEST_CASE("state that would outgrow its bound or the budget fails the run, and stays") {
  const bool is_bounded = GENERATE(true, false);
  const Rig rig({.budgets = {{"cpu", 64 * kKiB}}});
  GraphBuilder b;
  const Value list = b.Input("list", kF32, {kAny});
  b.Output("longer", b.Op("Concat", {list, list}));
  const InputShapes bound = {{"list", {is_bounded ? 4096 : kDynamic}}};
  const auto handle =
      rig.runtime->CreateWorkingMemHandle(rig.runtime->LoadNetwork(b.Build(), {.max_shapes = bound}));
  handle->BindState({{"longer", "list", Shape{1024}}});
  const auto run = [&] { rig.runtime->Execute(*handle, std::span<const TensorView>(), AtOnce()); };
  for (int step = 0; step < (is_bounded ? 2 : 3); ++step) {
    run();
  }
  CheckError(is_bounded ? kInvalidArgument : kNeverFits, {is_bounded ? "cannot become the state" : "65536"},
             run);
  CHECK(handle->ReadState("list").GetShape() == Shape{is_bounded ? 4096 : 8192});
  CHECK(rig.Host().peak_bytes <= 64 * kKiB);
}

TEST_CASE_METHOD(Stateful, "a reset frees what has grown") {
  const size_t at_first = handle->GetMemoryUsage().state_bytes;
  for (int step = 0; step < 100; ++step) {
    Step(1);
  }
  handle->ResetState();
  CHECK(handle->GetMemoryUsage().state_bytes <= 2 * at_first);
}

TEST_CASE("new state that cannot fit beside the old fails at once") {
  const Rig rig({.budgets = {{"cpu", 100 * kKiB}}, .memory_timeout = Clock::duration::max()});
  const auto handle = rig.HandleOf(Doubling(), "cpu");
  const std::vector<StateBinding> large = {{"y", "x", Shape{15 * 1024}}};
  handle->BindState(large);
  CHECK(CodeOf([&] { handle->BindState(large); }) == kNeverFits);
  handle->BindState({});
  CHECK(CodeOf([&] { handle->BindState(large); }) == kOk);
}

TEST_CASE("a backend sees the same two bindings in turn, as state changes places") {
  const Rig rig;
  const auto handle = rig.HandleOf(Doubling());
  handle->BindState({{"y", "x", Shape{4}}});
  std::vector<uint64_t> bindings;
  while (bindings.size() < 6) {
    rig.runtime->Execute(*handle, std::span<const TensorView>());
    bindings.push_back(rig.mock->Counters().last_binding);
  }
  CHECK((bindings[2] == bindings[4] && bindings[3] == bindings[5] && bindings[4] != bindings[5]));
}

TEST_CASE("state grows until two exact copies fill the budget, and its calls choose whether to wait") {
  const Rig rig({.budgets = {{"cpu", 1024 * kKiB}}, .memory_timeout = Clock::duration::max()});
  GraphBuilder b;
  b.Output("longer", b.Op("Concat", {b.Input("list", kF32, {kAny}), b.Input("x", kF32, {kAny})}));
  const auto handle = rig.HandleOf(b.Build(), "cpu");
  const std::vector<StateBinding> bindings = {{"longer", "list", Shape{0}}};
  handle->BindState(bindings);
  const Tensors inputs = Inputs(FilledVector(10 * kKiB, 1));
  while (CodeOf([&] { rig.runtime->Execute(*handle, ViewsOf(inputs)); }) == kOk) {
  }
  CHECK(handle->ReadState("list").Bytes() == 510 * kKiB);

  const std::vector<std::byte> saved = handle->SaveState();
  handle->ResetState();
  rig.Filled(600 * kKiB, 1, "cpu");
  CHECK(CodeOf([&] { handle->RestoreState(saved, AtOnce()); }) == kBudgetBusy);
  CHECK(CodeOf([&] { handle->BindState({{"longer", "list", Shape{128 * 1024}}}, AtOnce()); }) == kBudgetBusy);
}

}  // namespace
}  // namespace plait::test

/// Tensors that stay on a backend: ids, tuples, runs on them, and swapping.
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;

struct Allocations : Rig {
  BackendId backend = GENERATE("cpu", "mock");
  ~Allocations() { CHECK(Of(backend).pinned_bytes == 0); }
};

TEST_CASE_METHOD(Allocations, "an allocation is made from host data and read back") {
  const AllocationId id = runtime->CreateAllocation(IntTensor({2, 1}, {7, 8}).View(), backend);
  const AllocationInfo info = runtime->GetAllocationInfo(id);
  CHECK((info.backend == backend && info.type == kI64 && info.shape == Shape{2, 1} && !info.is_tuple));
  CHECK(IntsOf(runtime->ReadAllocation(id)) == Ints{7, 8});
  CHECK(Read(Allocate({}, backend)).empty());
  CHECK(Of(backend).allocation_bytes == 16);
  runtime->ReleaseAllocation(id);
  CHECK(Of(backend).used_bytes == 0);
  CheckError(kInvalidArgument, {"8 bytes", "has 0"},
             [&] { runtime->CreateAllocation({.shape = {2}}, backend); });
  CheckError(kInvalidArgument, {"\"gpu\""}, [&] { Allocate({1}, "gpu"); });
}

TEST_CASE("ids cannot be confused after release, or between runtimes") {
  const Rig rig;
  const Rig other;
  const AllocationId stale = rig.Allocate({1});
  const AllocationId foreign = other.Allocate({2});
  rig.runtime->ReleaseAllocation(stale);
  const AllocationId fresh = rig.Allocate({3});
  CheckError(kInvalidArgument, {"allocation 1 was released"}, [&] { rig.Read(stale); });
  CheckError(kInvalidArgument, {"allocation 1 was released"}, [&] { rig.runtime->ReleaseAllocation(stale); });
  CheckError(kInvalidArgument, {"allocation 1 was released"}, [&] {
    rig.runtime->MakeTuple({fresh, stale});
  });
  CheckError(kInvalidArgument, {"allocation 1 was not created by this"}, [&] { rig.Read(foreign); });
  CheckError(kInvalidArgument, {"not created"}, [&] { rig.runtime->ReleaseAllocation({}); });
  rig.Load(Doubling());
  CheckError(kInvalidArgument, {"network 1 was never loaded by this"}, [&] {
    rig.runtime->Execute(other.Load(Doubling()), {{"x", fresh}});
  });
  CheckError(kInvalidArgument, {"handle was not created"}, [&] {
    rig.runtime->Execute(*other.HandleOf(Doubling()), {{"x", fresh}});
  });
  rig.runtime->ReleaseAllocation(fresh);
  CHECK(rig.Device().used_bytes == 0);
}

TEST_CASE_METHOD(Allocations, "tuples nest and share their tensors, which go with the last id") {
  const AllocationId one = Allocate({1}, backend);
  const AllocationId two = Allocate({2}, backend);
  const AllocationId inner = runtime->MakeTuple({two, one});
  const AllocationId outer = runtime->MakeTuple({one, inner, runtime->MakeTuple({}), {inner, {0}}});
  CHECK(runtime->GetAllocationInfo(outer).elements == 4);
  CHECK(Read({outer, {1, 0}}) == Floats{2});
  CHECK(Of(backend).allocation_bytes == 8);
  CheckError(kInvalidArgument, {"5[1] is a tuple of 2", "no element 2"}, [&] {
    runtime->GetSubTuple({outer, {1, 2}});
  });
  CheckError(kInvalidArgument, {"5[0] is a tensor"}, [&] { Read({outer, {0, 0}}); });
  CheckError(kInvalidArgument, {"5[1] is a tuple", "tensor is needed"}, [&] { Read({outer, {1}}); });
  CheckError(kInvalidArgument, {"1 is a tensor"}, [&] { runtime->DestructureTuple(one); });

  const AllocationId sub = runtime->GetSubTuple({outer, {1}});
  const std::vector<AllocationId> elements = runtime->DestructureTuple(outer);
  CHECK(!IsLive(outer));
  REQUIRE(elements.size() == 4);
  for (const AllocationId id : {one, two, inner, elements[0], elements[1], elements[2], sub}) {
    runtime->ReleaseAllocation(id);
  }
  CHECK(Read(elements[3]) == Floats{2});
  CHECK(Of(backend).allocation_bytes == 4);
  runtime->ReleaseAllocation(elements[3]);
  CHECK(Of(backend).used_bytes == 0);
}

TEST_CASE("tuples are not nested without limit") {
  const Rig rig;
  AllocationId tuple = rig.Allocate({1});
  for (int depth = 0; depth < 64; ++depth) {
    tuple = rig.runtime->MakeTuple({tuple, tuple});
  }
  CheckError(kInvalidArgument, {"64 deep"}, [&] { rig.runtime->MakeTuple({tuple}); });
}

TEST_CASE_METHOD(Allocations, "a run takes allocations, tuples and host tensors, and its results stay") {
  const auto handle = HandleOf(SumAndDifference(), backend);
  const AllocationId a = Allocate({5, 7}, backend);
  const AllocationId b = Allocate({1, 2}, backend);
  const AllocationId nested = runtime->MakeTuple({b, runtime->MakeTuple({a, b})});
  const Tensor on_host = FloatTensor({2}, {1, 2});
  TensorView named = on_host.View();
  named.name = "b";
  const std::vector<std::vector<Argument>> ways = {{{"", a}, {"", b}},
                                                   {{"b", b}, {"a", AllocationRef(nested, {1, 0})}},
                                                   {{"", AllocationRef(nested, {1})}},
                                                   {{"", named}, {"a", a}}};
  for (const std::vector<Argument>& inputs : ways) {
    const int copies = mock->Counters().uploads + mock->Counters().downloads;
    const std::vector<AllocationId> results = runtime->Execute(*handle, inputs);
    CHECK(mock->Counters().uploads + mock->Counters().downloads - copies ==
          (backend == "mock" && &inputs == &ways.back() ? 1 : 0));
    CHECK(runtime->GetAllocationInfo(results.at(0)).backend == backend);
    CHECK(Read(results.at(0)) == Floats{6, 9});
    CHECK(Read(results.at(1)) == Floats{4, 5});
  }
  CheckError(kInvalidArgument, {"[1] is a tuple"}, [&] { runtime->Execute(*handle, {{"", nested}}); });
  CheckError(kInvalidArgument, {"tensor is needed"}, [&] {
    runtime->Execute(*handle, {{"a", nested}, {"b", b}});
  });
  CheckError(kInvalidArgument, {"not an earlier step"}, [&] {
    runtime->Execute(*handle, {{"a", StepOutput{}}});
  });
}

TEST_CASE_METHOD(Allocations, "an allocation can feed a network on any backend") {
  const auto second = std::make_shared<MockBackend>(std::set<std::string, std::less<>>(), "second");
  const Rig rig({.backends = {second}});
  const AllocationId x = rig.Allocate({3}, backend);
  for (const char* reader : {"cpu", "mock", "second"}) {
    CHECK(rig.Read(rig.runtime->Execute(rig.Load(Quadratic(), reader), {{"x", x}})[0]) == Floats{6});
  }
  CHECK(rig.Read(x) == Floats{3});
}

TEST_CASE("a shape may be read from an allocation on a device, and an input may be an output") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  b.Output("same", x);
  b.Output("wide", b.Op("Expand", {x, b.Input("shape", kI64, {2})}));
  b.Output("constant", b.Scalar(4));
  const Rig rig;
  const AllocationId shape = rig.runtime->CreateAllocation(IntTensor({2}, {2, 1}).View(), "mock");
  const auto results = rig.runtime->Execute(
      rig.Load(b.Build()), {{"x", rig.Allocate({1, 2})}, {"shape", shape}}, {.release_inputs = true});
  CHECK(rig.Read(results[0]) == Floats{1, 2});
  CHECK(rig.Read(results[1]) == Floats{1, 2, 1, 2});
  CHECK(rig.Read(results[2]) == Floats{4});
}

TEST_CASE("a backend is told when the addresses of allocations change") {
  const Rig rig;
  const auto handle = rig.HandleOf(Doubling());
  const AllocationId x = rig.Allocate({1});
  rig.runtime->Execute(*handle, {{"x", x}});
  const uint64_t first = rig.mock->Counters().last_binding;
  rig.runtime->Execute(*handle, {{"x", x}});
  CHECK(rig.mock->Counters().last_binding != first);
}

TEST_CASE_METHOD(Allocations, "inputs that are given up are released, and a result can have their memory") {
  GraphBuilder b;
  b.Output("y", b.Op("Softmax", {b.Op("Neg", {b.Input("x", kF32, {kAny})})}));
  const auto handle = HandleOf(backend == "cpu" ? Doubling() : b.Build(), backend);
  const Floats expected(25 * 1024, backend == "cpu" ? 6.0F : 1.0F / (25 * 1024));
  const AllocationId x = Filled(100 * kKiB, 3, backend);
  const AllocationId y = runtime->Execute(*handle, {{"x", x}}, {.release_inputs = true})[0];
  CHECK(!IsLive(x));
  CHECK(Read(y) == expected);
  CHECK(Of(backend).peak_bytes - Of(backend).working_bytes < 150 * kKiB);

  // Another id still leads to this one, so it must stay as it is.
  const AllocationId tuple = runtime->MakeTuple({y});
  runtime->Execute(*handle, {{"x", y}}, {.release_inputs = true});
  CHECK(!IsLive(y));
  CHECK(Read({tuple, {0}}) == expected);
}

TEST_CASE_METHOD(Allocations, "memory that is given up is not written while it is still to be read") {
  const AllocationId twice = Allocate({5, 7}, backend);
  const auto handle = HandleOf(SumAndDifference(), backend);
  const ExecuteOptions release{.release_inputs = true};
  auto results = runtime->Execute(*handle, {{"a", twice}, {"b", twice}}, release);
  CHECK(Read(results[1]) == Floats{0, 0});
  results = runtime->Execute(*handle, {{"a", results[0]}, {"b", Allocate({1, 2}, backend)}}, release);
  CHECK(Read(results[0]) == Floats{11, 16});
  CHECK(Read(results[1]) == Floats{9, 12});

  GraphBuilder b;
  const Value x = b.Input("x", kF32, {2, 2});
  b.Output("y", b.Op("Add", {x, b.Op("Transpose", {x}, {{"perm", Ints{1, 0}}})}));
  const AllocationId square = runtime->CreateAllocation(CountingTensor({2, 2}).View(), backend);
  CHECK(Read(runtime->Execute(Load(b.Build(), backend), {{"x", square}}, release)[0]) == Floats{0, 3, 3, 6});
}

TEST_CASE_METHOD(Allocations,
                 "a call that is refused consumes nothing, and one that fails later leaks nothing") {
  const auto pair = HandleOf(SumAndDifference(), backend);
  const AllocationId a = Allocate({1, 2}, backend);
  const AllocationId b = Allocate({1, 2, 3}, backend);
  const ExecuteOptions release{.release_inputs = true};
  CheckError(kInvalidArgument, {"broadcast"}, [&] {
    runtime->Execute(*pair, {{"a", a}, {"b", b}}, release);
  });
  CheckError(kInvalidArgument, {"missing"}, [&] { runtime->Execute(*pair, {{"a", a}}, release); });
  CheckError(kInvalidArgument, {"not created"}, [&] {
    runtime->Execute(*pair, {{"a", a}, {"b", AllocationId{}}}, release);
  });
  CheckError(kDeadline, {}, [&] { runtime->Execute(*pair, {{"a", a}, {"b", a}}, {{.deadline = {}}, true}); });
  CHECK(Read(a) == Floats{1, 2});

  const Tensor index = IntTensor({1}, {9});
  CheckError(kInvalidArgument, {"out of range"}, [&] {
    runtime->Execute(Load(Picking(), backend), {{"x", b}, {"index", index.View()}}, release);
  });
  CHECK(!IsLive(b));
  CHECK(Of(backend).allocation_bytes == 8);
}

TEST_CASE("a run that finds no room consumes nothing") {
  const Rig rig({.budgets = {{"cpu", 100 * kKiB}}});
  const AllocationId x = rig.Filled(40 * kKiB, 1, "cpu");
  rig.Filled(50 * kKiB, 1, "cpu");
  const NetworkId id = rig.Load(Quadratic(), "cpu");
  CHECK(CodeOf([&] { rig.runtime->Execute(id, {{"x", x}}, {AtOnce(), true}); }) != kOk);
  CHECK(rig.IsLive(x));
  CHECK(rig.Host().pinned_bytes == 0);
}

/// A device with room for four tensors of 10 KiB, by its budget or else by its size.
struct SmallDevice {
  bool has_budget = GENERATE(true, false);
  Rig rig{has_budget ? RuntimeOptions{.budgets = {{"mock", 40 * kKiB}}} : RuntimeOptions()};

  SmallDevice() { rig.mock->Memory()->capacity = has_budget ? SIZE_MAX : 40 * kKiB; }
  ~SmallDevice() {
    CHECK(rig.mock->Memory()->PeakBytes() <= 40 * kKiB);
    CHECK(rig.Device().pinned_bytes == 0);
  }
  bool IsSwapped(const AllocationRef& ref) const { return rig.runtime->GetAllocationInfo(ref).is_swapped; }
};

TEST_CASE_METHOD(SmallDevice, "idle handles go first, then allocations are swapped, and aliases follow") {
  const auto handle = rig.HandleOf(Doubling());
  rig.runtime->Execute(*handle, ViewsOf(Inputs(FilledVector(5 * kKiB, 1))));
  std::vector<AllocationId> ids;
  while (ids.size() < 4) {
    ids.push_back(rig.Filled(10 * kKiB, static_cast<float>(ids.size())));
  }
  CHECK(!handle->IsAllocated());
  CHECK(rig.Device().swaps_out == 0);

  const AllocationId tuple = rig.runtime->MakeTuple({ids[1]});
  rig.Read(ids[0]);
  rig.Filled(10 * kKiB, 4);
  CHECK((IsSwapped(ids[1]) && IsSwapped({tuple, {0}}) && !IsSwapped(ids[0])));
  CHECK(rig.Host().allocation_bytes == 10 * kKiB);
  CHECK(rig.Read({tuple, {0}}) == Floats(2560, 1));

  CHECK(rig.Read(rig.runtime->Execute(*handle, {{"", tuple}})[0]) == Floats(2560, 2));
  CHECK(!IsSwapped(ids[1]));
  CHECK(rig.Device().swaps_in == 1);
  for (size_t index = 0; index < ids.size(); ++index) {
    CHECK(rig.Read(ids[index]) == Floats(2560, static_cast<float>(index)));
  }
}

TEST_CASE_METHOD(SmallDevice, "what a run has pinned is not swapped, and outlives its id") {
  const AllocationId x = rig.Filled(15 * kKiB, 2);
  Gate gate;
  AllocationId y;
  auto run = InBackground([&] {
    y = rig.runtime->Execute(rig.Load(Doubling()), {{"x", x}}, {{.profiler = &gate}})[0];
  });
  gate.WaitForRuns();
  CHECK(rig.Device().pinned_bytes == 15 * kKiB);
  CHECK(CodeOf([&] { rig.Filled(15 * kKiB, 0); }) == (has_budget ? kBudgetBusy : kOutOfMemory));
  rig.runtime->ReleaseAllocation(x);
  gate.Open();
  CHECK(run.get() == kOk);
  CHECK(rig.Read(y) == Floats(3840, 4));
  CHECK(rig.Device().allocation_bytes == 15 * kKiB);
}

TEST_CASE_METHOD(SmallDevice, "a swap that fails loses nothing") {
  const AllocationId first = rig.Filled(15 * kKiB, 1);
  const AllocationId second = rig.Filled(30 * kKiB, 2);
  const NetworkId id = rig.Load(Doubling());
  rig.mock->Counters().is_lost = true;
  CHECK(CodeOf([&] { rig.runtime->Execute(id, {{"x", first}}); }) == kDeviceLost);
  rig.mock->Counters().is_lost = false;
  rig.runtime->ReleaseAllocation(second);
  rig.mock->Counters().is_lost = true;
  CHECK(CodeOf([&] { rig.runtime->Execute(id, {{"x", first}}, {.release_inputs = true}); }) == kDeviceLost);
  rig.mock->Counters().is_lost = false;
  CHECK(rig.Device().used_bytes == 0);
  CHECK(rig.Read(rig.runtime->Execute(id, {{"x", first}})[0]) == Floats(3840, 2));
}

TEST_CASE("what was swapped goes back to its device when the host needs the room") {
  const Rig rig({.budgets = {{"mock", 40 * kKiB}, {"cpu", 30 * kKiB}}});
  const AllocationId swapped = rig.Filled(20 * kKiB, 1);
  rig.runtime->ReleaseAllocation(rig.Filled(40 * kKiB, 2));
  CHECK(rig.runtime->GetAllocationInfo(swapped).is_swapped);
  rig.Filled(20 * kKiB, 3, "cpu");
  CHECK(!rig.runtime->GetAllocationInfo(swapped).is_swapped);
  CHECK(rig.Read(swapped) == Floats(5120, 1));
}

TEST_CASE("swapping stays inside the host's budget, and a working set must fit its device") {
  const Rig rig({.budgets = {{"mock", 40 * kKiB}, {"cpu", 30 * kKiB}}});
  const AllocationId a = rig.Filled(20 * kKiB, 1);
  const AllocationId b = rig.Filled(20 * kKiB, 2);
  rig.Filled(20 * kKiB, 3);
  CHECK(CodeOf([&] { rig.Filled(20 * kKiB, 4); }) == kBudgetBusy);
  CHECK(rig.Host().peak_bytes == 20 * kKiB);
  CheckError(kNeverFits, {"mock", "81920", "40960"}, [&] {
    rig.runtime->Execute(rig.Load(SumAndDifference()), {{"a", a}, {"b", b}});
  });
}

TEST_CASE("a run that finds no room midway consumes nothing either") {
  const Rig rig({.budgets = {{"cpu", 200 * kKiB}}});
  const AllocationId x = rig.Filled(16 * kKiB, 1, "cpu");
  const AllocationId hog = rig.Filled(100 * kKiB, 1, "cpu");
  const NetworkId id = rig.Load(Repeating(), "cpu");
  const auto run = [&](int64_t repeats) {
    return CodeOf([&] {
      rig.runtime->Execute(id, {{"x", x}, {"repeats", IntTensor({1}, {repeats}).View()}}, {AtOnce(), true});
    });
  };
  CHECK(run(100) == kNeverFits);
  CHECK(run(8) == kBudgetBusy);
  rig.runtime->ReleaseAllocation(hog);
  CHECK(run(8) == kOk);
  CHECK(!rig.IsLive(x));
}

TEST_CASE("a result can have the memory of an input that died in an earlier segment") {
  GraphBuilder b;
  const Value sum = b.Op("ReduceSum", {b.Input("x", kF32, {kAny})});
  b.Output("y", b.Op("Neg", {b.Op("Expand", {sum, b.Input("shape", kI64, {1})})}));
  const Rig rig;
  const Tensor shape = IntTensor({1}, {25600});
  const auto results = rig.runtime->Execute(
      rig.Load(b.Build(), "cpu"), {{"x", rig.Filled(100 * kKiB, 1, "cpu")}, {"shape", shape.View()}},
      {.release_inputs = true});
  CHECK(rig.Read(results[0]) == Floats(25600, -25600));
  CHECK(rig.Host().peak_bytes < 150 * kKiB);
}

}  // namespace
}  // namespace plait::test

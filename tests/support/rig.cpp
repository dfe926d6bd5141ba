#include "support/rig.hpp"

#include <thread>

#include "core/fail.hpp"

namespace plait::test {
namespace {

/// x after as many rounds of `step` as the input "rounds" says.
Model Iterating(const char* name, const std::function<Value(GraphBuilder&, Value carried, Value x)>& step) {
  GraphBuilder b(name);
  const Value x = b.Input("x", kF32, {kAny});
  const Value rounds = b.Input("rounds", kI64, {1});
  const auto body = [&](const Values& carried) {
    const Value next = b.Op("Add", {carried[0], b.Ints({1})});
    return Values{b.Op("Less", {next, rounds}), next, step(b, carried[1], x)};
  };
  b.Output("y", b.Loop(b.Op("Less", {b.Ints({0}), rounds}), {b.Ints({0}), x}, body)[1]);
  return b.Build();
}

}  // namespace

RunOptions AtOnce() {
  return {.memory_timeout = Clock::duration::zero()};
}

Rig::Rig(RuntimeOptions options) {
  options.backends.push_back(mock);
  runtime = IRuntime::Create(options);
}

NetworkId Rig::Load(const Model& model, const BackendId& backend) const {
  return runtime->LoadNetwork(model, {.backends = {backend}});
}

std::unique_ptr<IWorkingMemHandle> Rig::HandleOf(const Model& model, const BackendId& backend) const {
  return runtime->CreateWorkingMemHandle(Load(model, backend));
}

AllocationId Rig::Filled(size_t bytes, float value, const BackendId& backend,
                         const RunOptions& options) const {
  return runtime->CreateAllocation(FilledVector(bytes, value).View(), backend, options);
}

AllocationId Rig::Allocate(const Floats& values, const BackendId& backend) const {
  return runtime->CreateAllocation(TensorView::Of("", {std::ssize(values)}, values), backend);
}

bool Rig::IsLive(AllocationId id) const {
  return CodeOf([&] { runtime->GetAllocationInfo(id); }) == ErrorCode::kOk;
}

Tensor FilledVector(size_t bytes, float value) {
  const Floats values(bytes / sizeof(float), value);
  return FloatTensor({std::ssize(values)}, values);
}

Model Doubling() {
  GraphBuilder b("doubling");
  const Value x = b.Input("x", kF32, {kAny});
  b.Output("y", b.Op("Add", {x, x}));
  return b.Build();
}

Model Quadratic() {
  GraphBuilder b("quadratic");
  const Value x = b.Input("x", kF32, {kAny});
  b.Output("y", b.Op("Add", {b.Op("Neg", {x}), b.Op("Mul", {x, x})}));
  return b.Build();
}

Model SumAndDifference() {
  GraphBuilder b("pair");
  const Value first = b.Input("a", kF32, {kAny});
  const Value second = b.Input("b", kF32, {kAny});
  b.Output("sum", b.Op("Add", {first, second}));
  b.Output("difference", b.Op("Sub", {first, second}));
  return b.Build();
}

Model Repeating() {
  GraphBuilder b("repeating");
  const Value negated = b.Op("Neg", {b.Input("x", kF32, {kAny})});
  const Value shape = b.Op("Concat", {b.Input("repeats", kI64, {1}), b.Ints({1})});
  const Value wide = b.Op("Neg", {b.Op("Expand", {negated, shape})});
  b.Output("y", b.Op("ReduceSum", {wide}));
  return b.Build();
}

Model GrowingLoop() {
  return Iterating("growing", [](GraphBuilder& b, Value list, Value x) { return b.Op("Concat", {list, x}); });
}

Model Spinning() {
  return Iterating("spinning", [](GraphBuilder& b, Value same, Value /*x*/) {
    return b.Op("Max", {same, same});
  });
}

Model Picking() {
  GraphBuilder b("picking");
  b.Output("y", b.Op("Gather", {b.Input("x", kF32, {kAny}), b.Input("index", kI64, {1})}));
  return b.Build();
}

void Gate::Record(size_t /*workload*/, std::string_view /*kernel*/, Clock::time_point /*start*/,
                  Clock::time_point /*end*/) noexcept {
  ++arrivals_;
  std::shared_future(is_open_).wait();
}

void Gate::WaitForRuns(int count) const {
  WaitUntil([&] { return arrivals_ >= count; });
}

void WaitUntil(const std::function<bool()>& condition) {
  for (const Clock::time_point start = Clock::now(); !condition();) {
    PLAIT_ASSERT(Clock::now() - start < std::chrono::minutes(1));
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

ErrorCode CodeOf(const std::function<void()>& action) {
  try {
    action();
    return ErrorCode::kOk;
  } catch (const Error& error) {
    return error.Code();
  }
}

std::future<ErrorCode> InBackground(std::function<void()> action) {
  return std::async(std::launch::async, [action = std::move(action)] { return CodeOf(action); });
}

}  // namespace plait::test

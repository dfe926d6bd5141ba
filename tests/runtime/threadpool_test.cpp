/// Asynchronous runs, and the handles that the runtime lends.
#include <mutex>
#include <stdexcept>
#include <thread>

#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

using enum ErrorCode;
using std::chrono::milliseconds;

std::shared_ptr<IAsyncExecutionCallback> Calling(std::function<void(Answer&)> function) {
  struct Callback final : IAsyncExecutionCallback {
    void Notify(Answer answer) override { call(answer); }
    std::function<void(Answer&)> call;
  };
  auto callback = std::make_shared<Callback>();
  callback->call = std::move(function);
  return callback;
}

struct Scheduling : Rig {
  Request Simple() const { return {.network = id, .inputs = {x.View()}}; }
  Request Endless() const { return {.network = Load(Spinning(), "cpu"), .inputs = {x.View(), many.View()}}; }
  /// Keeps one thread busy until the gate opens.
  Token Occupy() {
    Request request = Simple();
    request.options.profiler = &gate;
    Token token = pool->Schedule(request).token;
    gate.WaitForRuns();
    return token;
  }

  Tensor x = FloatTensor({2}, {1, 2});
  Tensor many = IntTensor({1}, {INT64_MAX});
  NetworkId id = Load(Doubling(), "cpu");
  Gate gate;
  std::unique_ptr<Threadpool> pool = runtime->CreateThreadpool({.threads = 1, .queue_capacity = 200});
};

TEST_CASE_METHOD(Scheduling, "a request is answered with its outputs and its times, or with its error") {
  const Clock::time_point before = Clock::now();
  auto [token, future] = pool->Schedule(Simple());
  const Answer answer = future.get();
  CHECK(FloatsOf(answer.outputs.at(0)) == Floats{2, 4});
  CHECK((before <= answer.start && answer.start < answer.end && answer.end <= Clock::now()));
  CHECK(token.Wait() == kOk);
  CHECK(token.IsDone());

  Floats y(2);
  std::array outputs = {OutputBuffer::Of("y", y)};
  Request request = Simple();
  request.outputs = outputs;
  CHECK(pool->Schedule(request).token.Wait() == kOk);
  CHECK(y == Floats{2, 4});

  const Answer failed = pool->Schedule({.network = id}).answer.get();
  CHECK(failed.status == kInvalidArgument);
  CHECK(failed.message.find("missing") != std::string::npos);
}

TEST_CASE_METHOD(Scheduling, "a request that names what is not there is not accepted") {
  Scheduling other;
  CheckError(kInvalidArgument, {"never loaded"}, [&] { pool->Schedule(other.Simple()); });
  CheckError(kInvalidArgument, {"handle was not created"},
             [&] { pool->Schedule({.handle = other.HandleOf(Doubling()).get()}); });
  CheckError(kInvalidArgument, {"not one of its network"}, [&] {
    pool->Schedule({id, HandleOf(Doubling()).get()});
  });
  CheckError(kInvalidArgument, {"token 0"},
             [&] { pool->Schedule({.network = id, .after = {other.pool->Schedule(other.Simple()).token}}); });
  CheckError(kInvalidArgument, {"callback is null"}, [&] { pool->Schedule(Simple(), nullptr); });
  CheckError(kInvalidArgument, {"not created"}, [&] {
    pool->Schedule({.chain = Chain{{{id, {{"x", AllocationId{}}}}}}});
  });
}

TEST_CASE_METHOD(Scheduling, "higher priorities go first, and none starves") {
  Occupy();
  std::string order;
  for (const auto& [priority, count] :
       {std::pair(Priority::kLow, 3), {Priority::kMedium, 20}, {Priority::kHigh, 100}}) {
    for (int index = 0; index < count; ++index) {
      Request request = Simple();
      request.priority = priority;
      pool->Schedule(request, Calling([&order, letter = "HML"[static_cast<int>(priority)]](Answer&) {
                       order += letter;
                     }));
    }
  }
  gate.Open();
  pool->Drain();
  INFO(order);
  CHECK(order.starts_with("HHHMHHHM"));
  for (const auto& [letter, most] : {std::pair('M', 4U), {'L', 16U}}) {
    for (size_t from = 0, at = 0; (at = order.find(letter, from)) != std::string::npos; from = at + 1) {
      CHECK(at - from <= most);
    }
  }
}

TEST_CASE_METHOD(Scheduling, "the queue is bounded") {
  pool = runtime->CreateThreadpool({.threads = 1, .queue_capacity = 2});
  Occupy();
  pool->Schedule(Simple());
  pool->Schedule(Simple());
  bool was_called = false;
  CheckError(kQueueFull, {"capacity of 2"},
             [&] { pool->Schedule(Simple(), Calling([&](Answer&) { was_called = true; })); });
  gate.Open();
  pool->Drain();
  CHECK(!was_called);
  CHECK(pool->Schedule(Simple()).token.Wait() == kOk);
}

TEST_CASE_METHOD(Scheduling, "a request waits for its tokens without holding a thread") {
  pool = runtime->CreateThreadpool({.threads = 2});
  Floats middle(2);
  std::array outputs = {OutputBuffer::Of("", middle)};
  const Token first =
      pool->Schedule({.network = id, .inputs = {x.View()}, .outputs = outputs, .after = {Occupy()}}).token;
  Scheduled second = pool->Schedule({.network = id,
                                     .inputs = {TensorView::Of("", {2}, middle)},
                                     .priority = Priority::kHigh,
                                     .after = {first, first}});
  CHECK(pool->Schedule(Simple()).token.Wait() == kOk);
  CHECK(!first.IsDone());
  gate.Open();
  CHECK(FloatsOf(second.answer.get().outputs.at(0)) == Floats{4, 8});
}

TEST_CASE_METHOD(Scheduling, "a failure cancels all that waits for it, now or later") {
  const Token failing = pool->Schedule({.network = id, .after = {Occupy()}}).token;
  Request request = Simple();
  request.after = {failing};
  for (int link = 0; link < 100; ++link) {
    request.after = {pool->Schedule(request).token};
  }
  gate.Open();
  CHECK(request.after[0].Wait() == kCancelled);
  const Answer late = pool->Schedule(request).answer.get();
  CHECK((late.status == kCancelled && late.start == late.end));
}

TEST_CASE_METHOD(Scheduling,
                 "cancellations and deadlines are answered in the queue, while every thread is busy") {
  Occupy();
  const Token cancelled = pool->Schedule(Simple()).token;
  cancelled.Cancel();
  CHECK(cancelled.Wait() == kCancelled);

  std::stop_source stop;
  Request request = Simple();
  request.options.stop = stop.get_token();
  const Token stopped = pool->Schedule(request).token;
  stop.request_stop();
  CHECK(stopped.Wait() == kCancelled);
  CHECK(pool->Schedule(request).token.Wait() == kCancelled);

  request.options = {.deadline = Clock::now() + std::chrono::hours(1)};
  const Token patient = pool->Schedule(request).token;
  request.options.deadline = Clock::now() + milliseconds(5);
  CHECK(pool->Schedule(request).token.Wait() == kDeadline);
  CHECK(!patient.IsDone());
  gate.Open();
  CHECK(patient.Wait() == kOk);
}

TEST_CASE_METHOD(Scheduling, "cancellations and deadlines end a run inside a loop") {
  Request request = Endless();
  request.options.profiler = &gate;
  const Token token = pool->Schedule(request).token;
  gate.WaitForRuns();
  gate.Open();
  token.Cancel();
  CHECK(token.Wait() == kCancelled);
  request.options.deadline = Clock::now() + milliseconds(5);
  CHECK(pool->Schedule(request).token.Wait() == kDeadline);
}

TEST_CASE_METHOD(Scheduling, "every request has exactly one answer at shutdown") {
  std::atomic<int> cancelled = 0;
  const auto counting = Calling([&](Answer& answer) { cancelled += answer.status == kCancelled ? 1 : 100; });
  Request request = Endless();
  for (int index = 0; index < 50; ++index) {
    const Token token = pool->Schedule(request, counting);
    request.after.assign(index % 2, token);
  }
  pool->Shutdown();
  CHECK(cancelled == 50);
  CheckError(kCancelled, {"shut down"}, [&] { pool->Schedule(Simple(), counting); });
  pool.reset();
  CHECK(cancelled == 50);
  request.after.at(0).Cancel();
  CHECK(request.after[0].Wait() == kCancelled);
}

TEST_CASE_METHOD(Scheduling, "a callback may throw, schedule more, or destroy the pool") {
  pool = runtime->CreateThreadpool({.threads = 1, .queue_capacity = 0});
  CHECK(pool->Schedule(Simple(), Calling([](Answer&) { throw std::runtime_error("ignored"); })).Wait() ==
        kOk);
  int rounds = 0;
  ErrorCode draining = kOk;
  std::function<void(Answer&)> again = [&](Answer&) {
    draining = CodeOf([&] { pool->Drain(); });
    if (++rounds < 100) {
      pool->Schedule(Simple(), Calling(again));
    }
  };
  pool->Schedule(Simple(), Calling(again));
  pool->Drain();
  CHECK(rounds == 100);
  CHECK(draining == kInvalidArgument);

  pool = runtime->CreateThreadpool({.threads = 1});
  Occupy();
  pool->Schedule(Simple(), Calling([&](Answer&) { pool.reset(); }));
  const Token orphan = pool->Schedule(Simple()).token;
  gate.Open();
  CHECK(orphan.Wait() == kCancelled);
}

TEST_CASE_METHOD(Scheduling, "requests for one handle run in order, with its state") {
  pool = runtime->CreateThreadpool({.threads = 4});
  GraphBuilder b;
  const Value longer = b.Op("Concat", {b.Input("seen", kF32, {kAny}), b.Input("x", kF32, {1})});
  b.Output("next", longer);
  const auto handle = HandleOf(b.Build());
  handle->BindState({{"next", "seen", Shape{0}}});
  const Floats numbers = FloatsOf(CountingTensor({60}));
  const Token start = Occupy();
  Floats expected;
  for (size_t index = 0; index < numbers.size(); ++index) {
    const Token token = pool->Schedule({.handle = handle.get(),
                                        .inputs = {TensorView::Of("x", {1}, std::span(&numbers[index], 1))},
                                        .priority = static_cast<Priority>(index % 3),
                                        .after = std::vector(index == 0 ? 1 : 0, start)})
                            .token;
    index % 7 == 3 ? token.Cancel() : expected.push_back(numbers[index]);
  }
  gate.Open();
  pool->Drain();
  CHECK(FloatsOf(handle->ReadState("seen")) == expected);
}

TEST_CASE_METHOD(Scheduling, "a chain can be scheduled, and one that never runs consumes nothing") {
  const AllocationId input = Allocate({1, 2});
  const Request request{.chain = Chain{{{id, {{"x", input}}}, {id, {{"x", StepOutput{0}}}}}},
                        .release_inputs = true};
  Occupy();
  const Token cancelled = pool->Schedule(request).token;
  cancelled.Cancel();
  CHECK(cancelled.Wait() == kCancelled);
  gate.Open();
  CHECK(Read(pool->Schedule(request).answer.get().allocations.at(0)) == Floats{4, 8});
  CHECK(!IsLive(input));
}

TEST_CASE_METHOD(Scheduling, "accepted requests outlive their network and the runtime") {
  Occupy();
  Scheduled queued = pool->Schedule(Simple());
  runtime->UnloadNetwork(id);
  CheckError(kInvalidArgument, {"was unloaded"}, [&] { pool->Schedule(Simple()); });
  runtime.reset();
  gate.Open();
  CHECK(FloatsOf(queued.answer.get().outputs.at(0)) == Floats{2, 4});
}

TEST_CASE("handles are drawn as needed, and go with their network") {
  const Rig rig({.idle_handle_lifetime = Clock::duration::max()});
  const NetworkId id = rig.Load(Quadratic());
  const Tensors inputs = Inputs(FilledVector(kKiB, 3));
  Gate gate;
  const auto run = [&] { rig.runtime->Execute(id, ViewsOf(inputs), {.profiler = &gate}); };
  std::array runs = {InBackground(run), InBackground(run), InBackground(run)};
  gate.WaitForRuns(3);
  gate.Open();
  for (auto& each : runs) {
    CHECK(each.get() == kOk);
  }
  run();
  CHECK(rig.mock->Counters().contexts == 3);
  rig.runtime->UnloadNetwork(id);
  CHECK(rig.mock->Counters().contexts == 0);
  CHECK(rig.Host().used_bytes + rig.Device().used_bytes == 0);
}

TEST_CASE("idle handles go when their time is up, with no further call") {
  const Rig rig({.idle_handle_lifetime = GENERATE(milliseconds(0), milliseconds(2))});
  const NetworkId id = rig.Load(Quadratic());
  for (int round = 0; round < 3; ++round) {
    CHECK(FloatsOf(rig.runtime->Execute(id, ViewsOf(Inputs(FilledVector(4, 3))))[0]) == Floats{6});
    CHECK_NOTHROW(WaitUntil([&] { return rig.Host().used_bytes + rig.Device().used_bytes == 0; }));
  }
}

TEST_CASE_METHOD(Scheduling, "a direct call neither jumps a handle's queue nor makes its requests fail") {
  const auto handle = HandleOf(Doubling());
  const Request request{.handle = handle.get(), .inputs = {x.View()}};
  auto direct = InBackground([&] { runtime->Execute(*handle, request.inputs, {.profiler = &gate}); });
  gate.WaitForRuns();
  const Token token = pool->Schedule(request).token;
  CHECK(direct.wait_for(milliseconds(5)) == std::future_status::timeout);
  CheckError(kHandleInUse, {"has requests"}, [&] { handle->ResetState(); });
  gate.Open();
  CHECK(direct.get() == kOk);
  CHECK(token.Wait() == kOk);
  CHECK_NOTHROW(handle->ResetState());
}

}  // namespace
}  // namespace plait::test

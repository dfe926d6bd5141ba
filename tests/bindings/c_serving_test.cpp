/// Allocations, chains and asynchronous runs.
#include "bindings/c_rig.hpp"

namespace plait::test {
namespace {

using std::string;

TEST_CASE_METHOD(CRig, "an allocation is described, pinned and released") {
  AddBackend(std::make_shared<MockBackend>());
  const string backend = GENERATE("cpu", "mock");
  const plait_allocation x = Allocate({1, 2, 3}, backend.c_str());
  CHECK(Read(x) == Floats{1, 2, 3});
  Result<plait_allocation_info> info;
  plait_allocation_describe(runtime, x, info.Out(), Ok());
  CHECK(info->is_tuple == 0);
  CHECK(info->is_swapped == 0);
  CHECK(info->type == PLAIT_FLOAT32);
  CHECK(SizesOf(info->shape) == Ints{3});
  CHECK(info->backend == backend);

  Result<plait_tensor> pinned;
  plait_allocation_pin(runtime, x, nullptr, pinned.Out(), Ok());
  CHECK((pinned->device != nullptr ? pinned->device : "cpu") == backend);
  plait_allocation_release(runtime, x, Ok());
  plait_allocation_release(runtime, x, Invalid("was released"));
  plait_allocation_release(runtime, {}, Invalid("not created by this runtime"));

  const char* const name = backend.c_str();
  const CHandle handle = HandleOf(Doubling(), {.backends = &name, .backend_count = 1});
  runtime.Reset();
  Result<plait_tensors> outputs;
  plait_handle_execute(handle, pinned, 1, nullptr, outputs.Out(), Ok());
  CHECK(ValuesOf(outputs->items[0]) == Floats{2, 4, 6});
}

TEST_CASE_METHOD(CRig, "tuples share their tensors") {
  std::array ids = {Allocate({5}), Allocate({3})};
  const plait_allocation first = ids[0];
  plait_tuple_create(runtime, ids.data(), 2, ids.data(), Ok());
  const plait_allocation tuple = ids[0];
  plait_allocation_release(runtime, first, Ok());
  plait_allocation_release(runtime, ids[1], Ok());
  Result<plait_allocation_info> info;
  plait_allocation_describe(runtime, tuple, info.Out(), Ok());
  CHECK(info->is_tuple != 0);
  CHECK(info->element_count == 2);

  plait_allocation element;
  plait_tuple_get(runtime, tuple, 2, &element, Invalid("no element 2"));
  plait_tuple_get(runtime, tuple, 1, &element, Ok());
  CHECK(Read(element) == Floats{3});

  const plait_argument both = {.allocation = tuple};
  Result<plait_allocations> list;
  plait_handle_execute_allocations(HandleOf(SumAndDifference()), &both, 1, 0, nullptr, list.Out(), Ok());
  REQUIRE(list->count == 2);
  CHECK(Read(list->items[1]) == Floats{2});

  plait_tuple_destructure(runtime, tuple, list.Out(), Ok());
  REQUIRE(list->count == 2);
  CHECK(Read(list->items[0]) == Floats{5});
  plait_allocation_release(runtime, tuple, Invalid("was released"));
}

TEST_CASE_METHOD(CRig, "a run takes allocations, and may release them") {
  const CHandle handle = HandleOf(Doubling());
  const Floats values = {1};
  const plait_tensor tensor = VectorOf(values);
  const plait_allocation x = Allocate({4});
  Result<plait_allocations> outputs;
  for (const plait_argument& bad : {plait_argument{"x"}, {"x", x, &tensor}}) {
    plait_handle_execute_allocations(handle, &bad, 1, 1, nullptr, outputs.Out(), Invalid("exactly one of"));
  }
  const plait_argument input = {"x", x};
  plait_handle_execute_allocations(handle, &input, 1, 1, nullptr, outputs.Out(), Ok());
  CHECK(Read(outputs->items[0]) == Floats{8});
  plait_allocation_release(runtime, x, Invalid("given up"));
}

struct Pooled : CRig {
  explicit Pooled(size_t queue_capacity = 0) {
    const auto options = Sized(plait_pool_options{.threads = 1, .queue_capacity = queue_capacity});
    plait_pool_create(runtime, &options, pool.Out(), Ok());
  }

  CToken Schedule(const plait_request& request, const plait_error** error = Ok()) const {
    const plait_request sized = Sized(request);
    CToken token;
    plait_pool_schedule(pool, &sized, token.Out(), error);
    return token;
  }
  /// Keeps the pool's thread until it is cancelled.
  CToken Endless(const plait_run_options* options = nullptr) const {
    const size_t plans = Host().plan_bytes;
    CToken token = Schedule(
        {.network = Load(Spinning()), .inputs = endless.data(), .input_count = 2, .options = options});
    // A run is charged for its plan before its first workload.
    WaitUntil([&] { return Host().plan_bytes > plans; });
    return token;
  }
  plait_request Doubled() const { return {.network = doubling, .inputs = &input, .input_count = 1}; }

  const plait_network doubling = Load(Doubling());
  const Floats x = {1, 2};
  const Ints rounds = {INT64_MAX};
  const plait_tensor input = VectorOf(x);
  const std::array<plait_tensor, 2> endless = {input, VectorOf(rounds)};
  CPool pool;
};

TEST_CASE_METHOD(Pooled, "a chain passes outputs on, at once or in a pool") {
  const plait_step_output sum = {0, "sum"};
  const plait_argument first[] = {{.name = "b", .tensor = &input}, {"a", Allocate({10, 20})}};
  const plait_argument second = {.step_output = &sum};
  const plait_step steps[] = {{Load(SumAndDifference()), first, 2}, {doubling, &second, 1}};
  const plait_step_output wanted[] = {{1}, {0, "difference"}};
  Result<plait_allocations> results;
  const std::pair<plait_chain, const char*> cases[] = {
      {{.step_count = 1}, "steps is null"},
      {{.steps = steps, .step_count = 2, .result_count = 1}, "results is null"},
      {{.steps = steps + 1, .step_count = 1}, "step 0"},
      {{.steps = steps, .step_count = 2, .reserved = 1}, "reserved"},
  };
  for (const auto& [bad, part] : cases) {
    const plait_chain sized = Sized(bad);
    plait_chain_execute(runtime, &sized, nullptr, results.Out(), Invalid(part));
  }

  const plait_chain chain = {sizeof(plait_chain), steps, 2, wanted, 2, 1};
  std::vector<plait_allocation> ids;
  if (GENERATE(false, true)) {
    Result<plait_answer> answer;
    plait_token_wait(Schedule({.chain = &chain}), answer.Out(), Ok());
    ids.assign(answer->allocations, answer->allocations + answer->allocation_count);
  } else {
    plait_chain_execute(runtime, &chain, nullptr, results.Out(), Ok());
    ids.assign(results->items, results->items + results->count);
  }
  REQUIRE(ids.size() == 2);
  CHECK(Read(ids[0]) == Floats{22, 44});
  CHECK(Read(ids[1]) == Floats{9, 18});
  plait_allocation_release(runtime, first[1].allocation, Invalid("given up"));
}

TEST_CASE_METHOD(Pooled, "a callback and a token share an answer, which outlives them") {
  Result<plait_answer> called;
  plait_request request = Doubled();
  request.callback = [](void* kept, const plait_answer* answer) {
    *static_cast<const plait_answer**>(kept) = answer;
  };
  request.callback_context = called.Out();
  runtime.Reset();
  const int64_t before = plait_now_ns();
  CToken token = Schedule(request);
  plait_pool_drain(pool, Ok());
  pool.Reset();
  plait_bool is_done = 0;
  plait_token_is_done(token, &is_done, Ok());
  CHECK(is_done != 0);
  Result<plait_answer> waited;
  plait_token_wait(token, waited.Out(), Ok());
  token.Reset();
  CHECK(waited.Get() == called.Get());
  called.Reset();

  CHECK(waited->status == PLAIT_OK);
  CHECK(string(waited->message) == "ok");
  CHECK(std::ranges::is_sorted(std::array{before, waited->start_ns, waited->end_ns, plait_now_ns()}));
  REQUIRE(waited->output_count == 1);
  CHECK(string(waited->outputs[0].name) == "y");
  CHECK(ValuesOf(waited->outputs[0]) == Floats{2, 4});
}

TEST_CASE_METHOD(Pooled, "a request reads the buffer of one that it waits for") {
  const CToken blocker = Endless();
  Floats y(2);
  plait_buffer buffer = BufferOf(y);
  plait_request request = Doubled();
  request.outputs = &buffer;
  request.output_count = 1;
  request.priority = PLAIT_PRIORITY_LOW;
  const CToken first = Schedule(request);

  const plait_tensor passed = VectorOf(y);
  plait_token* token = first;
  request = Sized(plait_request{.network = doubling, .inputs = &passed, .input_count = 1});
  request.after = &token;
  request.after_count = 1;
  plait_pool_schedule(pool, &request, &token, Ok());
  plait_token_cancel(blocker, Ok());
  Result<plait_answer> answer;
  plait_token_wait(token, answer.Out(), Ok());
  plait_token_destroy(token);
  CHECK(SizesOf(buffer.shape) == Ints{2});
  CHECK(ValuesOf(answer->outputs[0]) == Floats{4, 8});

  token = blocker;
  plait_token_wait(Schedule(request), answer.Out(), Expect(PLAIT_CANCELLED));
  CHECK(answer.Get() == nullptr);
}

TEST_CASE_METHOD(Pooled, "higher priorities go first") {
  const CToken blocker = Endless();
  std::vector<CToken> tokens;
  for (const plait_priority priority : {PLAIT_PRIORITY_LOW, PLAIT_PRIORITY_MEDIUM, PLAIT_PRIORITY_HIGH}) {
    plait_request request = Doubled();
    request.priority = priority;
    tokens.push_back(Schedule(request));
  }
  plait_bool is_done = 1;
  plait_token_is_done(tokens[2], &is_done, Ok());
  CHECK(is_done == 0);
  plait_token_cancel(blocker, Ok());
  Ints starts;
  for (const CToken& token : tokens) {
    Result<plait_answer> answer;
    plait_token_wait(token, answer.Out(), Ok());
    starts.push_back(answer->start_ns);
  }
  CHECK(starts[2] < starts[1]);
  CHECK(starts[1] < starts[0]);
}

TEST_CASE_METHOD(Pooled, "a handle's requests keep its state, and keep others off it") {
  const CHandle handle = HandleOf(RunningTotal());
  const plait_state_binding binding = {"next", "total", &input.shape};
  plait_handle_bind_state(handle, &binding, 1, nullptr, Ok());
  CStop stop;
  plait_stop_create(stop.Out(), Ok());
  const auto options = Sized(plait_run_options{.stop = stop});
  const CToken blocker = Endless(&options);
  const plait_request request = {.handle = handle, .inputs = &input, .input_count = 1};
  Schedule(request);
  const CToken second = Schedule(request);
  plait_handle_execute(handle, &input, 1, nullptr, Result<plait_tensors>().Out(),
                       Expect(PLAIT_HANDLE_IN_USE));
  plait_stop_request(stop, Ok());
  stop.Reset();
  plait_token_wait(blocker, nullptr, Expect(PLAIT_CANCELLED));
  Result<plait_answer> answer;
  plait_token_wait(second, answer.Out(), Ok());
  REQUIRE(answer->output_count == 1);
  CHECK(ValuesOf(answer->outputs[0]) == Floats{-2, -4});
}

TEST_CASE("a pool refuses what it cannot answer") {
  const Pooled rig(1);
  plait_token* const none = nullptr;
  const std::pair<plait_request, const char*> cases[] = {
      {{}, "no network, handle or chain"},
      {{.network = {7}}, "runtime"},
      {{.network = rig.doubling, .input_count = 1}, "inputs is null"},
      {{.network = rig.doubling, .output_count = 1}, "outputs is null"},
      {{.network = rig.doubling, .after_count = 1}, "after is null"},
      {{.network = rig.doubling, .after = &none, .after_count = 1}, "one of after is null"},
      {{.network = rig.doubling, .priority = 2}, "priority is 2"},
      {{.network = rig.doubling, .reserved = 1}, "reserved"},
  };
  for (const auto& [request, part] : cases) {
    CHECK(rig.Schedule(request, Invalid(part)).Get() == nullptr);
  }
  plait_token_wait(rig.Schedule({.network = rig.doubling}), nullptr, Invalid("input \"x\""));

  const CToken blocker = rig.Endless();
  const CToken queued = rig.Schedule(rig.Doubled());
  rig.Schedule(rig.Doubled(), Expect(PLAIT_QUEUE_FULL));
  plait_pool_shutdown(rig.pool, Ok());
  plait_token_wait(queued, nullptr, Expect(PLAIT_CANCELLED, "shut down"));
  rig.Schedule(rig.Doubled(), Expect(PLAIT_CANCELLED, "shut down"));
}

TEST_CASE_METHOD(Pooled, "a callback may call a pool that is being destroyed") {
  struct Context {
    plait_pool* pool;
    plait_request request;
    plait_status status = PLAIT_OK;
  } context{pool,
            Sized(plait_request{.network = Load(Spinning()), .inputs = endless.data(), .input_count = 2})};
  context.request.callback_context = &context;
  context.request.callback = [](void* given, const plait_answer* answer) {
    plait_free(answer);
    auto* own = static_cast<Context*>(given);
    own->status = plait_pool_schedule(own->pool, &own->request, nullptr, nullptr);
  };
  plait_pool_schedule(pool, &context.request, nullptr, Ok());
  pool.Reset();
  CHECK(context.status == PLAIT_CANCELLED);
}

TEST_CASE_METHOD(Pooled, "a callback may destroy its pool") {
  const CToken blocker = Endless();
  plait_request request = Doubled();
  request.callback_context = &pool;
  request.callback = [](void* own, const plait_answer* answer) {
    plait_free(answer);
    static_cast<CPool*>(own)->Reset();
  };
  const CToken token = Schedule(request);
  plait_token_cancel(blocker, Ok());
  plait_token_wait(token, nullptr, Ok());
  CHECK(pool.Get() == nullptr);
}

}  // namespace
}  // namespace plait::test

/// Handles, their memory and state, and blocking runs.
#include <thread>

#include "bindings/c_rig.hpp"

namespace plait::test {
namespace {

using std::string;

plait_memory_usage UsageOf(const plait_handle* handle) {
  Result<plait_memory_usage> usage;
  REQUIRE(plait_handle_get_memory_usage(handle, usage.Out(), nullptr) == PLAIT_OK);
  return *usage;
}

struct Pair : CRig {
  plait_network network = Load(SumAndDifference());
  CHandle handle;
  const bool is_borrowed = GENERATE(false, true);
  const Floats a = {5, 7};
  const Floats b = {1, 2};
  Floats sum = Floats(3);
  Floats difference = Floats(2);
  std::array<plait_tensor, 3> inputs = {VectorOf(b, "b"), VectorOf(a, "a"), VectorOf(a)};
  std::array<plait_buffer, 3> buffers = {BufferOf(difference, "difference"), BufferOf(sum, "sum")};

  Pair() { plait_handle_create(runtime, network, handle.Out(), Ok()); }

  plait_status Into(const plait_error** error, size_t input_count = 2, size_t output_count = 2) {
    return is_borrowed ? plait_network_execute_into(runtime, network, inputs.data(), input_count,
                                                    buffers.data(), output_count, nullptr, error)
                       : plait_handle_execute_into(handle, inputs.data(), input_count, buffers.data(),
                                                   output_count, nullptr, error);
  }
};

TEST_CASE_METHOD(Pair, "a run fills the caller's buffers") {
  CHECK(Into(nullptr) == PLAIT_OK);
  CHECK(sum == Floats{6, 9, 0});
  CHECK(difference == Floats{4, 5});
  CHECK(SizesOf(buffers[1].shape) == Ints{2});
}

TEST_CASE_METHOD(Pair, "owned outputs outlive everything") {
  Result<plait_tensors> outputs;
  if (is_borrowed) {
    plait_network_execute(runtime, network, inputs.data(), 2, nullptr, outputs.Out(), Ok());
  } else {
    plait_handle_execute(handle, inputs.data(), 2, nullptr, outputs.Out(), Ok());
  }
  runtime.Reset();
  handle.Reset();
  REQUIRE(outputs->count == 2);
  CHECK(string(outputs->items[1].name) == "difference");
  CHECK(SizesOf(outputs->items[1].shape) == Ints{2});
  CHECK(ValuesOf(outputs->items[0]) == Floats{6, 9});
  CHECK(ValuesOf(outputs->items[1]) == Floats{4, 5});
}

TEST_CASE_METHOD(Pair, "a short buffer is refused, untouched, and told the shape") {
  buffers[0].byte_size = sizeof(float);
  CHECK(Into(Invalid("takes 8 bytes, but its buffer has 4")) == PLAIT_INVALID_ARGUMENT);
  CHECK(SizesOf(buffers[0].shape) == Ints{2});
  CHECK(difference == Floats{0, 0});

  inputs[0].byte_size = sizeof(float);
  Into(Invalid("takes 8 bytes, but it has 4"));
  CHECK(buffers[0].shape.rank == 0);
}

TEST_CASE_METHOD(Pair, "bad tensors are named, and the handle goes on") {
  const auto check = [&](auto& field, auto bad, const char* part) {
    const auto good = std::exchange(field, bad);
    Into(Invalid(part));
    field = good;
  };
  check(inputs[1].shape.rank, 9, "inputs[1]: the rank is 9");
  check(inputs[1].shape.rank, -1, "the rank is -1");
  check(inputs[1].shape.sizes[0], -2, "input \"a\"");
  check(inputs[0].type, 256, "inputs[0]: the element type is 256");
  check(inputs[0].type, PLAIT_INT32, "i32");
  check(inputs[0].reserved, 1, "reserved");
  check(inputs[0].data, nullptr, "null");
  check(inputs[0].name, "c", "no input named \"c\"");
  check(inputs[0].device, "cuda", "lies on \"cuda\"");
  check(buffers[1].type, -1, "outputs[1]: the element type is -1");
  check(buffers[1].reserved, 1, "reserved");
  check(buffers[1].data, nullptr, "null");
  check(buffers[1].device, "cuda", "lies on \"cuda\"");
  Into(Invalid("missing"), 1);
  Into(Invalid("input"), 3);
  Into(Invalid("input"), SIZE_MAX);
  Into(Invalid("output"), 2, 3);
  Into(Ok());
  CHECK(difference == Floats{4, 5});
}

TEST_CASE("a handle outlives its network and its runtime") {
  CRig rig;
  const plait_network network = rig.Load(Doubling());
  CHandle handle;
  plait_handle_create(rig.runtime, network, handle.Out(), Ok());
  plait_network_unload(rig.runtime, network, Ok());
  rig.runtime.Reset();
  CHECK(Execute(handle, {1, 2}) == Floats{2, 4});
}

TEST_CASE_METHOD(CRig, "a handle takes the memory that it told of, and gives it back") {
  const CHandle handle = HandleOf(Quadratic());
  const plait_input_shape shape = {"x", {1, {1024}}};
  Result<plait_memory_requirement> needed;
  plait_handle_get_required_memory(handle, &shape, 1, needed.Out(), Ok());
  CHECK(needed->total_bytes == 4 * kKiB);
  CHECK(needed->data_dependent_node == nullptr);
  REQUIRE(needed->arena_count == 1);
  CHECK(string(needed->arenas[0]->backend) == "cpu");
  CHECK(needed->arenas[0]->bytes == 4 * kKiB);
  CHECK(needed->arenas[0]->peak_live_bytes == 4 * kKiB);
  CHECK(UsageOf(handle).is_allocated == 0);

  plait_handle_allocate(handle, nullptr, 0, nullptr, Invalid("dimension 0 of input \"x\""));
  plait_handle_allocate(handle, &shape, 1, nullptr, Ok());
  CHECK(UsageOf(handle).is_allocated != 0);
  CHECK(UsageOf(handle).working_bytes == 4 * kKiB);
  CHECK(Host().working_bytes == 4 * kKiB);
  plait_handle_free_memory(handle, Ok());
  CHECK(UsageOf(handle).working_bytes == 0);
  CHECK(UsageOf(handle).plan_bytes == Host().plan_bytes);

  plait_handle_allocate(handle, &shape, 1, nullptr, Ok());
  const size_t held = Host().used_bytes;
  size_t freed = 0;
  plait_runtime_trim(runtime, &freed, Ok());
  CHECK(freed >= 4 * kKiB);
  CHECK(Host().used_bytes == held - freed);
  CHECK(Host().peak_bytes >= held);

  alignas(PLAIT_MEMORY_ALIGNMENT) std::array<std::byte, 256> own{};
  plait_handle_use_buffer(handle, own.data(), own.size(), Ok());
  CHECK(Execute(handle, {3, 4}) == Floats{6, 12});
  CHECK(Host().working_bytes == 0);
  const Floats large(1024);
  const plait_tensor input = VectorOf(large);
  plait_handle_execute(handle, &input, 1, nullptr, Result<plait_tensors>().Out(),
                       Expect(PLAIT_OUT_OF_MEMORY));
}

TEST_CASE_METHOD(CRig, "a size that depends on data is not exact, nor fit for real time") {
  const CHandle handle = HandleOf(Repeating());
  const plait_input_shape shape = {"x", {1, {4}}};
  Result<plait_memory_requirement> needed;
  plait_handle_get_required_memory(handle, &shape, 1, needed.Out(), Ok());
  REQUIRE(needed->data_dependent_node != nullptr);
  plait_handle_prepare_real_time(handle, &shape, 1, nullptr,
                                 Expect(PLAIT_UNSUPPORTED, needed->data_dependent_node));
}

TEST_CASE_METHOD(CRig, "state is bound, read, saved, restored and reset") {
  const CHandle handle = HandleOf(RunningTotal());
  const plait_shape two{1, {2}};
  plait_state_binding binding = {"next", "total", &two};
  plait_handle_bind_state(handle, &binding, 1, nullptr, Ok());
  CHECK(Execute(handle, {1, 2}) == Floats{-1, -2});
  CHECK(Execute(handle, {1, 2}) == Floats{-2, -4});
  CHECK(UsageOf(handle).state_bytes == Host().state_bytes);
  CHECK(Host().state_bytes > 0);
  Result<plait_tensor> total;
  plait_handle_read_state(handle, "total", total.Out(), Ok());
  CHECK(ValuesOf(*total) == Floats{2, 4});
  Result<plait_bytes> saved;
  plait_handle_save_state(handle, saved.Out(), Ok());

  const CHandle other = HandleOf(RunningTotal());
  const Floats first = {10, 20};
  const plait_tensor value = VectorOf(first);
  binding = {"next", "total", nullptr, &value};
  plait_handle_bind_state(other, &binding, 1, nullptr, Ok());
  CHECK(plait_handle_restore_state(other, saved->data, saved->byte_size - 1, nullptr, nullptr) != PLAIT_OK);
  plait_handle_restore_state(other, saved->data, saved->byte_size, nullptr, Ok());
  CHECK(Execute(other, {1, 1}) == Floats{-3, -5});
  plait_handle_reset_state(other, nullptr, Ok());
  CHECK(Execute(other, {1, 1}) == Floats{-11, -21});

  plait_handle_bind_state(other, nullptr, 0, nullptr, Ok());
  plait_handle_read_state(other, "total", total.Out(), Invalid("total"));
}

TEST_CASE_METHOD(CRig, "a deadline or a stop ends a run") {
  const CHandle handle = HandleOf(Spinning());
  const Floats x = {1};
  Ints rounds = {INT64_MAX};
  const std::array inputs = {VectorOf(x), VectorOf(rounds)};
  const auto run = [&](const plait_run_options& options) {
    const plait_run_options sized = Sized(options);
    return plait_handle_execute(handle, inputs.data(), 2, &sized, Result<plait_tensors>().Out(), nullptr);
  };
  const int64_t soon = plait_now_ns() + 2'000'000;
  CHECK(run({.deadline_ns = soon}) == PLAIT_DEADLINE);
  CHECK(plait_now_ns() >= soon);
  CHECK(run({.deadline_ns = INT64_MIN}) == PLAIT_DEADLINE);

  CStop stop;
  plait_stop_create(stop.Out(), Ok());
  auto endless = std::async(std::launch::async, run, plait_run_options{.stop = stop});
  plait_stop_request(stop, Ok());
  CHECK(endless.get() == PLAIT_CANCELLED);

  rounds[0] = 3;
  CHECK(run({.deadline_ns = INT64_MAX}) == PLAIT_OK);
  CHECK(run({}) == PLAIT_OK);
}

TEST_CASE("a budget makes a call wait or fail") {
  const plait_budget budget = {"cpu", 64 * kKiB};
  const CRig rig({.budgets = &budget, .budget_count = 1, .memory_timeout_ns = PLAIT_AT_ONCE});
  CHECK(rig.Host().budget == 64 * kKiB);
  CHECK(CRig().Host().budget == SIZE_MAX);
  const Floats most(10 * kKiB);
  const Floats too_much(20 * kKiB);
  const auto create = [&](const Floats& values, int64_t timeout_ns) {
    const plait_tensor tensor = VectorOf(values);
    const auto options = Sized(plait_run_options{.memory_timeout_ns = timeout_ns});
    plait_allocation allocation;
    return plait_allocation_create(rig.runtime, &tensor, "cpu", &options, &allocation, nullptr);
  };
  const plait_allocation first = rig.Allocate(most);
  CHECK(create(too_much, 0) == PLAIT_NEVER_FITS);
  CHECK(create(most, 0) == PLAIT_BUDGET_BUSY);
  CHECK(rig.Host().refusals == 2);
  CHECK(rig.Host().waits == 0);

  auto patient = std::async(std::launch::async, create, most, PLAIT_FOREVER);
  WaitUntil([&] { return rig.Host().waiting == 1; });
  plait_allocation_release(rig.runtime, first, Ok());
  CHECK(patient.get() == PLAIT_OK);
  CHECK(rig.Host().allocation_bytes == 40 * kKiB);
}

TEST_CASE("a load has a timeout of its own") {
  const plait_budget budget = {"cpu", 1024 * kKiB};
  const CRig rig({.budgets = &budget, .budget_count = 1, .memory_timeout_ns = PLAIT_FOREVER});
  rig.Allocate(Floats(budget.bytes / sizeof(float)));
  const string file = Serialize(SmallConvNet());
  const auto options = Sized(plait_load_options{.memory_timeout_ns = PLAIT_AT_ONCE});
  plait_network network;
  plait_network_load_bytes(rig.runtime, file.data(), file.size(), &options, &network,
                           Expect(PLAIT_BUDGET_BUSY));
}

TEST_CASE("a borrowed handle is kept as long as asked") {
  const int64_t lifetime = GENERATE(PLAIT_AT_ONCE, PLAIT_FOREVER);
  const CRig rig({.idle_handle_lifetime_ns = lifetime});
  const Floats x(1024);
  const plait_tensor input = VectorOf(x);
  plait_network_execute(rig.runtime, rig.Load(Quadratic()), &input, 1, nullptr, Result<plait_tensors>().Out(),
                        Ok());
  CHECK(rig.Host().working_bytes == (lifetime == PLAIT_FOREVER ? 4 * kKiB : 0));
}

TEST_CASE_METHOD(CRig, "callers get their own results, even when they share a handle by mistake") {
  const bool is_shared = GENERATE(false, true);
  const plait_network network = Load(Quadratic());
  std::array<CHandle, 4> handles;
  for (CHandle& handle : handles) {
    plait_handle_create(runtime, network, handle.Out(), Ok());
  }
  std::atomic<int> right = 0;
  std::atomic<int> wrong = 0;
  std::atomic<int> refused = 0;
  const auto call = [&](size_t caller) {
    const auto value = static_cast<float>(caller + 2);
    const Floats x(4096 + caller, value);
    const plait_tensor input = VectorOf(x);
    while (wrong == 0 && (right < 300 || (is_shared && refused < 300))) {
      Floats y(x.size());
      plait_buffer output = BufferOf(y);
      plait_handle* handle = handles[is_shared ? 0 : caller];
      const plait_status status = plait_handle_execute_into(handle, &input, 1, &output, 1, nullptr, nullptr);
      const bool is_right = status == PLAIT_OK && y == Floats(x.size(), value * value - value) &&
                            output.shape.sizes[0] == std::ssize(x);
      ++(is_right ? right : is_shared && status == PLAIT_HANDLE_IN_USE ? refused : wrong);
      plait_handle_free_memory(handle, nullptr);
    }
  };
  {
    const std::array threads = {std::jthread(call, 0), std::jthread(call, 1), std::jthread(call, 2),
                                std::jthread(call, 3)};
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace plait::test

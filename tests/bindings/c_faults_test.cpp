/// Every function with each pointer null and with each allocation refused, and runs that allocate nothing.
#include <cstring>
#include <set>

#include "bindings/c_rig.hpp"
#include "support/heap_counter.hpp"

namespace plait::test {
namespace {

template <class T>
constexpr bool kIsOut = std::is_pointer_v<T> && !std::is_const_v<std::remove_pointer_t<T>> &&
                        (std::is_scalar_v<std::remove_pointer_t<T>> || std::is_same_v<T, plait_network*> ||
                         std::is_same_v<T, plait_allocation*>);

template <class T>
std::span<unsigned char> OutBytes(T argument) {
  if constexpr (kIsOut<T>) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): what it points to is often a pointer
    return {reinterpret_cast<unsigned char*>(argument), argument != nullptr ? sizeof(*argument) : 0};
  }
  return {};
}

/// A function with arguments that suit it, its error aside.
struct Call {
  /// Makes the call with the argument at `null_at` null, and with the heap refusing after `allowed` blocks.
  std::function<plait_status(size_t null_at, size_t allowed, const plait_error** error)> make;
  std::vector<bool> is_required;                  ///< A pointer that was not null already.
  std::vector<std::span<unsigned char>> outputs;  ///< Empty for what is no out-parameter.
};

constexpr size_t kNever = SIZE_MAX / 2;

template <class... Parameters, class... Arguments>
Call CallOf(plait_status (*function)(Parameters...), const Arguments&... arguments) {
  return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
    using All = std::tuple<Parameters...>;
    const std::tuple<std::tuple_element_t<kAt, All>...> given(arguments...);
    const auto is_required = []<class T>(T argument) {
      if constexpr (std::is_pointer_v<T>) {
        return argument != nullptr;
      }
      return false;
    };
    const auto make = [=](size_t null_at, size_t allowed, const plait_error** error) {
      RefuseHeapFrom(HeapAllocations() + allowed);
      const plait_status status =
          function((kAt == null_at ? std::tuple_element_t<kAt, All>() : std::get<kAt>(given))..., error);
      RefuseHeapFrom(SIZE_MAX);
      return status;
    };
    return Call{make, {is_required(std::get<kAt>(given))...}, {OutBytes(std::get<kAt>(given))...}};
  }
  (std::index_sequence_for<Arguments...>());
}

/// Makes the call. If it fails, checks that it did so in the expected way.
bool Succeeds(const Call& call, size_t null_at, size_t allowed, plait_status expected) {
  for (const std::span<unsigned char> output : call.outputs) {
    std::ranges::fill(output, 0xa5);
  }
  const plait_error stale{};
  const plait_error* error = &stale;
  const plait_status status = call.make(null_at, allowed, &error);
  if (status == PLAIT_OK) {
    REQUIRE(error == nullptr);
    return true;
  }
  REQUIRE(error != nullptr);
  INFO("argument " << null_at << ", allocation " << allowed << ": " << error->message);
  REQUIRE(status == expected);
  REQUIRE(error->status == status);
  REQUIRE(std::strstr(error->message, allowed == kNever ? "is null" : plait_status_name(status)) != nullptr);
  plait_free(error);
  for (size_t at = 0; at < call.outputs.size(); ++at) {
    REQUIRE((at == null_at || std::ranges::count(call.outputs[at], 0) == std::ssize(call.outputs[at])));
  }
  return false;
}

/// Makes each call fail in every way, and then succeed once.
class Tour {
 public:
  void Try(const std::string& name, const Call& call) {
    INFO(name);
    tried_.insert(name);
    for (size_t at = 0; at < call.is_required.size(); ++at) {
      if (call.is_required[at]) {
        REQUIRE_FALSE(Succeeds(call, at, kNever, PLAIT_INVALID_ARGUMENT));
        REQUIRE(call.make(at, kNever, nullptr) == PLAIT_INVALID_ARGUMENT);
      }
    }
    for (size_t allowed = 0; !Succeeds(call, kNever, allowed, PLAIT_OUT_OF_MEMORY);) {
      ++allowed;
    }
  }

  void CheckWhole() const {
    const std::string header = ContentOf(PLAIT_SOURCE_ROOT "/include/plait/plait.h");
    std::set<std::string> declared;
    const std::string start = "\nplait_status ";
    for (size_t at = header.find(start); at != std::string::npos; at = header.find(start, at)) {
      at += start.size();
      declared.insert(header.substr(at, header.find('(', at) - at));
    }
    CHECK(tried_ == declared);
  }

 private:
  std::set<std::string> tried_;
};

#define TRY(function, ...) Try(#function, CallOf(function, __VA_ARGS__))

struct Everything : Tour {
  void Load() {
    TRY(plait_runtime_create, nullptr, rig.runtime.Out());
    const TemporaryFolder folder;
    const std::string file = Serialize(RunningTotal());
    const auto source = folder.Put("source.plait", file);
    const auto converted = folder / "converted.plait";
    plait_network first;
    TRY(plait_convert, source.c_str(), converted.c_str(), nullptr);
    TRY(plait_network_load, rig.runtime, converted.c_str(), nullptr, &first);
    TRY(plait_network_unload, rig.runtime, first);
    TRY(plait_network_load_bytes, rig.runtime, file.data(), file.size(), nullptr, &network);
  }

  void Describe() {
    size_t bytes = 0;
    TRY(plait_byte_size, PLAIT_FLOAT32, &input.shape, &bytes);
    TRY(plait_runtime_list_devices, rig.runtime, Result<plait_devices>().Out());
    TRY(plait_runtime_get_statistics, rig.runtime, Result<plait_statistics>().Out());
    TRY(plait_network_describe, rig.runtime, network, Result<plait_network_info>().Out());
    TRY(plait_network_get_output_shapes, rig.runtime, network, shapes.data(), 2,
        Result<plait_shapes>().Out());
  }

  void Borrow() {
    const std::array inputs = {input, input};
    Floats next(2);
    std::array buffers = {BufferOf(y), BufferOf(next)};
    TRY(plait_network_execute, rig.runtime, network, inputs.data(), 2, nullptr, outputs.Out());
    CHECK(ValuesOf(outputs->items[1]) == Floats{2, 4});
    TRY(plait_runtime_trim, rig.runtime, nullptr);
    TRY(plait_network_execute_into, rig.runtime, network, inputs.data(), 2, buffers.data(), 2, nullptr);
    CHECK(y == Floats{-2, -4});
  }

  /// The total shows that no failed call has changed the state.
  void UseHandle() {
    TRY(plait_handle_create, rig.runtime, network, handle.Out());
    TRY(plait_handle_get_required_memory, handle, shapes.data(), 2, Result<plait_memory_requirement>().Out());
    TRY(plait_handle_allocate, handle, shapes.data(), 2, nullptr);
    TRY(plait_handle_get_memory_usage, handle, Result<plait_memory_usage>().Out());
    const plait_state_binding binding = {"next", "total", &input.shape};
    TRY(plait_handle_bind_state, handle, &binding, 1, nullptr);
    TRY(plait_handle_execute, handle, &input, 1, nullptr, outputs.Out());
    CHECK(ValuesOf(outputs->items[0]) == Floats{-1, -2});
    Result<plait_bytes> saved;
    TRY(plait_handle_save_state, handle, saved.Out());
    TRY(plait_handle_reset_state, handle, nullptr);
    TRY(plait_handle_restore_state, handle, saved->data, saved->byte_size, nullptr);
    TRY(plait_handle_free_memory, handle);
    plait_buffer buffer = BufferOf(y);
    TRY(plait_handle_execute_into, handle, &input, 1, &buffer, 1, nullptr);
    TRY(plait_handle_read_state, handle, "total", tensor.Out());
    CHECK(ValuesOf(*tensor) == Floats{2, 4});
    alignas(PLAIT_MEMORY_ALIGNMENT) std::array<std::byte, 1024> own{};
    TRY(plait_handle_use_buffer, handle, own.data(), own.size());
    TRY(plait_handle_prepare_real_time, handle, shapes.data(), 1, nullptr);
    plait_handle_free_memory(handle, Ok());
  }

  void UseStreams() {
    CRig device;
    device.AddBackend(std::make_shared<MockBackend>());
    const char* const mock = "mock";
    const CHandle on_device = device.HandleOf(Doubling(), {.backends = &mock, .backend_count = 1});
    TRY(plait_handle_use_stream, on_device, mock, nullptr);
    TRY(plait_handle_use_own_stream, on_device, mock);
    TRY(plait_handle_synchronize, on_device);
  }

  /// No failed call leaves an allocation behind.
  void UseAllocations() {
    std::array<plait_allocation, 2> ids{};
    plait_allocation tuple;
    TRY(plait_allocation_create, rig.runtime, &input, "cpu", nullptr, ids.data());
    TRY(plait_allocation_describe, rig.runtime, ids[0], Result<plait_allocation_info>().Out());
    TRY(plait_allocation_pin, rig.runtime, ids[0], nullptr, Result<plait_tensor>().Out());
    TRY(plait_tuple_create, rig.runtime, ids.data(), 1, &tuple);
    TRY(plait_tuple_get, rig.runtime, tuple, 0, &ids[1]);
    std::array<Result<plait_allocations>, 3> lists;
    TRY(plait_tuple_destructure, rig.runtime, tuple, lists[0].Out());
    const plait_argument arguments[] = {{"x", ids[0]}, {"total", ids[1]}};
    TRY(plait_handle_execute_allocations, handle, arguments, 1, 0, nullptr, lists[1].Out());
    TRY(plait_allocation_read, rig.runtime, lists[1]->items[0], tensor.Out());
    CHECK(ValuesOf(*tensor) == Floats{-3, -6});
    const plait_step step = {network, arguments, 2};
    const auto chain = Sized(plait_chain{.steps = &step, .step_count = 1});
    TRY(plait_chain_execute, rig.runtime, &chain, nullptr, lists[2].Out());
    CHECK(rig.Read(lists[2]->items[1]) == Floats{2, 4});
    for (const plait_allocation id :
         {ids[0], ids[1], lists[0]->items[0], lists[1]->items[0], lists[2]->items[0], lists[2]->items[1]}) {
      TRY(plait_allocation_release, rig.runtime, id);
    }
    CHECK(rig.Host().allocation_bytes == 0);
  }

  void UsePool() {
    CStop stop;
    TRY(plait_stop_create, stop.Out());
    TRY(plait_stop_request, stop);
    CPool pool;
    TRY(plait_pool_create, rig.runtime, nullptr, pool.Out());
    // It is stopped, so its status does not depend on when the heap comes back.
    const auto options = Sized(plait_run_options{.stop = stop});
    auto request =
        Sized(plait_request{.handle = handle, .inputs = &input, .input_count = 1, .options = &options});
    CToken token;
    TRY(plait_pool_schedule, pool, &request, token.Out());
    TRY(plait_token_cancel, token);
    TRY(plait_pool_drain, pool);
    plait_token_wait(token, nullptr, Expect(PLAIT_CANCELLED));
    request.options = nullptr;
    plait_pool_schedule(pool, &request, token.Out(), Ok());
    plait_pool_drain(pool, Ok());
    plait_bool is_done = 0;
    TRY(plait_token_is_done, token, &is_done);
    TRY(plait_token_wait, token, nullptr);
    TRY(plait_pool_shutdown, pool);
  }

  CRig rig;
  plait_network network{};
  CHandle handle;
  const Floats x = {1, 2};
  Floats y = Floats(2);
  const plait_tensor input = VectorOf(x);
  const std::array<plait_input_shape, 2> shapes = {{{"x", input.shape}, {"total", input.shape}}};
  Result<plait_tensors> outputs;
  Result<plait_tensor> tensor;
};

TEST_CASE_METHOD(Everything, "each function refuses each null, and survives each refused allocation") {
  Load();
  Describe();
  Borrow();
  UseHandle();
  UseStreams();
  UseAllocations();
  UsePool();
  CheckWhole();

  plait_free(nullptr);
  plait_runtime_destroy(nullptr);
  plait_handle_destroy(nullptr);
  plait_stop_destroy(nullptr);
  plait_pool_destroy(nullptr);
  plait_token_destroy(nullptr);
}

TEST_CASE_METHOD(Tour, "an ONNX file's load survives each refused allocation") {
  const CRig rig;
  plait_network network;
  const char* const path = PLAIT_SOURCE_ROOT "/samples/digits/digits.onnx";
  TRY(plait_network_load, rig.runtime, path, nullptr, &network);
  plait_network_unload(rig.runtime, network, Ok());
  CHECK(rig.Host().used_bytes == 0);
}

TEST_CASE_METHOD(CRig, "an accepted request is answered once, wherever the heap ends") {
  const bool is_borrowed = GENERATE(false, true);
  const plait_network network = Load(Doubling());
  const Floats x = {1, 2};
  const plait_tensor input = VectorOf(x);
  int failed_answers = 0;
  for (size_t allowed = 0;; ++allowed) {
    CHandle handle;
    plait_handle_create(runtime, network, handle.Out(), Ok());
    plait_runtime_trim(runtime, nullptr, Ok());
    CPool pool;
    plait_pool_create(runtime, nullptr, pool.Out(), Ok());
    std::vector<const plait_answer*> answers;
    answers.reserve(2);
    const auto request = Sized(plait_request{.network = is_borrowed ? network : plait_network{},
                                             .handle = is_borrowed ? nullptr : handle.Get(),
                                             .inputs = &input,
                                             .input_count = 1,
                                             .callback =
                                                 [](void* all, const plait_answer* answer) {
                                                   static_cast<decltype(answers)*>(all)->push_back(answer);
                                                 },
                                             .callback_context = &answers});
    RefuseHeapFrom(HeapAllocations() + allowed);
    const plait_status status = plait_pool_schedule(pool, &request, nullptr, nullptr);
    plait_pool_drain(pool, nullptr);
    pool.Reset();
    RefuseHeapFrom(SIZE_MAX);
    REQUIRE(answers.size() == (status == PLAIT_OK ? 1 : 0));
    if (status != PLAIT_OK) {
      REQUIRE(status == PLAIT_OUT_OF_MEMORY);
      continue;
    }
    Result<plait_answer> answer;
    *answer.Out() = answers[0];
    if (answer->status == PLAIT_OK) {
      CHECK(ValuesOf(answer->outputs[0]) == Floats{2, 4});
      break;
    }
    REQUIRE(answer->status == PLAIT_OUT_OF_MEMORY);
    CHECK(answer->output_count == 0);
    CHECK(std::strstr(answer->message, "out of memory") != nullptr);
    ++failed_answers;
  }
  CHECK(failed_answers > 0);
}

TEST_CASE_METHOD(CRig, "an error keeps its status when there is no room for its message") {
  const plait_shape shape{9};
  size_t bytes = 0;
  const Call call = CallOf(plait_byte_size, PLAIT_FLOAT32, &shape, &bytes);
  std::set<std::string> messages;
  for (size_t allowed = 0; allowed < 16; ++allowed) {
    Result<plait_error> error;
    const plait_status status = call.make(kNever, allowed, error.Out());
    CHECK(error->status == status);
    messages.insert(error->message);
  }
  CHECK(messages ==
        std::set<std::string>{"out of memory", "invalid argument", "the rank is 9, but must be from 0 to 8"});
}

TEST_CASE_METHOD(CRig, "a prepared run allocates nothing, however many tensors it has") {
  const size_t count = GENERATE(1, 200);
  GraphBuilder b;
  std::vector<std::string> names;
  for (size_t port = 0; port < count; ++port) {
    names.push_back("a name that is too long for a string to hold within itself " + std::to_string(port));
    b.Output("negated " + names.back(), b.Op("Neg", {b.Input(names.back(), kF32, {1})}));
  }
  const Value runs = b.Op("Add", {b.State("runs", b.Scalar(0)), b.Scalar(1)});
  b.UpdateState("runs", runs);
  const CHandle handle = HandleOf(b.Build());
  std::vector<Floats> x(count);
  std::vector<Floats> y(count, Floats(1));
  std::vector<plait_tensor> inputs;
  std::vector<plait_buffer> outputs;
  for (size_t port = 0; port < count; ++port) {
    x[port] = {static_cast<float>(port + 1)};
    inputs.push_back(VectorOf(x[port], names[port].c_str()));
    outputs.push_back(BufferOf(y[port]));
  }
  CStop stop;
  plait_stop_create(stop.Out(), Ok());
  const auto options = Sized(plait_run_options{.deadline_ns = INT64_MAX - 1, .stop = stop});
  plait_handle_prepare_real_time(handle, nullptr, 0, nullptr, Ok());

  const plait_error* error = nullptr;
  const size_t before = HeapAllocations();
  const std::array statuses = {
      plait_handle_execute_into(handle, inputs.data(), count, outputs.data(), count, &options, &error),
      plait_handle_reset_state(handle, &options, &error),
      plait_handle_execute_into(handle, inputs.data(), count, outputs.data(), count, nullptr, &error)};
  const size_t after = HeapAllocations();
  CHECK(after == before);
  CHECK(statuses == std::array<plait_status, 3>{});
  CHECK(y.back() == Floats{-static_cast<float>(count)});
}

}  // namespace
}  // namespace plait::test

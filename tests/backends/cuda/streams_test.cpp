/// What a handle holds on the device, what it copies and when the host waits, on the stand-in.
#include <cmath>

#include "backends/cuda/fixture.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

using Settings = stand_in::Settings;

TEST_CASE_METHOD(OnStandIn,
                 "a handle takes what it said, when it is first needed, and Free() returns all of it") {
  const Network network = OnCuda(SmallResNet());
  const Tensors image = Inputs(RandomTensor({1, 3, 32, 32}));
  const Counters loaded = ReadCounters();
  const auto other = network.runtime->CreateWorkingMemHandle(network.id);
  const MemoryRequirement required = other->GetRequiredMemory({{"image", {1, 3, 32, 32}}});
  CHECK(ReadCounters().allocations + ReadCounters().pinned_allocations ==
        loaded.allocations + loaded.pinned_allocations);
  CHECK(ReadCounters().streams == loaded.streams);

  for (int run = 0; run < 3; ++run) {
    network.Run(image);
    network.runtime->Execute(*other, ViewsOf(image));
  }
  const Counters running = ReadCounters();
  CHECK(running.allocations == loaded.allocations + 2);
  CHECK(running.device_bytes == loaded.device_bytes + 2 * required.backends.at(1).bytes);
  CHECK(running.streams == loaded.streams + 2);
  CHECK(running.uploaded_bytes == loaded.uploaded_bytes + 6 * image[0].Bytes());
  CHECK(running.module_loads == loaded.module_loads);
  CHECK(network.runtime->GetMemoryStatistics().at(1).staging_bytes == running.pinned_bytes);
  CHECK(required.backends.at(0).bytes == 0);

  network.handle->Free();
  other->Free();
  const Counters freed = ReadCounters();
  CHECK(freed.device_bytes == loaded.device_bytes);
  CHECK(freed.pinned_bytes + freed.graph_executables == 0);
  CHECK(freed.streams + freed.events == loaded.streams + loaded.events);
}

TEST_CASE_METHOD(OnStandIn, "the driver's memory is told apart") {
  Application application;
  const Network network = OnCuda(SmallLayer());
  const size_t before = network.runtime->GetMemoryStatistics().at(1).driver_bytes;
  application.Buffer(CountingTensor({1024}));
  network.Run(rows);
  CHECK(network.runtime->GetMemoryStatistics().at(1).driver_bytes == before + 4096);
}

TEST_CASE_METHOD(OnStandIn, "a run uploads its inputs alone, and the host waits once") {
  const Network network = OnCuda(SmallBert());
  const Tensors inputs = BertInputs(2, 9);
  network.Run(inputs);
  CHECK(Rise(&Counters::uploaded_bytes, [&] { network.Run(inputs); }) == 2 * inputs[0].Bytes());
  CHECK(Rise(&Counters::host_waits, [&] { network.Run(inputs); }) == 1);

  const Network two_outputs = OnCuda(SumAndDifference());
  const Tensors pair = Inputs(CountingTensor({4}), CountingTensor({4}));
  CHECK(Rise(&Counters::host_waits, [&] { two_outputs.Run(pair); }) == 1);
}

TEST_CASE_METHOD(OnStandIn, "a repeated plan replays as a graph") {
  const Network network = OnCuda(SmallLayer());
  const auto launches = [&](const Tensors& inputs, const RunOptions& options = {}) {
    return Rise(&Counters::kernel_launches, [&] { network.Run(inputs, options); });
  };
  CHECK(Rise(&Counters::graph_instantiations, [&] { launches(rows); }) == 0);
  CHECK(Rise(&Counters::graph_instantiations, [&] { launches(rows); }) == 1);
  CHECK(Rise(&Counters::graph_launches, [&] { CHECK(launches(rows) == 0); }) == 1);

  const Tensors others = Inputs(RandomTensor({5, 16}, 9));
  CHECK(Distance(network.Run(others), Network(SmallLayer()).Run(others)) < 1e-5);
  CHECK(launches(Inputs(RandomTensor({2, 16}))) > 0);
  CHECK(launches(rows) == 0);

  SECTION("but not once its addresses have gone") {
    network.handle->Free();
    CHECK(launches(rows) > 0);
  }
  SECTION("or the arena has grown") {
    network.Run(Inputs(RandomTensor({500, 16})));
    CHECK(launches(rows) > 0);
  }
  SECTION("nor for a profiler") {
    Gate profiler;
    profiler.Open();
    CHECK(launches(rows, {.profiler = &profiler}) > 0);
    CHECK(profiler.Arrivals() > 0);
  }
  SECTION("and a run that was cancelled is not replayed") {
    const std::stop_source stop;
    stop.request_stop();
    CheckError(ErrorCode::kCancelled, {}, [&] { network.Run(rows, {.stop = stop.get_token()}); });
  }
  CHECK(Distance(network.Run(rows), expected) < 1e-5);
}

TEST_CASE_METHOD(OnStandIn, "graphs can be turned off, and their number is bounded") {
  RuntimeOptions options = CudaOptions();
  const bool is_on = GENERATE(false, true);
  options.plugin_options = {{"cuda.graphs", is_on ? "on" : "off"}};
  const Network network = OnCuda(Doubling(), options);
  for (int64_t size = 300; size > 0; --size) {
    network.Run(Inputs(CountingTensor({size})));
    network.Run(Inputs(CountingTensor({size})));
  }
  CHECK(ReadCounters().graph_executables == (is_on ? 256 : 0));
}

TEST_CASE_METHOD(OnStandIn, "the epilogue is fused where cuBLASLt can do it, and done apart where not") {
  size_t kernels = 2;
  SECTION("fused") {
    kernels = 1;
  }
  SECTION("its ReLU loses NaN") {
    Set(&Settings::lt_relu_drops_nan, true);
  }
  SECTION("it has no algorithm") {
    Set(&Settings::lt_has_algorithm, false);
  }
  const Network network = OnCuda(SmallLayer());
  CHECK(Rise(&Counters::kernel_launches, [&] { network.Run(rows); }) == kernels);
  Tensors inputs = Inputs(RandomTensor({5, 16}));
  inputs[0].As<float>()[0] = NAN;
  for (int run = 0; run < 2; ++run) {
    CHECK(Distance(network.Run(inputs), Network(SmallLayer(), Plainly()).Run(inputs)) < 1e-5);
  }
}

TEST_CASE_METHOD(OnStandIn, "cuBLAS does every product that cuBLASLt cannot") {
  Set(&Settings::lt_has_algorithm, false);
  const Tensors image = Inputs(RandomTensor({2, 3, 20, 20}));
  const Network network = OnCuda(SmallResNet());
  const size_t handles = ReadCounters().blas_handles;
  for (int run = 0; run < 3; ++run) {
    CHECK(Distance(network.Run(image), Network(SmallResNet()).Run(image)) < 1e-5);
  }
  CHECK(ReadCounters().blas_handles == handles + 1);
  network.handle->Free();
  CHECK(ReadCounters().blas_handles == handles);
}

TEST_CASE_METHOD(OnStandIn,
                 "the caller's device memory is used where it lies, after the default stream's work") {
  Application application;
  const Network network = OnCuda(SmallLayer());
  // Aligned to an element and no more.
  const size_t offset = GENERATE(0, 4);
  std::vector<TensorView> inputs;
  std::vector<OutputBuffer> outputs;
  for (int place = 0; place < 3; ++place) {
    inputs.push_back(application.Upload(RandomTensor({5, 16}, place), nullptr, offset));
    outputs.push_back(application.Buffer(rows[0], offset));
  }
  const Counters before = ReadCounters();
  for (int run = 0; run < 9; ++run) {
    network.runtime->Execute(*network.handle, {&inputs[run % 3], 1}, {&outputs[run % 3], 1});
  }
  CHECK(ReadCounters().uploads + ReadCounters().downloads == before.uploads + before.downloads);
  CHECK(ReadCounters().graph_instantiations == before.graph_instantiations + 3);
  for (int place = 0; place < 3; ++place) {
    const Tensors wanted = Network(SmallLayer()).Run(Inputs(RandomTensor({5, 16}, place)));
    CHECK(Distance(application.Download(outputs[place]), wanted) < 1e-5);
    CHECK(Distance(network.runtime->Execute(*network.handle, {&inputs[place], 1}), wanted) < 1e-5);
    const AllocationId result = network.runtime->Execute(network.id, {{"x", inputs[place]}}).at(0);
    CHECK(Distance(Inputs(network.runtime->ReadAllocation(result)), wanted) < 1e-5);
  }
}

TEST_CASE_METHOD(OnStandIn, "a tensor that is not where it says is refused") {
  Application application;
  const Network network = OnCuda(SmallLayer());
  const auto check = [&](const TensorView& input, std::string_view part) {
    CheckError(ErrorCode::kInvalidArgument, {"input \"x\"", part}, [&] {
      network.runtime->Execute(*network.handle, {&input, 1});
    });
  };
  TensorView view = rows[0].View();
  view.device = "cuda";
  check(view, "not in that device's memory");
  view.data = application.Buffer(CountingTensor({16})).data;
  check(view, "not in that device's memory");
  view = application.Upload(rows[0], nullptr);
  CheckError(ErrorCode::kInvalidArgument, {"must be on the host"},
             [&] { network.runtime->CreateAllocation(view, "cuda"); });
  CheckError(ErrorCode::kInvalidArgument, {"must be on the host"}, [&] { GraphBuilder().Constant(view); });
  CheckError(ErrorCode::kInvalidArgument, {"must be on the host"}, [&] {
    network.handle->BindState({{"y", "x", {}, view}});
  });
  view.device = "cuda:1";
  check(view, "where the network does not work");
  const NetworkId elsewhere = network.runtime->LoadNetwork(SmallLayer(), {.backends = {"cuda:1"}});
  CheckError(ErrorCode::kInvalidArgument, {"not in that device's memory"}, [&] {
    network.runtime->Execute(elsewhere, {&view, 1});
  });
}

TEST_CASE_METHOD(OnStandIn, "on the caller's stream the host does not wait") {
  Application application;
  const Network network = OnCuda(SmallLayer());
  network.handle->UseStream("cuda", application.Stream());
  TensorView input = application.Upload(rows[0], application.Stream());
  std::vector<OutputBuffer> outputs = {application.Buffer(rows[0]), application.Buffer(rows[0])};
  const Tensors wanted = Repeat(Network(SmallLayer()), rows, 8);
  CHECK(Rise(&Counters::host_waits, [&] {
          for (size_t run = 0; run < 8; ++run) {
            network.runtime->Execute(*network.handle, {&input, 1}, {&outputs[run % 2], 1});
            input.data = outputs[run % 2].data;
          }
        }) == 0);
  SECTION("Free() waits") {
    network.handle->Free();
  }
  SECTION("the runtime waits before it reclaims") {
    CHECK(network.runtime->Trim() > 0);
  }
  SECTION("the arena waits before it grows") {
    network.Run(Inputs(RandomTensor({5000, 16})));
  }
  SECTION("another stream waits") {
    network.handle->UseStream("cuda", nullptr);
    CHECK(Distance(network.Run(rows), expected) < 1e-5);
  }
  CHECK(Distance(application.Download(outputs[1]), wanted) < 1e-4);
  CheckError(ErrorCode::kInvalidArgument, {"\"cpu\" is not a device"},
             [&] { network.handle->UseStream("cpu", nullptr); });
}

TEST_CASE_METHOD(OnStandIn, "an error in a run that was not waited for is never lost") {
  Application application;
  const Network network = OnCuda(SmallBert());
  network.handle->UseStream("cuda", application.Stream());
  Tensors bad = BertInputs(1, 4);
  bad[0].As<int64_t>()[0] = -1000;
  OutputBuffer output = application.Buffer(CountingTensor({4, 32}));
  network.runtime->Execute(*network.handle, ViewsOf(bad), {&output, 1});
  if (GENERATE(false, true)) {
    network.runtime->Trim();
  }
  const int call = GENERATE(0, 1, 2);
  CheckError(ErrorCode::kInvalidArgument, {"\"embedding\"", "index -1000"}, [&] {
    call == 0   ? network.handle->Synchronize()
    : call == 1 ? network.handle->Free()
                : void(network.Run(BertInputs(1, 4)));
  });
  CHECK_NOTHROW(network.Run(BertInputs(1, 4)));
}

TEST_CASE_METHOD(OnStandIn,
                 "a chain's steps are ordered on the device, and nothing between them comes to the host") {
  Set(&Settings::pools, GENERATE(true, false));
  const Network network = OnCuda(SmallLayer());
  const Chain chain{{{network.id, {{"", rows[0].View()}}},
                     {network.id, {{"", StepOutput{0}}}},
                     {network.id, {{"", StepOutput{1}}}}}};
  AllocationId result;
  CHECK(Rise(&Counters::downloads, [&] { result = network.runtime->ExecuteChain(chain).at(0); }) == 0);
  CHECK(SameBits(Inputs(network.runtime->ReadAllocation(result)), Repeat(network, rows, 3)));

  network.runtime->ReleaseAllocation(result);
  network.runtime->UnloadNetwork(network.id);
  network.runtime->Trim();
  CHECK(network.runtime->GetMemoryStatistics().at(1).driver_bytes < 4096);
}

TEST_CASE_METHOD(OnStandIn, "a pinned allocation stays where it is") {
  const Application application;
  RuntimeOptions options = CudaOptions();
  options.budgets = {{"cuda", 2 * rows[0].Bytes()}};
  auto runtime = IRuntime::Create(options);
  const AllocationId id = runtime->CreateAllocation(rows[0].View(), "cuda");
  const auto crowd = [&] {
    for (int other = 0; other < 3; ++other) {
      runtime->CreateAllocation(expected[0].View(), "cuda");
    }
  };
  crowd();
  CHECK(runtime->GetAllocationInfo(id).is_swapped);
  const std::shared_ptr<const TensorView> pinned = runtime->PinAllocation(id);
  crowd();
  CHECK(!runtime->GetAllocationInfo(id).is_swapped);
  runtime.reset();
  CHECK(pinned->device == "cuda");
  CHECK(SameBits(
      application.Download({"", kF32, const_cast<void*>(pinned->data), pinned->byte_size, pinned->shape}),
      rows));
}

}  // namespace
}  // namespace plait::test

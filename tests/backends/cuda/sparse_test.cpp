/// What the sparse operators hold, wait for and do without their libraries, on the stand-in.
#include <filesystem>

#include "backends/cuda/fixture.hpp"
#include "backends/cuda/sparse_models.hpp"
#include "os/host.hpp"
#include "os/process.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

using Settings = stand_in::Settings;

bool IsRight(const Tensors& outputs, const Model& model, const Tensors& inputs) {
  return Distance(outputs, Network(model, Plainly()).Run(inputs)) < 1e-5;
}

WorkloadInfo Find(const Network& network, std::string_view op) {
  const std::vector<WorkloadInfo> workloads = network.Info().workloads;
  const auto found = std::ranges::find(workloads, op, &WorkloadInfo::op);
  REQUIRE(found != workloads.end());
  return *found;
}

bool HasCusparseLt() {
  return !os::EnvironmentVariable("PLAIT_TEST_CUSPARSELT").empty();
}

/// Options for a Toolkit in `folder` that has these of the stand-in's libraries, and precompiled kernels.
RuntimeOptions WithOnly(std::initializer_list<const char*> libraries, const Model& model,
                        const std::filesystem::path& folder) {
  RuntimeOptions options = CudaOptions();
  options.cache_folder = folder;
  options.plugin_options = {{"cuda.precompile_for", "90"}};
  IRuntime::Create(options)->LoadNetwork(model, {.backends = {"cuda"}});
  std::filesystem::create_directory(folder / "lib");
  for (const char* library : libraries) {
    std::filesystem::create_symlink(
        std::filesystem::path(os::EnvironmentVariable("PLAIT_TEST_STAND_IN")) / library,
        folder / "lib" / library);
  }
  options.plugin_options = {{"cuda.toolkit", folder}};
  return options;
}

TEST_CASE_METHOD(OnStandIn, "sparse operands on the device are neither copied nor waited for") {
  const bool is_structured = GENERATE(false, true);
  const Model model = is_structured ? TwoOfFourLayer(DataType::kFloat16) : GraphLayer();
  const Tensors inputs = is_structured ? TwoOfFourInputs(16, 32, 8) : GraphInputs(20, 90, 6);
  const Tensors wanted = Network(model, Plainly()).Run(inputs);
  Application application;
  const Network network = OnCuda(model);
  network.handle->UseStream("cuda", application.Stream());
  std::vector<TensorView> views;
  for (const Tensor& input : inputs) {
    // Off the alignment that the libraries need.
    views.push_back(input.Bytes() > 0 ? application.Upload(input, application.Stream(), 4) : input.View());
  }
  std::vector<OutputBuffer> outputs;
  for (const Tensor& output : wanted) {
    outputs.push_back(application.Buffer(output, 4));
  }
  const Counters before = ReadCounters();
  for (int run = 0; run < 4; ++run) {
    network.runtime->Execute(*network.handle, views, outputs);
  }
  const Counters after = ReadCounters();
  CHECK(after.host_waits == before.host_waits);
  CHECK(after.uploads + after.downloads == before.uploads + before.downloads);
  CHECK(after.graph_launches == before.graph_launches + 3);
  // Each is queued once and captured once.
  CHECK(after.structured_products - before.structured_products == (is_structured && HasCusparseLt() ? 2 : 0));
  CHECK(after.sparse_products - before.sparse_products == (!is_structured ? 6 : HasCusparseLt() ? 0 : 2));
  Tensors results;
  for (const OutputBuffer& output : outputs) {
    results.push_back(std::move(application.Download(output)[0]));
  }
  CHECK(Distance(results, wanted) < 1e-5);
}

TEST_CASE_METHOD(OnStandIn, "SpGEMM waits for its size alone, and stays out of the graphs around it") {
  RuntimeOptions options = CudaOptions();
  options.plugin_options = {{"cuda.graphs", "required"}};
  const Network network = OnCuda(NegatedSquare(), options);
  const Tensors inputs = RandomCsr(30, 100);
  network.Run(inputs);
  network.Run(inputs);
  const Counters before = ReadCounters();
  const Tensors outputs = network.Run(inputs);
  const Counters after = ReadCounters();
  CHECK(IsRight(outputs, NegatedSquare(), inputs));
  CHECK(after.sparse_products == before.sparse_products + 1);
  CHECK(after.graph_launches >= before.graph_launches + 2);
  // Our count, the two that cuSPARSE makes, and the results.
  CHECK(after.host_waits == before.host_waits + 4);
  CHECK(after.downloaded_bytes - before.downloaded_bytes ==
        2 * sizeof(int64_t) + outputs[0].Bytes() + outputs[1].Bytes() + outputs[2].Bytes());
}

TEST_CASE_METHOD(OnStandIn,
                 "sparse workspaces are counted, and Free() returns them with the libraries' state") {
  const bool is_structured = GENERATE(false, true);
  const Network network = OnCuda(is_structured ? TwoOfFourLayer(DataType::kFloat16) : GraphLayer());
  const Tensors inputs = is_structured ? TwoOfFourInputs(16, 32, 8) : GraphInputs(20, 90, 6);
  InputShapes shapes;
  for (const TensorInfo& port : network.Info().inputs) {
    shapes.push_back({port.name, inputs[shapes.size()].GetShape()});
  }
  const size_t required = network.handle->GetRequiredMemory(shapes).backends.at(1).bytes;
  const Counters planned = ReadCounters();
  for (int run = 0; run < 3; ++run) {
    network.Run(inputs);
  }
  CHECK(ReadCounters().allocations == planned.allocations + 1);
  CHECK(ReadCounters().device_bytes == planned.device_bytes + required);
  CHECK(ReadCounters().sparse_objects > planned.sparse_objects + 1);
  network.handle->Free();
  CHECK(ReadCounters().device_bytes == planned.device_bytes);
  CHECK(ReadCounters().sparse_objects == planned.sparse_objects);
}

TEST_CASE_METHOD(OnStandIn, "a handle keeps the descriptors of each product until its sizes change") {
  const bool is_structured = GENERATE(false, true);
  const Model model = is_structured ? TwoOfFourLayer(DataType::kFloat16) : GraphLayer();
  RuntimeOptions options = CudaOptions();
  options.plugin_options["cuda.graphs"] = "off";
  const Network network = OnCuda(model, options);
  std::vector<size_t> alive;
  for (const int64_t width : {16, 8, 16}) {
    const Tensors inputs = is_structured ? TwoOfFourInputs(16, 32, width) : GraphInputs(20, 90, width);
    const auto run = [&] {
      CHECK(Distance(network.Run(inputs), Network(model, Plainly()).Run(inputs)) < 1e-5);
    };
    CHECK(Rise(&Counters::sparse_creations, run) > 0);
    CHECK(Rise(&Counters::sparse_creations, run) == 0);
    alive.push_back(ReadCounters().sparse_objects);
  }
  CHECK(alive.back() == alive.front());
}

TEST_CASE_METHOD(OnStandIn, "a library that wants more than was planned overruns nothing") {
  SECTION("SpGEMM is then our own") {
    // Too much for the second buffer, and then for the first too.
    Set(&Settings::sparse_workspace_rate, GENERATE(4'000, 100'000));
    const Tensors inputs = RandomCsr(30, 150);
    const Network network = OnCuda(NegatedSquare());
    CHECK(Rise(&Counters::sparse_products,
               [&] { CHECK(IsRight(network.Run(inputs), NegatedSquare(), inputs)); }) == 0);
  }
  SECTION("the others are an error") {
    const Tensors inputs = GraphInputs(20, 90, 6);
    const Network network = OnCuda(GraphLayer());
    network.Run(inputs);
    network.handle->Free();
    Set(&Settings::sparse_workspace_rate, 1000);
    CheckError(ErrorCode::kInternal, {"\"scores\"", "wants a workspace of 90000 bytes"},
               [&] { network.Run(inputs); });
    stand_in::ResetSettings();
    CHECK(IsRight(network.Run(inputs), GraphLayer(), inputs));
  }
}

TEST_CASE_METHOD(OnStandIn, "whichever call of a sparse run fails, the run says so or is right") {
  const int which = GENERATE(0, 1, 2);
  const Model model = which == 0   ? GraphLayer()
                      : which == 1 ? NegatedSquare()
                                   : TwoOfFourLayer(DataType::kFloat16);
  const Tensors inputs = which == 0   ? GraphInputs(3, 4, 2)
                         : which == 1 ? RandomCsr(3, 4)
                                      : TwoOfFourInputs(16, 16, 8);
  const Tensors wanted = Network(model, Plainly()).Run(inputs);
  const Network network = OnCuda(model);
  int errors = 0;
  for (size_t nth = 1; !stand_in::FailureIsPending(); ++nth) {
    INFO("call " << nth);
    const auto handle = network.runtime->CreateWorkingMemHandle(network.id);
    const auto run = [&] {
      const Tensors outputs = network.runtime->Execute(*handle, ViewsOf(inputs));
      CHECK(Distance(outputs, wanted) < 1e-5);
    };
    stand_in::FailCall("", nth, CUDA_ERROR_INVALID_VALUE);
    errors += CodeOf(run) == ErrorCode::kInternal ? 1 : 0;
    if (!stand_in::FailureIsPending()) {
      run();
    }
  }
  stand_in::ResetSettings();
  CHECK(errors > 30);
}

TEST_CASE_METHOD(OnStandIn, "cuSPARSE is not started for a network that does not need it") {
  const Network network = OnCuda(SmallLayer());
  network.Run(rows);
  CHECK(ReadCounters().sparse_objects == 0);
  network.runtime->LoadNetwork(GraphLayer(), {.backends = {"cuda"}});
  CHECK(ReadCounters().sparse_objects == 1);
}

TEST_CASE_METHOD(OnStandIn, "without cuSPARSE its nodes go to the next backend") {
  const os::PrivateFolder folder;
  const RuntimeOptions options =
      WithOnly({"libcublas.so.13", "libcublasLt.so.13"}, GraphLayer(), folder.Path());
  const Network network = OnCuda(GraphLayer(), options);
  CHECK(Find(network, "Tanh").backend == "cuda");
  for (const char* op : {"SDDMM", "SpMM", "SpMV"}) {
    CHECK(Find(network, op).backend != "cuda");
  }
  const Tensors inputs = GraphInputs(20, 90, 6);
  CHECK(IsRight(network.Run(inputs), GraphLayer(), inputs));
  CheckError(ErrorCode::kUnsupported, {"\"scores\""}, [&] {
    network.runtime->LoadNetwork(GraphLayer(), {.backends = {"cuda"}, .allow_fallback = false});
  });
}

TEST_CASE_METHOD(OnStandIn, "without a cuSPARSELt that fits, 2:4 goes through cuSPARSE") {
  const Model model = TwoOfFourLayer(DataType::kFloat16);
  const os::PrivateFolder folder;
  RuntimeOptions options = CudaOptions();
  SECTION("it is missing") {
    options = WithOnly({"libcublas.so.13", "libcublasLt.so.13", "libcusparse.so.12"}, model, folder.Path());
  }
  SECTION("it is of another version") {
    Set(&Settings::structured_is_newer, true);
  }
  SECTION("it does not take the device") {
    Set(&Settings::structured_takes_device, false);
  }
  const Network network = OnCuda(model, options);
  CHECK(Find(network, "SpMM24").kernel == "sparse.cusparse");
  const Tensors inputs = TwoOfFourInputs(16, 32, 8);
  CHECK(Rise(&Counters::sparse_products, [&] { CHECK(IsRight(network.Run(inputs), model, inputs)); }) == 1);
}

}  // namespace
}  // namespace plait::test

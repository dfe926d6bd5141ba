/// Each request for the host's memory is refused in turn.
#include "compatibility/fixture.hpp"
#include "faults/model_files.hpp"
#include "faults/scenarios.hpp"
#include "os/folder.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

struct OnHost : StarvedRuntime {
  using StarvedRuntime::StarvedRuntime;

  void SweepBoth(const Scenario& scenario, size_t heap_step = 1) const {
    CHECK(Sweep(Heap(), *runtime, scenario, heap_step) > 0);
    CHECK(Sweep(allocator, *runtime, scenario) > 0);
  }
};

Subject SubjectOf(const std::string& name) {
  Fixture fixture("v1/" + name);
  // Its pruned layer is too small to be worth it.
  const SparseWeights sparse_weights = name == "float" ? SparseWeights::kAlways : SparseWeights::kAuto;
  return {fixture.model, std::move(fixture.inputs), {.sparse_weights = sparse_weights}};
}

TEST_CASE_METHOD(OnHost, "a load of each format survives each refusal") {
  const std::string name = GENERATE("model.onnx", "external.onnx", "model.tflite");
  INFO(name);
  const TemporaryFolder folder;
  Subject subject{WriteModel(folder, name), ModelInputs()};
  // The passes do the same for each.
  if (name != "model.onnx") {
    subject.options.disabled_passes = {"all"};
  }
  SweepBoth(Loading(*runtime, subject));
}

TEST_CASE_METHOD(OnHost, "a load of each kind of model survives each refusal") {
  const std::string name = GENERATE("float", "quantized", "sparse", "control_flow", "state");
  INFO(name);
  Subject subject = SubjectOf(name);
  SweepBoth(Loading(*runtime, subject), Every(23));
  subject.options.disabled_passes = {"all"};
  SweepBoth(Loading(*runtime, subject));
}

TEST_CASE("a load that writes or maps cached weights survives each refusal") {
  const TemporaryFolder folder;
  // libstdc++ 12 can crash when it appends to a path that ends in a slash.
  const std::filesystem::path cache = folder / "cache/";
  const OnHost host({.cache_folder = cache});
  const Subject subject{
      WriteModel(folder, "model.plait"), ModelInputs(), {.cache_weights = true, .disabled_passes = {"all"}}};
  const Scenario load = Loading(*host.runtime, subject);
  const os::FileStatus file = os::ListFiles(cache).at(0);
  const std::string content = ContentOf(file.path);
  const bool is_warm = GENERATE(false, true);
  const Scenario scenario = [&](Trial& trial) {
    if (!is_warm) {
      os::RemoveFile(file.path);
    }
    load(trial);
    Trial::Expect(os::ListNames(cache).size() == 1 && ContentOf(file.path) == content, "the cache is whole");
  };
  CHECK(Sweep(Heap(), *host.runtime, scenario) > 0);
  // Mapped weights do not come from the allocator.
  CHECK((Sweep(host.allocator, *host.runtime, scenario) > 0 || is_warm));
}

TEST_CASE_METHOD(OnHost, "a conversion survives each refusal") {
  const TemporaryFolder folder;
  const std::string source = ContentOf(WriteModel(folder, "external.onnx"));
  const ReadOptions options{.data_folder = folder / ""};
  const std::span bytes = std::as_bytes(std::span(source));
  const std::string expected = Serialize(Model::Read(bytes, options).CompressWeights(WeightFormat::kInt8));
  const std::filesystem::path target = folder.Put("converted/model.plait", "older");
  const auto convert = [&](Trial& trial) {
    std::optional<Model> model;
    trial.Call([&] { model = Model::Read(bytes, options); });
    trial.Call([&] { model = model->CompressWeights(WeightFormat::kInt8); });
    // The last trials reach it, and a wait for the disk in each of the others would take long.
    if (!trial.HasRefused()) {
      trial.Call([&] { model->Write(target); });
      Trial::Expect(ContentOf(target) == expected, "the file is the same");
      Trial::Expect(os::ListNames(target.parent_path()).size() == 1, "nothing is left beside it");
    }
    const NetworkId id = runtime->LoadNetwork(model.value());
    Trial::Expect(Distance(runtime->Execute(*runtime->CreateWorkingMemHandle(id), ViewsOf(ModelInputs())),
                           ModelOutputs()) < 1e-2,
                  "the model is right");
    runtime->UnloadNetwork(id);
  };
  CHECK(Sweep(Heap(), *runtime, convert) > 0);
}

TEST_CASE_METHOD(OnHost, "the calls on a handle survive each refusal") {
  const std::string name = GENERATE("float", "quantized", "sparse", "control_flow", "state");
  INFO(name);
  const Subject subject = SubjectOf(name);
  SweepBoth(Running(*runtime, subject));
}

TEST_CASE_METHOD(OnHost, "scheduled requests survive each refusal") {
  const Subject stateful = SubjectOf("state");
  SweepBoth(Scheduling(*runtime, stateful));
  const Subject looping = SubjectOf("control_flow");
  SweepBoth(Scheduling(*runtime, looping), Every(7));
}

TEST_CASE("allocations and chains survive each refusal, with a budget and without") {
  RuntimeOptions options;
  if (GENERATE(false, true)) {
    options.budgets = {{"cpu", 1 << 20}};
  }
  const OnHost host(options);
  const TemporaryFolder folder;
  const Subject subject{WriteModel(folder, "model.plait"), ModelInputs()};
  host.SweepBoth(Chaining(*host.runtime, subject));
}

TEST_CASE_METHOD(OnHost, "the first calls on a runtime survive each refusal") {
  const TemporaryFolder folder;
  const RuntimeOptions options{.plugin_folders = {folder / ""}};
  const LoadOptions load{
      .backends = {"a_plug_in_that_is_absent", "cpu"}, .disabled_passes = {"all"}, .threads = 2};
  const Model model = Model::Read(WriteModel(folder, "model.plait"));
  const Tensors inputs = ModelInputs();
  const std::vector<TensorView> views = ViewsOf(inputs);
  const auto start = [&](Trial& trial) {
    std::unique_ptr<IRuntime> fresh;
    trial.Call([&] { fresh = IRuntime::Create(options); });
    NetworkId id{};
    trial.Call([&] { id = fresh->LoadNetwork(model, load); });
    trial.Call([&] { fresh->GetNetworkInfo(id); });
    Tensors outputs;
    trial.Call([&] { outputs = fresh->Execute(id, views); });
    Trial::Expect(SameBits(outputs, ModelOutputs()), "the run is right");
    trial.Call([&] { fresh->GetMemoryStatistics(); });
    trial.Call([&] { fresh->Trim(); });
    trial.Call([&] { fresh.reset(); });
  };
  CHECK(Sweep(Heap(), *runtime, start) > 0);
}

}  // namespace
}  // namespace plait::test

/// Each request for the heap, the allocator, and device or pinned memory is refused in turn, on the stand-in.
#include "backends/cuda/fixture.hpp"
#include "backends/cuda/sparse_models.hpp"
#include "faults/scenarios.hpp"
#include "formats/files.hpp"
#include "support/heap_counter.hpp"
#include "support/rig.hpp"

namespace plait::test {
namespace {

RuntimeOptions WithSlashes() {
  RuntimeOptions options = CudaOptions();
  options.cache_folder += "/";
  for (std::filesystem::path& folder : options.plugin_folders) {
    folder += "/";
  }
  return options;
}

Supply Device() {
  return {"the device", [] { return ReadCounters().memory_requests; }, stand_in::RefuseMemory};
}

struct OnDevice : OnStandIn, StarvedRuntime {
  OnDevice() : StarvedRuntime(WithSlashes()) { IgnoreHeapWhile(stand_in::IsInsideCall); }

  Subject SubjectOf(const Model& model, Tensors inputs) const {
    return {folder.Put("model.plait", Serialize(model)), std::move(inputs), {.backends = {"cuda", "cpu"}}};
  }
  Subject Layer() const { return SubjectOf(SmallLayer(), Inputs(RandomTensor({5, 16}))); }

  void SweepAll(const Scenario& scenario, size_t heap_step) const {
    CHECK(Sweep(Heap(), *runtime, scenario, heap_step) > 0);
    CHECK(Sweep(allocator, *runtime, scenario) > 0);
    CHECK(Sweep(Device(), *runtime, scenario) > 0);
  }

  TemporaryFolder folder;
};

/// The sum of the products so far.
Model Accumulating() {
  GraphBuilder b;
  const Value product = b.Op("MatMul", {b.Input("x", kF32, {5, 16}), RandomWeights(b, {16, 16})});
  const Value total = b.Op("Add", {b.State("total", RandomWeights(b, {5, 16})), product});
  b.UpdateState("total", total);
  b.Output("y", total);
  return b.Build();
}

TEST_CASE_METHOD(OnDevice, "a load on the stand-in survives each refusal") {
  Subject subject = Layer();
  CHECK(Sweep(Heap(), *runtime, Loading(*runtime, subject), Every(23)) > 0);
  subject.options.disabled_passes = {"all"};
  SweepAll(Loading(*runtime, subject), Every(3));
}

TEST_CASE_METHOD(OnDevice, "the calls on a handle on the stand-in survive each refusal") {
  const std::string kind = GENERATE("layer", "state", "loop", "sparse");
  INFO(kind);
  const Subject subject = kind == "layer"   ? Layer()
                          : kind == "state" ? SubjectOf(Accumulating(), Inputs(RandomTensor({5, 16})))
                          : kind == "loop"
                              ? SubjectOf(GrowingLoop(), Inputs(RandomTensor({3}), IntTensor({1}, {2})))
                              : SubjectOf(NegatedSquare(), RandomCsr(4, 6));
  SweepAll(Running(*runtime, subject), Every(kind == "layer" ? 3 : 13));
}

TEST_CASE_METHOD(OnDevice, "requests and chains on the stand-in survive each refusal") {
  const Subject subject = Layer();
  SweepAll(Scheduling(*runtime, subject), Every(7));
  SweepAll(Chaining(*runtime, subject), 1);
}

TEST_CASE_METHOD(OnDevice, "the opening of a device on the stand-in survives each refusal") {
  const RuntimeOptions options = WithSlashes();
  const LoadOptions load{.backends = {"cuda"}, .disabled_passes = {"all"}};
  const Model model = Doubling();
  const Tensors inputs = Inputs(FloatTensor({2}, {1, 2}));
  const auto open = [&](Trial& trial) {
    const auto fresh = IRuntime::Create(options);
    NetworkId id{};
    trial.Call([&] { id = fresh->LoadNetwork(model, load); });
    const Tensors outputs = fresh->Execute(*fresh->CreateWorkingMemHandle(id), ViewsOf(inputs));
    Trial::Expect(FloatsOf(outputs.at(0)) == Floats{2, 4}, "the run is right");
  };
  CHECK(Sweep(Heap(), *runtime, open, Every(3)) > 0);
}

}  // namespace
}  // namespace plait::test

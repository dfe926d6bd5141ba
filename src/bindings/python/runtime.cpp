/// Runtimes and networks. Every call that may take long lets go of the GIL.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include "bindings/python/objects.hpp"

namespace plait::python {
namespace {

using Names = std::vector<std::string>;

nb::tuple Info(const Network& network) {
  const NetworkInfo& info = *network.info;
  nb::dict metadata;
  for (const auto& [key, text] : info.metadata) {
    metadata[Text(key)] = Text(text);
  }
  nb::dict passed_over;
  for (const auto& [backend, reason] : info.passed_over) {
    passed_over[Text(backend)] = Text(reason);
  }
  return nb::make_tuple(ToPython(info.inputs), ToPython(info.outputs), metadata, info.weight_bytes,
                        info.threads, passed_over);
}

nb::list Workloads(const Network& network) {
  nb::list workloads;
  for (const WorkloadInfo& workload : network.info->workloads) {
    workloads.append(nb::make_tuple(Text(workload.name), workload.op, workload.backend, workload.kernel,
                                    workload.is_fallback, workload.density));
  }
  return workloads;
}

nb::list OutputShapes(const Network& network, const NamedSizes& inputs) {
  nb::list shapes;
  for (const std::optional<Shape>& shape :
       RunWithoutGil([&] { return network.runtime->GetOutputShapes(network.id, ShapesOf(inputs)); })) {
    shapes.append(shape ? nb::object(ToPython(*shape)) : nb::none());
  }
  return shapes;
}

/// The inputs and the results are in the network's order.
nb::list Run(const Network& network, const std::vector<RawTensor>& inputs, const CallOptions* options) {
  const std::vector<TensorView> views = ViewsOf(inputs);
  return ToPython(
      RunWithoutGil([&] { return network.runtime->Execute(network.id, views, RunOptionsOf(options)); }));
}

nb::list RunInto(const Network& network, const std::vector<RawTensor>& inputs,
                 const std::vector<RawTensor>& outputs, const CallOptions* options) {
  const std::vector<TensorView> views = ViewsOf(inputs);
  std::vector<OutputBuffer> buffers = BuffersOf(outputs);
  RunWithoutGil([&] { network.runtime->Execute(network.id, views, buffers, RunOptionsOf(options)); });
  return ToPython(buffers);
}

/// Messages come only while a network loads, on the thread that loads it, so `callback` need not outlive
/// that.
std::function<void(std::string_view)> ReportTo(nb::handle callback) {
  if (callback.is_none()) {
    return {};
  }
  return [callback](std::string_view message) {
    // The thread has no state once the interpreter is gone.
    if (PyThreadState* thread = PyGILState_GetThisThreadState()) {
      const GilAcquire acquire(thread);
      Call(callback, Text(message));
    }
  };
}

void MakeRuntime(Runtime* runtime, std::string isa, const nb::object& diagnostics,
                 std::map<BackendId, size_t> budgets, double memory_timeout, double idle_handle_lifetime,
                 const std::optional<std::filesystem::path>& cache_folder,
                 std::vector<std::filesystem::path> plugin_folders,
                 std::map<std::string, std::string> plugin_options) {
  new (runtime)
      Runtime{diagnostics, IRuntime::Create({.diagnostics = ReportTo(diagnostics),
                                             .cache_folder = cache_folder.value_or(std::filesystem::path()),
                                             .isa = std::move(isa),
                                             .plugin_folders = std::move(plugin_folders),
                                             .plugin_options = std::move(plugin_options),
                                             .budgets = std::move(budgets),
                                             .memory_timeout = DurationOf(memory_timeout),
                                             .idle_handle_lifetime = DurationOf(idle_handle_lifetime)})};
}

template <class Source>
std::unique_ptr<Network> Load(const Runtime& runtime, const Source& source, const LoadOptions& options) {
  const GilRelease release;
  return std::make_unique<Network>(runtime.shared, runtime.shared->LoadNetwork(source, options));
}

nb::list Devices(const Runtime& runtime) {
  nb::list devices;
  for (const DeviceInfo& device : RunWithoutGil([&] { return runtime.shared->ListDevices(); })) {
    devices.append(nb::make_tuple(Text(device.backend), Text(device.description), device.memory_bytes,
                                  device.trouble.empty() ? nb::none() : nb::object(Text(device.trouble))));
  }
  return devices;
}

nb::list Statistics(const Runtime& runtime) {
  nb::list all;
  for (const MemoryStatistics& of : RunWithoutGil([&] { return runtime.shared->GetMemoryStatistics(); })) {
    all.append(nb::make_tuple(of.backend, of.budget, of.used_bytes, of.weight_bytes, of.loading_bytes,
                              of.working_bytes, of.plan_bytes, of.state_bytes, of.allocation_bytes,
                              of.peak_bytes, of.pinned_bytes, of.waiting, of.waits, of.refusals, of.reclaims,
                              of.swaps_out, of.swaps_in, of.driver_bytes, of.staging_bytes));
  }
  return all;
}

void MakeOptions(LoadOptions* options, Names backends, bool allow_fallback, const NamedSizes& fixed_shapes,
                 const NamedSizes& max_shapes, Names disabled_passes, Names print_after, size_t threads,
                 std::optional<double> memory_timeout, int precision, int sparse_weights, bool cache_weights,
                 std::string signature, const RawLimits& limits) {
  new (options) LoadOptions{.backends = std::move(backends),
                            .allow_fallback = allow_fallback,
                            .precision = static_cast<Precision>(precision),
                            .sparse_weights = static_cast<SparseWeights>(sparse_weights),
                            .cache_weights = cache_weights,
                            .signature = std::move(signature),
                            .limits = LimitsOf(limits),
                            .fixed_shapes = ShapesOf(fixed_shapes),
                            .max_shapes = ShapesOf(max_shapes),
                            .disabled_passes = std::move(disabled_passes),
                            .print_after = std::move(print_after),
                            .threads = threads};
  if (memory_timeout) {
    options->memory_timeout = DurationOf(*memory_timeout);
  }
}

}  // namespace

Network::Network(std::shared_ptr<IRuntime> owner, NetworkId loaded)
    : runtime(std::move(owner)),
      id(loaded),
      info(std::make_shared<NetworkInfo>(runtime->GetNetworkInfo(id))) {}

Network::~Network() {
  const GilRelease release;
  IsRefused([this] { runtime->UnloadNetwork(id); });
  runtime.reset();
}

void BindRuntime(nb::module_& module) {
  nb::class_<Network>(module, "Network")
      .def("info", Info)
      .def("state", [](const Network& network) { return ToPython(network.info->state); })
      .def("workloads", Workloads)
      .def("output_shapes", OutputShapes)
      .def("run", Run, nb::arg(), nb::arg().none())
      .def("run_into", RunInto, nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "unload", [](const Network& network) { network.runtime->UnloadNetwork(network.id); }, WithoutGil());
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def("__init__", MakeOptions, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  nb::class_<Runtime>(module, "Runtime")
      .def("__init__", MakeRuntime, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg())
      .def("devices", Devices)
      .def("load", Load<Model>)
      .def("load_bytes",
           [](const Runtime& runtime, const RawBytes& bytes, const LoadOptions& options) {
             return Load(runtime, std::as_bytes(std::span(bytes.data(), bytes.size())), options);
           })
      .def("load_file", Load<std::filesystem::path>)
      .def("memory_statistics", Statistics)
      .def(
          "trim", [](const Runtime& runtime) { return runtime.shared->Trim(); }, WithoutGil());
  module.def("pass_names", PassNames);
  module.def("usable_cpus", UsableCpus);
}

}  // namespace plait::python

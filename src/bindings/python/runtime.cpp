/// Runtimes, networks and handles. Every call that may take long lets go of the GIL.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <plait/runtime.hpp>

#include "bindings/python/bindings.hpp"
#include "bindings/python/gil.hpp"

namespace plait::python {
namespace {

using NamedSizes = std::vector<std::pair<std::string, Sizes>>;
using Names = std::vector<std::string>;

InputShapes ShapesOf(const NamedSizes& named) {
  InputShapes shapes;
  for (const auto& [name, sizes] : named) {
    shapes.push_back({name, Shape(sizes)});
  }
  return shapes;
}

class Handle {
 public:
  Handle(std::shared_ptr<IRuntime> runtime, NetworkId id)
      : runtime_(std::move(runtime)), handle_(runtime_->CreateWorkingMemHandle(id)) {}

  IWorkingMemHandle* operator->() const { return handle_.get(); }

  /// The inputs and the results are in the network's order.
  nb::list Run(const std::vector<RawTensor>& inputs, std::optional<double> timeout) {
    std::vector<TensorView> views(inputs.size());
    std::ranges::transform(inputs, views.begin(), ViewOf);
    RunOptions options;
    // The clock's range ends within three centuries.
    constexpr double kLongestTimeout = 1e9;
    if (timeout && *timeout < kLongestTimeout) {
      const std::chrono::duration<double> seconds(std::max(*timeout, 0.0));
      options.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(seconds);
    }
    std::vector<Tensor> outputs;
    {
      const GilRelease release;
      outputs = runtime_->Execute(*handle_, views, options);
    }
    nb::list results;
    for (Tensor& output : outputs) {
      results.append(ToPython(std::move(output)));
    }
    return results;
  }

  /// Keeps the buffer alive for as long as the handle works in it.
  void UseBuffer(const nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>& buffer) {
    handle_->UseBuffer(std::as_writable_bytes(std::span(buffer.data(), buffer.size())));
    buffer_ = buffer;
  }

  // With the GIL held, so that no other thread hands over a buffer between the two steps.
  void Free() {
    handle_->Free();
    buffer_ = {};
  }

 private:
  std::shared_ptr<IRuntime> runtime_;
  nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu> buffer_;
  std::unique_ptr<IWorkingMemHandle> handle_;
};

class Network {
 public:
  Network(std::shared_ptr<IRuntime> runtime, NetworkId id) : runtime_(std::move(runtime)), id_(id) {}
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network() { runtime_->UnloadNetwork(id_); }

  std::unique_ptr<Handle> CreateHandle() const { return std::make_unique<Handle>(runtime_, id_); }

  nb::tuple Info() const {
    const NetworkInfo info = runtime_->GetNetworkInfo(id_);
    nb::dict metadata;
    for (const auto& [key, text] : info.metadata) {
      metadata[Text(key)] = Text(text);
    }
    return nb::make_tuple(ToPython(info.inputs), ToPython(info.outputs), metadata, info.weight_bytes);
  }

  nb::list Workloads() const {
    nb::list workloads;
    for (const WorkloadInfo& workload : runtime_->GetNetworkInfo(id_).workloads) {
      workloads.append(nb::make_tuple(Text(workload.name), workload.op, workload.backend, workload.kernel,
                                      workload.is_fallback));
    }
    return workloads;
  }

  nb::list OutputShapes(const NamedSizes& inputs) const {
    nb::list shapes;
    for (const std::optional<Shape>& shape : runtime_->GetOutputShapes(id_, ShapesOf(inputs))) {
      shapes.append(shape ? nb::object(ToPython(*shape)) : nb::none());
    }
    return shapes;
  }

 private:
  std::shared_ptr<IRuntime> runtime_;
  NetworkId id_;
};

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

class Runtime {
 public:
  Runtime(std::string isa, nb::object diagnostics)
      : diagnostics_(std::move(diagnostics)),
        runtime_(IRuntime::Create({.diagnostics = ReportTo(diagnostics_), .isa = std::move(isa)})) {}

  template <class Source>
  std::unique_ptr<Network> Load(const Source& source, const LoadOptions& options) const {
    const GilRelease release;
    return std::make_unique<Network>(runtime_, runtime_->LoadNetwork(source, options));
  }

 private:
  nb::object diagnostics_;
  std::shared_ptr<IRuntime> runtime_;
};

void MakeOptions(LoadOptions* options, Names backends, bool allow_fallback, const NamedSizes& fixed_shapes,
                 const NamedSizes& max_shapes, Names disabled_passes, Names print_after) {
  new (options) LoadOptions{.backends = std::move(backends),
                            .allow_fallback = allow_fallback,
                            .fixed_shapes = ShapesOf(fixed_shapes),
                            .max_shapes = ShapesOf(max_shapes),
                            .disabled_passes = std::move(disabled_passes),
                            .print_after = std::move(print_after)};
}

/// (bytes for each backend, the first node that depends on data or "").
nb::tuple RequiredMemory(const Handle& handle, const NamedSizes& shapes) {
  const MemoryRequirement required = handle->GetRequiredMemory(ShapesOf(shapes));
  nb::dict bytes;
  for (const BackendMemory& memory : required.backends) {
    bytes[Text(memory.backend)] = memory.bytes;
  }
  return nb::make_tuple(bytes, Text(required.data_dependent_node));
}

void BindHandle(nb::module_& module) {
  nb::class_<Handle>(module, "Handle")
      .def("run", &Handle::Run, nb::arg(), nb::arg().none())
      .def("required_memory", RequiredMemory)
      .def("working_bytes", [](const Handle& handle) { return handle->GetMemoryUsage().working_bytes; })
      .def("is_allocated", [](const Handle& handle) { return handle->IsAllocated(); })
      .def(
          "allocate",
          [](const Handle& handle, const NamedSizes& shapes) { handle->Allocate(ShapesOf(shapes)); },
          WithoutGil())
      .def("use_buffer", &Handle::UseBuffer, nb::arg().noconvert())
      .def("free", &Handle::Free);
}

}  // namespace

void BindRuntime(nb::module_& module) {
  BindHandle(module);
  nb::class_<Network>(module, "Network")
      .def("create_handle", &Network::CreateHandle)
      .def("info", &Network::Info)
      .def("workloads", &Network::Workloads)
      .def("output_shapes", &Network::OutputShapes);
  nb::class_<LoadOptions>(module, "LoadOptions").def("__init__", MakeOptions);
  nb::class_<Runtime>(module, "Runtime")
      .def(nb::init<std::string, nb::object>(), nb::arg(), nb::arg().none())
      .def("load", &Runtime::Load<Model>)
      .def("load_file", &Runtime::Load<std::filesystem::path>);
  module.def("pass_names", PassNames);
}

}  // namespace plait::python

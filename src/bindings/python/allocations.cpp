/// Allocations, and the runs and chains that take and give them.
#include "bindings/python/objects.hpp"

namespace plait::python {
namespace {

using Path = std::vector<size_t>;

AllocationRef RefOf(const RawElement& element) {
  return {element.first->id, element.second};
}

StepOutput OutputOf(const RawStepOutput& output, const RawSteps& steps) {
  return {output.first, steps.at(output.first).first->info->outputs.at(output.second).name};
}

std::vector<Argument> ArgumentsOf(const NetworkInfo& info, const std::vector<RawArgument>& inputs,
                                  const RawSteps& steps = {}) {
  std::vector<Argument> arguments;
  for (const auto& [position, source] : inputs) {
    std::string name = position ? info.inputs.at(*position).name : std::string();
    if (const auto* element = std::get_if<RawElement>(&source)) {
      arguments.push_back({std::move(name), RefOf(*element)});
    } else if (const auto* tensor = std::get_if<RawTensor>(&source)) {
      arguments.push_back({std::move(name), ViewOf(*tensor)});
    } else {
      arguments.push_back({std::move(name), OutputOf(std::get<RawStepOutput>(source), steps)});
    }
  }
  return arguments;
}

Allocation Allocate(const Runtime& runtime, const RawTensor& tensor, const std::string& backend,
                    const CallOptions* options) {
  const TensorView view = ViewOf(tensor);
  return {runtime.shared, RunWithoutGil([&] {
            return runtime.shared->CreateAllocation(view, backend, RunOptionsOf(options));
          })};
}

Allocation MakeTuple(const Runtime& runtime, const std::vector<RawElement>& elements) {
  std::vector<AllocationRef> refs;
  std::ranges::transform(elements, std::back_inserter(refs), RefOf);
  return {runtime.shared, runtime.shared->MakeTuple(refs)};
}

/// The count of a tuple's elements, or a tensor's (element type, shape, backend, whether it is swapped out).
nb::object Describe(const Allocation& whole, const Path& path) {
  const AllocationInfo info = RunWithoutGil([&] {
    return whole.runtime->GetAllocationInfo({whole.id, path});
  });
  if (info.is_tuple) {
    return nb::int_(info.elements);
  }
  return nb::make_tuple(static_cast<int>(info.type), ToPython(info.shape), info.backend, info.is_swapped);
}

nb::tuple Read(const Allocation& whole, const Path& path) {
  return ToPython(RunWithoutGil([&] { return whole.runtime->ReadAllocation({whole.id, path}); }));
}

Allocation Share(const Allocation& whole, const Path& path) {
  return {whole.runtime, whole.runtime->GetSubTuple({whole.id, path})};
}

nb::list Destructure(const Allocation& tuple) {
  return Adopt(tuple.runtime, tuple.runtime->DestructureTuple(tuple.id));
}

nb::list Execute(const Handle& handle, const std::vector<RawArgument>& inputs, bool release_inputs,
                 const CallOptions* options) {
  const std::vector<Argument> arguments = ArgumentsOf(handle.Info(), inputs);
  const ExecuteOptions settings{RunOptionsOf(options), release_inputs};
  return Adopt(handle.GetRuntime(),
               RunWithoutGil([&] { return handle.GetRuntime()->Execute(*handle, arguments, settings); }));
}

nb::list RunChain(const Runtime& runtime, const RawSteps& steps, const std::vector<RawStepOutput>& results,
                  bool release_inputs, const CallOptions* options) {
  const Chain chain = ChainOf(steps, results);
  const ExecuteOptions settings{RunOptionsOf(options), release_inputs};
  return Adopt(runtime.shared, RunWithoutGil([&] { return runtime.shared->ExecuteChain(chain, settings); }));
}

}  // namespace

Allocation::~Allocation() {
  if (runtime != nullptr) {
    const GilRelease release;
    IsRefused([this] { runtime->ReleaseAllocation(id); });
    runtime.reset();
  }
}

Chain ChainOf(const RawSteps& steps, const std::vector<RawStepOutput>& results) {
  Chain chain;
  for (const auto& [network, inputs] : steps) {
    chain.steps.push_back({network->id, ArgumentsOf(*network->info, inputs, steps)});
  }
  for (const RawStepOutput& result : results) {
    chain.results.push_back(OutputOf(result, steps));
  }
  return chain;
}

nb::list Adopt(const std::shared_ptr<IRuntime>& runtime, const std::vector<AllocationId>& ids) {
  nb::list adopted;
  for (const AllocationId id : ids) {
    adopted.append(Allocation(runtime, id));
  }
  return adopted;
}

void BindAllocations(nb::module_& module) {
  nb::class_<Allocation>(module, "Allocation")
      .def("number", [](const Allocation& allocation) { return allocation.id.number; })
      .def("describe", Describe)
      .def("read", Read)
      .def("share", Share)
      .def("destructure", Destructure)
      .def(
          "release",
          [](const Allocation& allocation) { allocation.runtime->ReleaseAllocation(allocation.id); },
          WithoutGil());
  module.def("allocate", Allocate, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("make_tuple", MakeTuple);
  module.def("execute", Execute, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("run_chain", RunChain, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace plait::python

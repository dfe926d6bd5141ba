/// Allocations, tuples, and runs on them.
#include "bindings/c/allocation.hpp"

#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "bindings/c/tensors.hpp"

using namespace plait;
using namespace plait::c;

namespace {

AllocationId ToId(plait_allocation allocation) {
  return {allocation.runtime, allocation.number};
}

plait_allocation FromId(AllocationId id) {
  return {id.runtime, id.number};
}

StepOutput ToStepOutput(const plait_step_output& output) {
  return {output.step, std::string(Text(output.name))};
}

decltype(Argument::source) SourceOf(const plait_argument& argument) {
  const bool has_allocation = ToId(argument.allocation) != AllocationId();
  if (int{has_allocation} + int{argument.tensor != nullptr} + int{argument.step_output != nullptr} != 1) {
    RefuseArgument("plait_argument", "must have exactly one of allocation, tensor and step_output");
  }
  if (has_allocation) {
    return AllocationRef(ToId(argument.allocation));
  }
  if (argument.tensor != nullptr) {
    return ToView(*argument.tensor);
  }
  return ToStepOutput(*argument.step_output);
}

std::vector<Argument> ToArguments(const plait_argument* inputs, size_t count) {
  std::vector<Argument> arguments;
  for (const plait_argument& input : Array(inputs, count, "inputs")) {
    arguments.push_back({std::string(Text(input.name)), SourceOf(input)});
  }
  return arguments;
}

/// Made before the call that returns the ids, since a failure after it would lose them.
class IdList {
 public:
  const plait_allocations* Give(std::vector<AllocationId> ids) noexcept {
    parcel_->allocations = std::move(ids);
    *list_ = {AllocationsOf(parcel_), parcel_->allocations.size()};
    return parcel_.Share(list_);
  }

 private:
  Parcel parcel_;
  plait_allocations* list_ = parcel_.New<plait_allocations>();
};

}  // namespace

ChainCall plait::c::ToChainCall(const plait_chain* chain) {
  const plait_chain given = Versioned(&Required(chain, "chain"), "plait_chain");
  CheckReserved(given.reserved, "plait_chain");
  ChainCall call{.release_inputs = given.release_inputs != 0};
  call.chain.steps = std::vector<ChainStep>(Array(given.steps, given.step_count, "steps").size());
  for (size_t index = 0; index < given.step_count; ++index) {
    const plait_step& step = given.steps[index];
    call.chain.steps[index] = {NetworkId{step.network.id}, ToArguments(step.inputs, step.input_count)};
  }
  call.chain.results = std::vector<StepOutput>(Array(given.results, given.result_count, "results").size());
  std::transform(given.results, given.results + given.result_count, call.chain.results.begin(), ToStepOutput);
  return call;
}

plait_status plait_allocation_create(plait_runtime* runtime, const plait_tensor* tensor, const char* backend,
                                     const plait_run_options* options, plait_allocation* allocation,
                                     const plait_error** error) {
  return Guard(error, [&] {
    plait_allocation& result = Out(allocation, "allocation");
    result = FromId(RuntimeOf(runtime).CreateAllocation(ToView(Required(tensor, "tensor")),
                                                        BackendId(RequiredText(backend, "backend")),
                                                        ToRunOptions(options)));
  });
}

plait_status plait_allocation_release(plait_runtime* runtime, plait_allocation allocation,
                                      const plait_error** error) {
  return Guard(error, [&] { RuntimeOf(runtime).ReleaseAllocation(ToId(allocation)); });
}

plait_status plait_allocation_read(plait_runtime* runtime, plait_allocation allocation,
                                   const plait_tensor** tensor, const plait_error** error) {
  return Guard(error, [&] {
    const plait_tensor*& result = Out(tensor, "tensor");
    result = GiveTensor(RuntimeOf(runtime).ReadAllocation(ToId(allocation)));
  });
}

plait_status plait_allocation_pin(plait_runtime* runtime, plait_allocation allocation,
                                  const plait_run_options* options, const plait_tensor** tensor,
                                  const plait_error** error) {
  return Guard(error, [&] {
    const plait_tensor*& result = Out(tensor, "tensor");
    Parcel parcel;
    parcel->pin = RuntimeOf(runtime).PinAllocation(ToId(allocation), ToRunOptions(options));
    const TensorView& view = *parcel->pin;
    result = parcel.Give(plait_tensor{.name = "",
                                      .type = static_cast<plait_type>(view.type),
                                      .shape = FromShape(view.shape),
                                      .data = view.data,
                                      .byte_size = view.byte_size,
                                      .device = parcel.CopyIfAny(view.device)});
  });
}

plait_status plait_allocation_describe(plait_runtime* runtime, plait_allocation allocation,
                                       const plait_allocation_info** info, const plait_error** error) {
  return Guard(error, [&] {
    const plait_allocation_info*& result = Out(info, "info");
    const AllocationInfo found = RuntimeOf(runtime).GetAllocationInfo(ToId(allocation));
    Parcel parcel;
    result = parcel.Give(plait_allocation_info{.is_tuple = found.is_tuple,
                                               .element_count = found.elements,
                                               .type = static_cast<plait_type>(found.type),
                                               .is_swapped = found.is_swapped,
                                               .shape = FromShape(found.shape),
                                               .backend = parcel.Copy(found.backend)});
  });
}

plait_status plait_tuple_create(plait_runtime* runtime, const plait_allocation* elements,
                                size_t element_count, plait_allocation* tuple, const plait_error** error) {
  // The id is written last, since `tuple` may point at one of the elements.
  plait_allocation result{};
  const plait_status status = Guard(error, [&] {
    Required(tuple, "tuple");
    std::vector<AllocationRef> refs;
    for (const plait_allocation element : Array(elements, element_count, "elements")) {
      refs.emplace_back(ToId(element));
    }
    result = FromId(RuntimeOf(runtime).MakeTuple(refs));
  });
  if (tuple != nullptr) {
    *tuple = result;
  }
  return status;
}

plait_status plait_tuple_get(plait_runtime* runtime, plait_allocation tuple, size_t index,
                             plait_allocation* element, const plait_error** error) {
  return Guard(error, [&] {
    plait_allocation& result = Out(element, "element");
    result = FromId(RuntimeOf(runtime).GetSubTuple({ToId(tuple), {index}}));
  });
}

plait_status plait_tuple_destructure(plait_runtime* runtime, plait_allocation tuple,
                                     const plait_allocations** elements, const plait_error** error) {
  return Guard(error, [&] {
    const plait_allocations*& result = Out(elements, "elements");
    IdList list;
    result = list.Give(RuntimeOf(runtime).DestructureTuple(ToId(tuple)));
  });
}

plait_status plait_handle_execute_allocations(plait_handle* handle, const plait_argument* inputs,
                                              size_t input_count, plait_bool release_inputs,
                                              const plait_run_options* options,
                                              const plait_allocations** outputs, const plait_error** error) {
  return Guard(error, [&] {
    const plait_allocations*& result = Out(outputs, "outputs");
    IWorkingMemHandle& own = HandleOf(handle);
    const ExecuteOptions converted{ToRunOptions(options), release_inputs != 0};
    IdList list;
    result = list.Give(handle->runtime->Execute(own, ToArguments(inputs, input_count), converted));
  });
}

plait_status plait_chain_execute(plait_runtime* runtime, const plait_chain* chain,
                                 const plait_run_options* options, const plait_allocations** results,
                                 const plait_error** error) {
  return Guard(error, [&] {
    const plait_allocations*& result = Out(results, "results");
    const ChainCall call = ToChainCall(chain);
    IdList list;
    result =
        list.Give(RuntimeOf(runtime).ExecuteChain(call.chain, {ToRunOptions(options), call.release_inputs}));
  });
}

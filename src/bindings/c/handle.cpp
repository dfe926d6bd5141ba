/// A handle's life, its memory and its state.
#include "runtime/handle/handle.hpp"

#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "bindings/c/tensors.hpp"

using namespace plait;
using namespace plait::c;

plait_status plait_handle_create(plait_runtime* runtime, plait_network network, plait_handle** handle,
                                 const plait_error** error) {
  return Guard(error, [&] {
    plait_handle*& result = Out(handle, "handle");
    auto created = std::make_unique<plait_handle>();
    created->handle = RuntimeOf(runtime).CreateWorkingMemHandle(NetworkId{network.id});
    created->runtime = runtime->runtime;
    // GetNetworkInfo() would copy a description of each workload, and fail if the network were unloaded now.
    const NetworkInfo& info = static_cast<WorkingMemHandle&>(*created->handle).Network().info;
    created->inputs = std::vector<TensorView>(info.inputs.size());
    created->outputs = std::vector<OutputBuffer>(info.outputs.size());
    result = created.release();
  });
}

void plait_handle_destroy(plait_handle* handle) {
  delete handle;
}

plait_status plait_handle_get_required_memory(plait_handle* handle, const plait_input_shape* shapes,
                                              size_t shape_count,
                                              const plait_memory_requirement** requirement,
                                              const plait_error** error) {
  return Guard(error, [&] {
    const plait_memory_requirement*& result = Out(requirement, "requirement");
    const MemoryRequirement needed =
        HandleOf(handle).GetRequiredMemory(ToInputShapes(shapes, shape_count, "shapes"));
    Parcel parcel;
    const auto convert = [&](const BackendMemory& arena) {
      return plait_arena{parcel.Copy(arena.backend), arena.bytes, arena.peak_live_bytes};
    };
    result = parcel.Give(plait_memory_requirement{needed.TotalBytes(), parcel.List(needed.backends, convert),
                                                  needed.backends.size(),
                                                  parcel.CopyIfAny(needed.data_dependent_node)});
  });
}

plait_status plait_handle_get_memory_usage(const plait_handle* handle, const plait_memory_usage** usage,
                                           const plait_error** error) {
  return Guard(error, [&] {
    const plait_memory_usage*& result = Out(usage, "usage");
    const IWorkingMemHandle& own = HandleOf(handle);
    const MemoryUsage held = own.GetMemoryUsage();
    result = Parcel().Give(
        plait_memory_usage{own.IsAllocated(), held.working_bytes, held.plan_bytes, held.state_bytes});
  });
}

plait_status plait_handle_allocate(plait_handle* handle, const plait_input_shape* shapes, size_t shape_count,
                                   const plait_run_options* options, const plait_error** error) {
  return Guard(error, [&] {
    HandleOf(handle).Allocate(ToInputShapes(shapes, shape_count, "shapes"), ToRunOptions(options));
  });
}

plait_status plait_handle_use_buffer(plait_handle* handle, void* buffer, size_t byte_size,
                                     const plait_error** error) {
  return Guard(error, [&] {
    HandleOf(handle).UseBuffer(Array(static_cast<std::byte*>(buffer), byte_size, "buffer"));
  });
}

plait_status plait_handle_free_memory(plait_handle* handle, const plait_error** error) {
  return Guard(error, [&] { HandleOf(handle).Free(); });
}

plait_status plait_handle_prepare_real_time(plait_handle* handle, const plait_input_shape* shapes,
                                            size_t shape_count, const plait_run_options* options,
                                            const plait_error** error) {
  return Guard(error, [&] {
    HandleOf(handle).PrepareRealTime(ToInputShapes(shapes, shape_count, "shapes"), ToRunOptions(options));
  });
}

plait_status plait_handle_use_stream(plait_handle* handle, const char* backend, void* stream,
                                     const plait_error** error) {
  return Guard(error,
               [&] { HandleOf(handle).UseStream(BackendId(RequiredText(backend, "backend")), stream); });
}

plait_status plait_handle_use_own_stream(plait_handle* handle, const char* backend,
                                         const plait_error** error) {
  return Guard(
      error, [&] { HandleOf(handle).UseStream(BackendId(RequiredText(backend, "backend")), std::nullopt); });
}

plait_status plait_handle_synchronize(plait_handle* handle, const plait_error** error) {
  return Guard(error, [&] { HandleOf(handle).Synchronize(); });
}

plait_status plait_handle_bind_state(plait_handle* handle, const plait_state_binding* bindings,
                                     size_t binding_count, const plait_run_options* options,
                                     const plait_error** error) {
  return Guard(error, [&] {
    std::vector<StateBinding> converted(Array(bindings, binding_count, "bindings").size());
    for (size_t index = 0; index < binding_count; ++index) {
      const plait_state_binding& given = bindings[index];
      converted[index].output = Text(given.output);
      converted[index].input = Text(given.input);
      if (given.shape != nullptr) {
        converted[index].shape = ToShape(*given.shape);
      }
      if (given.value != nullptr) {
        converted[index].value = ToView(*given.value);
      }
    }
    HandleOf(handle).BindState(converted, ToRunOptions(options));
  });
}

plait_status plait_handle_reset_state(plait_handle* handle, const plait_run_options* options,
                                      const plait_error** error) {
  return Guard(error, [&] { HandleOf(handle).ResetState(ToRunOptions(options)); });
}

plait_status plait_handle_read_state(plait_handle* handle, const char* input, const plait_tensor** value,
                                     const plait_error** error) {
  return Guard(error, [&] {
    const plait_tensor*& result = Out(value, "value");
    result = GiveTensor(HandleOf(handle).ReadState(RequiredText(input, "input")));
  });
}

plait_status plait_handle_save_state(plait_handle* handle, const plait_bytes** saved,
                                     const plait_error** error) {
  return Guard(error, [&] {
    const plait_bytes*& result = Out(saved, "saved");
    Parcel parcel;
    parcel->bytes = HandleOf(handle).SaveState();
    result = parcel.Give(plait_bytes{parcel->bytes.data(), parcel->bytes.size()});
  });
}

plait_status plait_handle_restore_state(plait_handle* handle, const void* saved, size_t byte_size,
                                        const plait_run_options* options, const plait_error** error) {
  return Guard(
      error, [&] { HandleOf(handle).RestoreState(Bytes(saved, byte_size, "saved"), ToRunOptions(options)); });
}

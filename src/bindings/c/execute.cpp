/// Blocking runs on tensors.
#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "bindings/c/tensors.hpp"
#include "core/fail.hpp"

using namespace plait;
using namespace plait::c;

namespace {

/// One caller's hold on a handle's room for arguments. The C++ handle's own guard comes too late for that.
class Turn {
 public:
  explicit Turn(plait_handle* handle) : handle_(Required(handle, "handle")) {
    if (handle_.is_running.exchange(true, std::memory_order_acquire)) {
      Fail(ErrorCode::kHandleInUse, "the handle is in use by another call; give each thread its own");
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { handle_.is_running.store(false, std::memory_order_release); }

  std::span<const TensorView> Inputs(const plait_tensor* inputs, size_t count) const {
    CheckCount(count, handle_.inputs.size(), "inputs");
    return ToViews(Array(inputs, count, "inputs"), handle_.inputs);
  }
  std::span<OutputBuffer> Outputs(std::span<const plait_buffer> outputs) const {
    CheckCount(outputs.size(), handle_.outputs.size(), "outputs");
    return ToBuffers(outputs, handle_.outputs);
  }

 private:
  static void CheckCount(size_t given, size_t ports, const char* what) {
    if (given > ports) {
      Fail(ErrorCode::kInvalidArgument, "{} {} are given, but the network has {}", given, what, ports);
    }
  }

  plait_handle& handle_;
};

/// Copies the shapes back however the run ends, since a caller whose buffer was too small needs them most.
struct ShapeReturn {
  ~ShapeReturn() { CopyShapes(written, buffers); }

  std::span<OutputBuffer> written;
  plait_buffer* buffers;
};

}  // namespace

plait_status plait_handle_execute(plait_handle* handle, const plait_tensor* inputs, size_t input_count,
                                  const plait_run_options* options, const plait_tensors** outputs,
                                  const plait_error** error) {
  return Guard(error, [&] {
    const plait_tensors*& result = Out(outputs, "outputs");
    const Turn turn(handle);
    // Nothing may fail after the run, which has advanced the state.
    Parcel parcel;
    auto* items = parcel.New<plait_tensor>(handle->outputs.size());
    auto* list = parcel.New<plait_tensors>();
    parcel->tensors =
        handle->runtime->Execute(*handle->handle, turn.Inputs(inputs, input_count), ToRunOptions(options));
    FromTensors(parcel->tensors, items);
    *list = {items, parcel->tensors.size()};
    result = parcel.Share(list);
  });
}

plait_status plait_handle_execute_into(plait_handle* handle, const plait_tensor* inputs, size_t input_count,
                                       plait_buffer* outputs, size_t output_count,
                                       const plait_run_options* options, const plait_error** error) {
  return Guard(error, [&] {
    const std::span<plait_buffer> buffers = ClearBuffers(outputs, output_count);
    const Turn turn(handle);
    const ShapeReturn shapes{turn.Outputs(buffers), outputs};
    handle->runtime->Execute(*handle->handle, turn.Inputs(inputs, input_count), shapes.written,
                             ToRunOptions(options));
  });
}

plait_status plait_network_execute(plait_runtime* runtime, plait_network network, const plait_tensor* inputs,
                                   size_t input_count, const plait_run_options* options,
                                   const plait_tensors** outputs, const plait_error** error) {
  return Guard(error, [&] {
    const plait_tensors*& result = Out(outputs, "outputs");
    const std::span<const plait_tensor> tensors = Array(inputs, input_count, "inputs");
    std::vector<TensorView> views(input_count);
    Parcel parcel;
    parcel->tensors =
        RuntimeOf(runtime).Execute(NetworkId{network.id}, ToViews(tensors, views), ToRunOptions(options));
    auto* items = parcel.New<plait_tensor>(parcel->tensors.size());
    FromTensors(parcel->tensors, items);
    result = parcel.Give(plait_tensors{items, parcel->tensors.size()});
  });
}

plait_status plait_network_execute_into(plait_runtime* runtime, plait_network network,
                                        const plait_tensor* inputs, size_t input_count, plait_buffer* outputs,
                                        size_t output_count, const plait_run_options* options,
                                        const plait_error** error) {
  return Guard(error, [&] {
    const std::span<plait_buffer> buffers = ClearBuffers(outputs, output_count);
    const std::span<const plait_tensor> tensors = Array(inputs, input_count, "inputs");
    std::vector<TensorView> views(input_count);
    std::vector<OutputBuffer> room(output_count);
    const ShapeReturn shapes{ToBuffers(buffers, room), outputs};
    RuntimeOf(runtime).Execute(NetworkId{network.id}, ToViews(tensors, views), shapes.written,
                               ToRunOptions(options));
  });
}

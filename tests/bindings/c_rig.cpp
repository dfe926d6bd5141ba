#include "bindings/c_rig.hpp"

#include "bindings/c/objects.hpp"

namespace plait::test {

Expect::Expect(plait_status status, std::string part) : status_(status), part_(std::move(part)) {}

Expect::~Expect() {
  const bool has_failed = error_.Get() != nullptr;
  const std::string message = has_failed ? error_->message : "";
  INFO("message: " << message << "; expected in it: " << part_);
  CHECK(std::string(plait_status_name(has_failed ? error_->status : PLAIT_OK)) == plait_status_name(status_));
  CHECK(message.find(part_) != std::string::npos);
}

plait_tensor VectorOf(const Floats& values, const char* name) {
  return {name, PLAIT_FLOAT32, 0, {1, {std::ssize(values)}}, values.data(), values.size() * sizeof(float)};
}

plait_tensor VectorOf(const Ints& values, const char* name) {
  return {name, PLAIT_INT64, 0, {1, {std::ssize(values)}}, values.data(), values.size() * sizeof(int64_t)};
}

plait_buffer BufferOf(Floats& values, const char* name) {
  return {name, PLAIT_FLOAT32, 0, {}, values.data(), values.size() * sizeof(float)};
}

Floats ValuesOf(const plait_tensor& tensor) {
  const std::span values(static_cast<const float*>(tensor.data), tensor.byte_size / sizeof(float));
  return {values.begin(), values.end()};
}

Ints SizesOf(const plait_shape& shape) {
  return {shape.sizes, shape.sizes + shape.rank};
}

Model RunningTotal() {
  GraphBuilder b("total");
  const Value x = b.Input("x", kF32, {kAny});
  const Value next = b.Op("Add", {b.Input("total", kF32, {kAny}), x});
  b.Output("y", b.Op("Neg", {next}));
  b.Output("next", next);
  return b.Build();
}

CRig::CRig(const plait_runtime_options& options) {
  const plait_runtime_options sized = Sized(options);
  plait_runtime_create(&sized, runtime.Out(), Ok());
}

void CRig::AddBackend(std::shared_ptr<const IBackend> backend) {
  runtime->runtime = IRuntime::Create({.backends = {std::move(backend)}});
}

plait_network CRig::Load(const Model& model, const plait_load_options& options) const {
  const std::string file = Serialize(model);
  const plait_load_options sized = Sized(options);
  plait_network network;
  plait_network_load_bytes(runtime, file.data(), file.size(), &sized, &network, Ok());
  return network;
}

CHandle CRig::HandleOf(const Model& model, const plait_load_options& options) const {
  CHandle handle;
  plait_handle_create(runtime, Load(model, options), handle.Out(), Ok());
  return handle;
}

plait_allocation CRig::Allocate(const Floats& values, const char* backend) const {
  const plait_tensor tensor = VectorOf(values);
  plait_allocation allocation;
  plait_allocation_create(runtime, &tensor, backend, nullptr, &allocation, Ok());
  return allocation;
}

Floats CRig::Read(plait_allocation allocation) const {
  Result<plait_tensor> tensor;
  const plait_status status = plait_allocation_read(runtime, allocation, tensor.Out(), Ok());
  REQUIRE(status == PLAIT_OK);
  return ValuesOf(*tensor);
}

plait_memory_statistics CRig::Host() const {
  Result<plait_statistics> statistics;
  REQUIRE(plait_runtime_get_statistics(runtime, statistics.Out(), nullptr) == PLAIT_OK);
  plait_memory_statistics host = *statistics->items[0];
  CHECK(std::string(host.backend) == "cpu");
  host.backend = nullptr;
  return host;
}

Floats Execute(plait_handle* handle, const Floats& x) {
  const plait_tensor input = VectorOf(x);
  Result<plait_tensors> outputs;
  const plait_status status = plait_handle_execute(handle, &input, 1, nullptr, outputs.Out(), Ok());
  REQUIRE(status == PLAIT_OK);
  return ValuesOf(outputs->items[0]);
}

}  // namespace plait::test

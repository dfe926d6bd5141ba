#include "backends/device_mirror.hpp"

#include <cstring>
#include <deque>

#include "core/fail.hpp"

namespace plait::test {
namespace {

// The use that a device is quickest to serve.
constexpr MemoryUse kUse = MemoryUse::kAllocation;

}  // namespace

DeviceMirror::~DeviceMirror() {
  for (const Copy& copy : copies_) {
    backend_.Memory()->Free(copy.device, copy.host.size(), kUse);
  }
}

void* DeviceMirror::Add(std::span<std::byte> buffer, bool is_read_only) {
  if (buffer.empty()) {
    return nullptr;
  }
  void* device = backend_.Memory()->Allocate(buffer.size(), kUse);
  if (device == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "the device has no {} bytes. {}", buffer.size(), backend_.Trouble());
  }
  copies_.push_back({buffer, static_cast<std::byte*>(device), is_read_only});
  return device;
}

void* DeviceMirror::Translate(void* address) const {
  for (const Copy& copy : copies_) {
    const auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(copy.host.data());
    if (offset < copy.host.size()) {
      return copy.device + offset;
    }
  }
  return address;
}

void DeviceMirror::Run(const IWorkload& workload, const WorkingMemDescriptor& tensors, ExecutionData data) {
  IMemorySpace& memory = *backend_.Memory();
  for (const Copy& copy : copies_) {
    memory.Write(copy.device, copy.host.data(), copy.host.size());
  }
  std::deque<PlannedTensor> moved;
  const auto translate = [&](std::span<const PlannedTensor* const> operands) {
    std::vector<const PlannedTensor*> result(operands.begin(), operands.end());
    for (const PlannedTensor*& operand : result) {
      if (operand != nullptr) {
        void* address = operand->shape.Elements() > 0 ? Translate(operand->data) : nullptr;
        operand =
            &moved.emplace_back(PlannedTensor{operand->type, operand->shape, operand->strides, address});
      }
    }
    return result;
  };
  const auto inputs = translate(tensors.inputs);
  const auto outputs = translate(tensors.outputs);
  const WorkingMemDescriptor on_device{inputs, outputs};
  data.scratch = Translate(data.scratch);

  const RunOptions options;
  const std::unique_ptr<IContext> context = backend_.CreateContext(std::nullopt);
  const Launch launch{&workload, &on_device, &data, 0, data.kernel};
  context->Run({&launch, 1}, IContext::kNoBinding, RunContext(options, context.get()));
  context->Synchronize();

  for (const Copy& copy : copies_) {
    std::vector<std::byte> after(copy.is_read_only ? copy.host.size() : 0);
    memory.Read(copy.is_read_only ? after.data() : copy.host.data(), copy.device, copy.host.size());
    if (copy.is_read_only && std::memcmp(after.data(), copy.host.data(), after.size()) != 0) {
      Fail(ErrorCode::kInternal, "kernel {} wrote to an input", data.kernel);
    }
  }
}

}  // namespace plait::test

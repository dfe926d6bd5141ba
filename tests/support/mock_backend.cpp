#include "support/mock_backend.hpp"

#include <cstring>
#include <deque>
#include <functional>

#include <sys/mman.h>

#include "backends/ref/backend.hpp"
#include "core/fail.hpp"
#include "graph/op.hpp"

namespace plait::test {
namespace {

class MockContext final : public IContext {
 public:
  MockContext(const MockMemory& memory, MockCounters& counters) : memory_(memory), counters_(counters) {
    ++counters_.contexts;
  }
  ~MockContext() override {
    --counters_.contexts;
    counters_.abandoned += static_cast<int>(queue_.size());
  }

  void Enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }

  void Run(std::span<const Launch> launches, uint64_t binding, const RunContext& context) override {
    ++counters_.sequences;
    counters_.last_binding = binding;
    IContext::Run(launches, binding, context);
  }

  void Upload(void* device, const void* host, size_t bytes) override {
    RequireDevice();
    ++counters_.uploads;
    const std::string staged(static_cast<const char*>(host), bytes);
    Enqueue([this, device, staged] { std::memcpy(memory_.Resolve(device), staged.data(), staged.size()); });
  }

  void Download(void* host, const void* device, size_t bytes) override {
    RequireDevice();
    ++counters_.downloads;
    Enqueue([this, host, device, bytes] { std::memcpy(host, memory_.Resolve(device), bytes); });
  }

  Event Record() override { return done_ + queue_.size(); }

  void Wait(Event event) override {
    try {
      for (; done_ < event; ++done_) {
        queue_.front()();
        queue_.pop_front();
      }
    } catch (const Error&) {
      queue_.clear();
      throw;
    }
  }

 private:
  void RequireDevice() const {
    if (counters_.is_lost) {
      Fail(ErrorCode::kDeviceLost, "the mock device is lost");
    }
  }

  const MockMemory& memory_;
  MockCounters& counters_;
  std::deque<std::function<void()>> queue_;
  Event done_ = 0;
};

class MockWorkload final : public IWorkload {
 public:
  MockWorkload(const MockMemory& memory, std::unique_ptr<IWorkload> reference, InputSet on_host,
               const void* weights)
      : memory_(memory), reference_(std::move(reference)), on_host_(on_host), weights_(weights) {}

  std::string_view Kernel() const override { return "mock"; }
  bool OwnsInput(size_t input) const override { return input == 1 && weights_ != nullptr; }
  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    ExecutionData data = reference_->Plan(tensors, workers);
    data.kernel = Kernel();
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    dynamic_cast<MockContext&>(*context.Context()).Enqueue([this, &tensors, &data] {
      Compute(tensors, data);
    });
  }

 private:
  void Compute(const WorkingMemDescriptor& tensors, ExecutionData data) const {
    std::deque<PlannedTensor> real;
    const auto resolve = [&](PlannedTensor tensor, const void* address) {
      tensor.data = tensor.shape.Elements() > 0 ? memory_.Resolve(address) : nullptr;
      return &real.emplace_back(tensor);
    };
    std::vector<const PlannedTensor*> inputs(tensors.inputs.begin(), tensors.inputs.end());
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input] != nullptr && !on_host_.Contains(input)) {
        inputs[input] = resolve(*inputs[input], OwnsInput(input) ? weights_ : inputs[input]->data);
      }
    }
    std::vector<const PlannedTensor*> outputs;
    for (const PlannedTensor* output : tensors.outputs) {
      outputs.push_back(resolve(*output, output->data));
    }
    data.scratch = data.scratch_bytes > 0 ? memory_.Resolve(data.scratch) : nullptr;
    const RunOptions options;
    reference_->Run({inputs, outputs}, data, RunContext(options));
  }

  const MockMemory& memory_;
  std::unique_ptr<IWorkload> reference_;
  InputSet on_host_;
  const void* weights_;
};

}  // namespace

void* MockMemory::Allocate(size_t bytes, MemoryUse /*use*/) noexcept {
  const std::scoped_lock lock(mutex_);
  if (bytes_ + bytes > capacity) {
    return nullptr;
  }
  bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes_);
  void* address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  blocks_.emplace(reinterpret_cast<uintptr_t>(address), std::vector(bytes, std::byte{0xff}));
  return address;
}

void MockMemory::Free(void* address, size_t bytes, MemoryUse /*use*/) noexcept {
  const std::scoped_lock lock(mutex_);
  blocks_.erase(reinterpret_cast<uintptr_t>(address));
  bytes_ -= bytes;
  munmap(address, bytes);
}

void* MockMemory::Resolve(const void* address) const {
  const std::scoped_lock lock(mutex_);
  auto block = blocks_.upper_bound(reinterpret_cast<uintptr_t>(address));
  PLAIT_ASSERT(block != blocks_.begin());
  --block;
  const size_t offset = reinterpret_cast<uintptr_t>(address) - block->first;
  PLAIT_ASSERT(offset < block->second.size());
  return block->second.data() + offset;
}

size_t MockMemory::Bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

size_t MockMemory::PeakBytes() const {
  const std::scoped_lock lock(mutex_);
  return peak_bytes_;
}

MockBackend::MockBackend(std::set<std::string, std::less<>> ops, BackendId id)
    : ops_(std::move(ops)), id_(std::move(id)), reference_(ref::CreateBackend()) {}

std::unique_ptr<IContext> MockBackend::CreateContext() const {
  return std::make_unique<MockContext>(memory_, counters_);
}

std::unique_ptr<IWorkload> MockBackend::CreateWorkload(const NodeInfo& node, ILoadContext& context) const {
  if (!ops_.empty() && !ops_.contains(node.op)) {
    return nullptr;
  }
  const void* weights = nullptr;
  if (node.op == "MatMul" && node.inputs[1].constant != nullptr) {
    const Operand& operand = node.inputs[1];
    const size_t bytes = ByteSize(operand.type->element, operand.type->StaticShape().value());
    weights = context.Pack(operand.constant, "mock", bytes,
                           [&](void* packed) { std::memcpy(packed, operand.constant, bytes); });
  }
  return std::make_unique<MockWorkload>(memory_, reference_->CreateWorkload(node, context),
                                        GetOp(node.op).shape_inputs, weights);
}

std::unique_ptr<IWorkload> MockBackend::CreateCopy() const {
  return std::make_unique<MockWorkload>(memory_, reference_->CreateCopy(), InputSet(), nullptr);
}

}  // namespace plait::test

#include "backends/ref/backend.hpp"

#include <algorithm>

#include <plait/custom_operator.hpp>

#include "backends/ref/formula.hpp"
#include "backends/ref/kernel.hpp"
#include "core/strides.hpp"

namespace plait::ref {
namespace {

void Copy(const Call& call) {
  CopyToDense(call.Input(0), call.Output().data);
}

constexpr KernelDef kCopy{"Copy", Copy};

class Workload final : public IWorkload {
 public:
  explicit Workload(const KernelDef& kernel, Attributes attributes = {}, Activation activation = {})
      : kernel_(kernel), attributes_(std::move(attributes)), activation_(activation) {}

  std::string_view Kernel() const override { return &kernel_ == &kCopy ? "copy" : "plain"; }
  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override {
    return kernel_.accepts_strides;
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    return {.kernel = Kernel(),
            .scratch_bytes = kernel_.scratch_bytes != nullptr ? kernel_.scratch_bytes(tensors) : 0};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    kernel_.run({tensors, attributes_, activation_, data.scratch, context});
  }

 private:
  const KernelDef& kernel_;
  Attributes attributes_;
  Activation activation_;
};

class Backend final : public IBackend {
 public:
  BackendId Id() const override { return "ref"; }
  std::string Description() const override { return "plain and slow, for checking"; }

  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    if (node.custom != nullptr) {
      return node.custom->cpu ? node.custom->cpu(node, context) : nullptr;
    }
    if (node.op == "Formula") {
      return CreateFormula(node);
    }
    const KernelDef* kernel = FindKernel(node.op);
    if (kernel == nullptr) {
      return nullptr;
    }
    return std::make_unique<Workload>(*kernel, node.attributes, ActivationOf(node.op, node.attributes));
  }

  std::unique_ptr<IWorkload> CreateCopy() const override { return std::make_unique<Workload>(kCopy); }
};

}  // namespace

const KernelDef* FindKernel(std::string_view op) {
  for (const std::span<const KernelDef> family :
       {ElementwiseKernels(), MovementKernels(), ProductKernels(), ReductionKernels(), WindowKernels(),
        IndexingKernels(), SignalKernels(), SamplingKernels(), RecurrentKernels(), QuantizationKernels(),
        IntegerKernels(), PrunedKernels(), SparseKernels(), WeightOnlyKernels()}) {
    const auto kernel = std::ranges::find(family, op, &KernelDef::op);
    if (kernel != family.end()) {
      return &*kernel;
    }
  }
  return nullptr;
}

std::unique_ptr<IBackend> CreateBackend() {
  return std::make_unique<Backend>();
}

}  // namespace plait::ref

/// A pruned product that keeps its weights dense as well, for the shapes on which it would not gain.
#include <array>

#include "backends/cpu/cost_model.hpp"
#include "backends/cpu/integer/quantized.hpp"
#include "backends/cpu/sparse/pruned.hpp"
#include "core/strides.hpp"
#include "graph/ops/integer.hpp"
#include "graph/ops/pruned.hpp"

namespace plait::cpu {
namespace {

using In = ProductInput;

/// The plain product wants its zero points and scales broadcast.
class PlainTensors {
 public:
  explicit PlainTensors(const WorkingMemDescriptor& tensors) : outputs_(tensors.outputs) {
    std::ranges::copy(tensors.inputs, inputs_.begin());
    for (size_t input = In::kZeroOfX; input < In::kZeroOfY && tensors.HasInput(input); ++input) {
      parameters_[input - In::kZeroOfX] = BroadcastTo(tensors.Input(input), tensors.Output().shape);
      inputs_[input] = &parameters_[input - In::kZeroOfX];
    }
  }

  WorkingMemDescriptor Descriptor() const { return {inputs_, outputs_}; }

 private:
  std::array<PlannedTensor, In::kZeroOfY - In::kZeroOfX> parameters_;
  std::array<const PlannedTensor*, In::kZeroOfY + 1> inputs_{};
  std::span<const PlannedTensor* const> outputs_;
};

class PrunedOrPlain final : public Workload {
 public:
  PrunedOrPlain(const Offer& offer, std::unique_ptr<IWorkload> pruned, std::unique_ptr<IWorkload> plain,
                const WeightMatrix& weights)
      : Workload(offer.kernels, "pruned_or_dense"),
        pruned_(std::move(pruned)),
        plain_(std::move(plain)),
        work_{.has_bytes = weights.type != DataType::kFloat32,
              .depth = weights.depth,
              .columns = weights.columns,
              .density = weights.Density(),
              .weight_bytes = static_cast<size_t>(offer.node.attributes.Int("network_bytes"))} {}

  bool OwnsInput(size_t input) const override {
    return pruned_->OwnsInput(input) && plain_->OwnsInput(input);
  }
  bool CanOverwrite(size_t input) const override {
    return pruned_->CanOverwrite(input) && plain_->CanOverwrite(input);
  }
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return pruned_->AcceptsStrides(input, tensor) && plain_->AcceptsStrides(input, tensor);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    ExecutionData plain = plain_->Plan(PlainTensors(tensors).Descriptor(), workers);
    ExecutionData pruned = pruned_->Plan(tensors, workers);
    // A handle that is reserved for these shapes must have room for either on fewer rows.
    plain.scratch_bytes = pruned.scratch_bytes = std::max(plain.scratch_bytes, pruned.scratch_bytes);
    return Gains(tensors.Output().shape.Elements() / work_.columns) ? std::move(pruned) : std::move(plain);
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    if (data.kernel == pruned_->Kernel()) {
      pruned_->Run(tensors, data, context);
    } else if (work_.has_bytes) {
      plain_->Run(PlainTensors(tensors).Descriptor(), data, context);
    } else {
      plain_->Run(tensors, data, context);
    }
  }

 private:
  bool Gains(int64_t rows) const {
    ProductWork pruned = work_;
    pruned.rows = rows;
    ProductWork plain = pruned;
    plain.density.reset();
    return CostOf(Table(), pruned) <= kLargestPrunedShare * CostOf(Table(), plain);
  }

  std::unique_ptr<IWorkload> pruned_;
  std::unique_ptr<IWorkload> plain_;
  ProductWork work_;
};

}  // namespace

std::unique_ptr<IWorkload> WithPlainProduct(const Offer& offer, std::unique_ptr<IWorkload> pruned) {
  const bool has_bytes = offer.node.HasInput(In::kZeroOfX);
  NodeInfo node = offer.node;
  node.op = has_bytes ? "QuantizedMatMul" : "MatMul";
  const Offer plain{node, offer.context, offer.kernels};
  return std::make_unique<PrunedOrPlain>(offer, std::move(pruned),
                                         has_bytes ? CreateIntegerMatMul(plain) : CreateMatMul(plain),
                                         WeightsOf(offer.node).value());
}

}  // namespace plait::cpu

#include "backends/ref/formula.hpp"

#include <algorithm>
#include <array>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "graph/ops/formula.hpp"

namespace plait::ref {
namespace {

/// A row is computed in pieces of this length, so that the scratch does not grow with the tensors.
constexpr int64_t kPiece = 256;
constexpr size_t kPieceBytes = kPiece * sizeof(double);
constexpr size_t kMostOperands = Walk::kMaxTensors;

/// `length` elements of a tensor, from `index` on along its last axis.
PlannedTensor PieceOf(const PlannedTensor& tensor, const Shape& index, int64_t length) {
  std::byte* start = tensor.As<std::byte>() + ByteOffset(tensor.type, OffsetOf(tensor.strides, index));
  return {tensor.type, {length}, {index.Rank() > 0 ? tensor.strides.Back() : 1}, start};
}

class Formula final : public IWorkload {
 public:
  explicit Formula(std::vector<FormulaStep> steps) {
    for (FormulaStep& step : steps) {
      const KernelDef* kernel = FindKernel(step.op->name);
      PLAIT_ASSERT(kernel != nullptr && kernel->scratch_bytes == nullptr &&
                   step.operands.size() <= kMostOperands);
      const Activation activation = ActivationOf(step.op->name, step.attributes);
      steps_.push_back({std::move(step), kernel, activation});
    }
  }

  std::string_view Kernel() const override { return "plain"; }
  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& /*tensors*/, size_t /*workers*/) const override {
    return {.kernel = Kernel(), .scratch_bytes = (steps_.size() - 1) * kPieceBytes};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const Shape& shape = tensors.Output().shape;
    const size_t rank = shape.Rank();
    const int64_t row = rank > 0 ? shape.Back() : 1;
    Shape pieces = shape;
    if (rank > 0) {
      pieces[rank - 1] = DivideUp<int64_t>(row, kPiece);
    }
    Values values;
    ForEachIndex(pieces, [&](Shape index, int64_t /*position*/) {
      const int64_t start = rank > 0 ? index[rank - 1] *= kPiece : 0;
      const int64_t length = std::min(kPiece, row - start);
      size_t count = 0;
      for (const PlannedTensor* input : tensors.inputs) {
        values[count++] = PieceOf(*input, index, length);
      }
      for (size_t i = 0; i + 1 < steps_.size(); ++i) {
        values[count] = {
            steps_[i].type, {length}, {1}, static_cast<std::byte*>(data.scratch) + i * kPieceBytes};
        steps_[i].Run(values, values[count++], context);
      }
      steps_.back().Run(values, PieceOf(tensors.Output(), index, length), context);
    });
  }

 private:
  using Values = std::array<PlannedTensor, kMaxFormulaInputs + kMaxFormulaSteps>;

  struct Step : FormulaStep {
    const KernelDef* kernel = nullptr;
    Activation activation;

    void Run(const Values& values, const PlannedTensor& result, const RunContext& context) const {
      std::array<const PlannedTensor*, kMostOperands> inputs{};
      std::ranges::transform(operands, inputs.begin(), [&](size_t operand) { return &values[operand]; });
      const PlannedTensor* outputs[] = {&result};
      kernel->run(
          {{std::span(inputs).first(operands.size()), outputs}, attributes, activation, nullptr, context});
    }
  };

  std::vector<Step> steps_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateFormula(const NodeInfo& node) {
  std::vector<DataType> types;
  for (const Operand& input : node.inputs) {
    if (input.type != nullptr) {
      types.push_back(input.type->element);
    }
  }
  return std::make_unique<Formula>(ParseFormula(node.attributes.String("steps"), types));
}

}  // namespace plait::ref

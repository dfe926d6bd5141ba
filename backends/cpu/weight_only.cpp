/// A product of floats with a matrix that stays quantised.
#include "backends/cpu/gemm.hpp"
#include "backends/cpu/integer/quantized_panels.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

/// The positions of the tensors in a Loop.
enum Tensors { kA, kResidual, kOutput, kTensors };

/// Up to this many rows, unpacking again for every few is faster than going through scratch.
constexpr int64_t kFewRows = 8;
/// How many products with unpacking take as long as an elementwise kernel takes for one element.
constexpr int64_t kProductsPerCost = 4;

class WeightOnlyMatMul final : public Workload {
 public:
  WeightOnlyMatMul(const Offer& offer, const QuantizedPanels& b)
      : Workload(offer.kernels, "weight_only"), b_(b), activation_(FusedActivation(offer.node)) {}

  bool OwnsInput(size_t input) const override { return IsQuantizedInput(input); }
  bool CanOverwrite(size_t input) const override { return input == kResidualInput; }

  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return (input == kA && HasContiguousRows(tensor)) ||
           (input == kResidualInput && IsResidualReadable(tensor));
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const PlannedTensor& output = tensors.Output();
    LoopNest<kTensors> batches;
    for (size_t axis = 0; axis + 1 < output.shape.Rank(); ++axis) {
      const int64_t residual =
          tensors.HasInput(kResidualInput) ? tensors.Input(kResidualInput).strides[axis] : 0;
      batches.Append({output.shape[axis], {tensors.Input(kA).strides[axis], residual, output.strides[axis]}});
    }
    // Scratch goes by all the rows, since those of one product can grow when a shape shrinks.
    const bool has_scratch = batches.Steps() > kFewRows;
    const Loop<kTensors> rows = batches.TakeInnermost();
    const Gemm gemm(Table(), {.rows = rows.size, .columns = b_.columns, .run_length = b_.depth},
                    /*is_packed=*/false);
    ExecutionData data{.kernel = rows.size > kFewRows ? blocks_ : rows_,
                       .scratch_bytes = has_scratch ? gemm.ScratchBytes(workers) : 0};
    data.SetState(State{gemm, batches, rows});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const Gemm& gemm = state.gemm;
    const Loop<kTensors>& rows = state.rows;
    const bool is_few = rows.size <= kFewRows;
    const int64_t width = Table().panel_width;
    const int64_t tasks = is_few ? DivideUp(b_.columns, width) : gemm.Tasks();
    const int64_t cost = is_few ? rows.size * width * DivideUp(b_.depth, kProductsPerCost) : gemm.TaskCost();
    Epilogue epilogue = EpilogueOf(tensors, activation_);
    epilogue.residual.row_stride = rows.strides[kResidual];

    ForEachItem(context, state.batches.Steps() * tasks, cost, [&](int64_t item, size_t worker) {
      const Offsets<kTensors> at = state.batches.OffsetsAt(item / tasks);
      const float* a = tensors.Input(kA).As<const float>() + at[kA];
      float* c = tensors.Output().As<float>() + at[kOutput];
      if (is_few) {
        const int64_t column = item % tasks * width;
        const Destination panel{c + column, rows.size, std::min(width, b_.columns - column),
                                rows.strides[kOutput]};
        Table().weight_only->multiply(
            b_, {a, rows.strides[kA], column, panel, MoveEpilogue(epilogue, at[kResidual], column)});
      } else {
        const GemmOperands operands{.c = c,
                                    .c_stride = rows.strides[kOutput],
                                    .epilogue = MoveEpilogue(epilogue, at[kResidual], 0),
                                    .quantized = &b_};
        gemm.Multiply(item % tasks, a, rows.strides[kA], operands, gemm.ScratchOf(data.scratch, worker));
      }
    });
  }

 private:
  struct State {
    Gemm gemm;
    LoopNest<kTensors> batches;
    Loop<kTensors> rows;
  };

  QuantizedPanels b_;
  UnaryFunction activation_;
  std::string rows_ = NameOf("weight_only.rows");
  std::string blocks_ = NameOf("weight_only.blocks");
};

}  // namespace

std::unique_ptr<IWorkload> CreateWeightOnly(const Offer& offer) {
  const std::optional<QuantizedPanels> b =
      offer.node.op == "WeightOnlyMatMul" ? PackQuantized(offer) : std::nullopt;
  return b ? std::make_unique<WeightOnlyMatMul>(offer, *b) : nullptr;
}

}  // namespace plait::cpu

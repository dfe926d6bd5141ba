#include "backends/cpu/integer_gemm.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/quantized.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// The inputs, and the positions of the tensors in a Loop.
enum Tensors { kA, kB, kZeroOfA, kZeroOfB, kOutput, kTensors };

class IntegerMatMul final : public Workload {
 public:
  IntegerMatMul(const Kernels& kernels, const int8_t* packed)
      : Workload(kernels, packed != nullptr ? "integer_matmul.packed" : "integer_matmul.dynamic"),
        packed_(packed) {}

  bool OwnsInput(size_t input) const override { return input == kB && packed_ != nullptr; }
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return input != kA || HasContiguousRows(tensor);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const int64_t depth = tensors.Input(kA).shape.Back();
    const int64_t columns = tensors.Output().shape.Back();
    LoopNest<kTensors> batches = LoopsAroundRow(tensors, depth, columns);
    // All the rows that share one B are one product, whichever axes they lie along.
    const Offsets<kTensors> step = batches.Innermost().strides;
    const Loop<kTensors> rows =
        step[kB] == 0 && step[kZeroOfB] == 0 ? batches.TakeInnermost() : Loop<kTensors>();
    const IntegerGemm gemm(Table(), rows.size, depth, columns, packed_ != nullptr);

    ExecutionData data{.kernel = Kernel(), .scratch_bytes = gemm.ScratchBytes(workers)};
    data.SetState(State{gemm, batches, rows.strides});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const IntegerGemm& gemm = state.gemm;
    const int64_t depth = tensors.Input(kA).shape.Back();
    ForEachItem(context, state.batches.Steps() * gemm.Tasks(), gemm.TaskCost(),
                [&](int64_t item, size_t worker) {
                  const Offsets<kTensors> at = state.batches.OffsetsAt(item / gemm.Tasks());
                  const ByteMatrix zeros =
                      ByteMatrix::Of(tensors.Input(kZeroOfA), at[kZeroOfA], state.row_strides[kZeroOfA], 0);
                  gemm.Multiply(item % gemm.Tasks(), OperandsAt(tensors, state, at), data.scratch, worker,
                                [&](int64_t row, int16_t* to) {
                                  const int64_t offset = depth > 0 ? at[kA] + row * state.row_strides[kA] : 0;
                                  Table().integer->widen(tensors.Input(kA).As<const uint8_t>() + offset,
                                                         zeros.is_signed, zeros.At(row, 0), depth, to);
                                });
                });
  }

 private:
  struct State {
    IntegerGemm gemm;
    LoopNest<kTensors> batches;
    Offsets<kTensors> row_strides;
  };

  IntegerOperands OperandsAt(const WorkingMemDescriptor& tensors, const State& state,
                             const Offsets<kTensors>& at) const {
    const PlannedTensor& b = tensors.Input(kB);
    const PlannedTensor& zeros = tensors.Input(kZeroOfB);
    IntegerOperands operands{.zero_points = ByteMatrix::Of(zeros, at[kZeroOfB], 0, zeros.strides.Back()),
                             .c = tensors.Output().As<int32_t>() + at[kOutput],
                             .c_stride = state.row_strides[kOutput]};
    if (packed_ != nullptr) {
      operands.packed = packed_ + at[kB];
    } else if (tensors.Input(kA).shape.Back() > 0) {
      operands.b = ByteMatrix::Of(b, at[kB], b.strides[b.shape.Rank() - 2], b.strides.Back());
    }
    return operands;
  }

  /// The loops over every axis of the output but the last.
  LoopNest<kTensors> LoopsAroundRow(const WorkingMemDescriptor& tensors, int64_t depth,
                                    int64_t columns) const {
    const PlannedTensor& output = tensors.Output();
    const size_t last = output.shape.Rank() - 1;
    Shape rows = output.shape;
    rows[last] = depth;
    // B as one element for each of its matrices.
    PlannedTensor b = tensors.Input(kB);
    b.shape[b.shape.Rank() - 2] = 1;
    if (packed_ != nullptr) {
      b.shape[b.shape.Rank() - 1] = PackedBytes(Table(), depth, columns);
      b.strides = DenseStrides(b.shape);
    }
    b.shape[b.shape.Rank() - 1] = 1;
    return NestOver(Shape(std::span(output.shape.begin(), last)), BroadcastTo(tensors.Input(kA), rows),
                    BroadcastTo(b, output.shape), tensors.Input(kZeroOfA), tensors.Input(kZeroOfB), output);
  }

  const int8_t* packed_;
};

const int8_t* PackRight(const Offer& offer) {
  const Operand& b = offer.node.inputs[kB];
  if (b.constant == nullptr) {
    return nullptr;
  }
  const Shape shape = b.type->StaticShape().value();
  const size_t rank = shape.Rank();
  const ByteMatrix first{static_cast<const uint8_t*>(b.constant), b.type->element == DataType::kInt8,
                         shape.Back(), 1};
  return PackConstant(offer, first, SizeOfAxes(shape, 0, rank - 2), shape[rank - 2], shape.Back());
}

}  // namespace

std::unique_ptr<IWorkload> CreateIntegerMatMul(const Offer& offer) {
  return std::make_unique<IntegerMatMul>(offer.kernels, PackRight(offer));
}

}  // namespace plait::cpu

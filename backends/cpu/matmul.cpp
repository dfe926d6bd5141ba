#include "backends/cpu/gemm.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "core/strides.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

/// The positions of the tensors in a Loop.
enum Tensors { kA, kB, kResidual, kOutput, kTensors };

/// The stride of the axis that is `from_end` before the last, which is 0 where the tensor is broadcast.
int64_t StrideOf(const PlannedTensor& tensor, size_t from_end) {
  const size_t rank = tensor.shape.Rank();
  return from_end < rank && tensor.shape[rank - 1 - from_end] != 1 ? tensor.strides[rank - 1 - from_end] : 0;
}

int64_t ColumnsOf(const PlannedTensor& output) {
  return output.shape.Rank() > 0 ? output.shape.Back() : 1;
}

class MatMul final : public Workload {
 public:
  explicit MatMul(const Offer& offer) : MatMul(offer, PackRight(offer)) {}

  bool OwnsInput(size_t input) const override { return input == kB && packed_ != nullptr; }
  bool CanOverwrite(size_t input) const override { return input == kResidualInput; }

  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return (input == kA && HasContiguousRows(tensor)) || (input == kB && tensor.shape.Rank() > 1) ||
           (input == kResidualInput && IsResidualReadable(tensor));
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const bool is_swapped = IsSwapped(tensors);
    const PlannedTensor& output = tensors.Output();
    const PlannedTensor& a = tensors.Input(is_swapped ? kB : kA);
    const int64_t depth = a.shape.Back();
    const int64_t columns = ColumnsOf(output);

    LoopNest<kTensors> batches = LoopsAroundRow(tensors, a, RightOperand(tensors, depth, columns));
    // All the rows that share one B are one product, whichever axes they lie along.
    const Loop<kTensors> rows =
        batches.Innermost().strides[kB] == 0 ? batches.TakeInnermost() : Loop<kTensors>();
    const Gemm gemm(Table(), {.rows = rows.size, .columns = columns, .run_length = depth, .workers = workers},
                    packed_ != nullptr);

    ExecutionData data{.kernel = Kernel(), .scratch_bytes = gemm.ScratchBytes(workers)};
    const Dots dots = DotsFor(tensors, rows);
    if (dots != Dots::kNone) {
      data.kernel = dots_;
    }
    data.SetState(State{gemm, batches, rows, dots});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    if (state.dots != Dots::kNone) {
      return RunDots(tensors, state, context);
    }
    const Gemm& gemm = state.gemm;
    const bool is_swapped = IsSwapped(tensors);
    const float* a = tensors.Input(is_swapped ? kB : kA).As<const float>();
    const PlannedTensor& b = tensors.Input(is_swapped ? kA : kB);
    Epilogue epilogue = EpilogueOf(tensors, activation_);
    epilogue.residual.row_stride = state.rows.strides[kResidual];

    ForEachItem(context, state.batches.Steps() * gemm.Tasks(), gemm.TaskCost(),
                [&](int64_t item, size_t worker) {
                  const Offsets<kTensors> at = state.batches.OffsetsAt(item / gemm.Tasks());
                  GemmOperands operands{.c = tensors.Output().As<float>() + at[kOutput],
                                        .c_stride = state.rows.strides[kOutput],
                                        .epilogue = MoveEpilogue(epilogue, at[kResidual], 0)};
                  if (packed_ != nullptr) {
                    operands.packed = packed_ + at[kB];
                  } else {
                    operands.b = {b.As<const float>() + at[kB], StrideOf(b, is_swapped ? 0 : 1),
                                  StrideOf(b, is_swapped ? 1 : 0)};
                  }
                  gemm.Multiply(item % gemm.Tasks(), a + at[kA], state.rows.strides[kA], operands,
                                gemm.ScratchOf(data.scratch, worker));
                });
  }

 private:
  /// Along which axis of the result a product is taken as dot products.
  enum class Dots { kNone, kAlongRows, kAlongColumns };

  struct State {
    Gemm gemm;
    LoopNest<kTensors> batches;
    Loop<kTensors> rows;
    Dots dots;
  };

  /// Where the depth of B is contiguous, a single column would waste the lanes, and few rows the packing.
  Dots DotsFor(const WorkingMemDescriptor& tensors, const Loop<kTensors>& rows) const {
    constexpr int64_t kLeastDepth = 16;
    constexpr int64_t kFewRows = 3;
    const bool is_swapped = IsSwapped(tensors);
    const PlannedTensor& a = tensors.Input(is_swapped ? kB : kA);
    if (packed_ != nullptr || a.shape.Back() < kLeastDepth ||
        StrideOf(tensors.Input(is_swapped ? kA : kB), is_swapped ? 0 : 1) != 1) {
      return Dots::kNone;
    }
    if (ColumnsOf(tensors.Output()) == 1 && rows.strides[kOutput] == 1) {
      return Dots::kAlongRows;
    }
    return rows.size <= kFewRows ? Dots::kAlongColumns : Dots::kNone;
  }

  void RunDots(const WorkingMemDescriptor& tensors, const State& state, const RunContext& context) const {
    // About as much of the matrix as stays in the L1 cache for the next row of A.
    constexpr int64_t kPieceElements = 1 << 13;
    constexpr int64_t kGrain = 4;
    const bool is_swapped = IsSwapped(tensors);
    const PlannedTensor& a = tensors.Input(is_swapped ? kB : kA);
    const PlannedTensor& b = tensors.Input(is_swapped ? kA : kB);
    const Epilogue epilogue = EpilogueOf(tensors, activation_);
    const Loop<kTensors> columns{ColumnsOf(tensors.Output()),
                                 {0, StrideOf(b, is_swapped ? 1 : 0), epilogue.residual.column_stride, 1}};
    const bool by_row = state.dots == Dots::kAlongRows;
    const Loop<kTensors>& results = by_row ? state.rows : columns;
    const Loop<kTensors>& vectors = by_row ? columns : state.rows;
    const int64_t depth = a.shape.Back();
    const int64_t piece = RoundUp(DivideUp(kPieceElements, depth), kGrain);
    const int64_t pieces = DivideUp(results.size, piece);
    const int64_t cost = std::min(piece, results.size) * vectors.size * depth / 2;
    ForEachItem(context, state.batches.Steps() * pieces, cost, [&](int64_t item, size_t /*worker*/) {
      const int64_t first = item % pieces * piece;
      Offsets<kTensors> at = state.batches.OffsetsAt(item / pieces);
      results.Advance(at, first);
      for (int64_t vector = 0; vector < vectors.size; ++vector, vectors.Advance(at, 1)) {
        const Epilogue own = MoveEpilogue(epilogue, at[kResidual], 0);
        const float* of_a = a.As<const float>() + at[kA];
        const float* of_b = b.As<const float>() + at[kB];
        Table().dots({.rows = by_row ? of_a : of_b,
                      .row_stride = results.strides[by_row ? kA : kB],
                      .vector = by_row ? of_b : of_a,
                      .depth = depth,
                      .count = std::min(piece, results.size - first),
                      .bias = {by_row || own.bias == nullptr ? own.bias : own.bias + first, by_row ? 0 : 1},
                      .residual = {own.residual.data, results.strides[kResidual]},
                      .activation = activation_,
                      .y = tensors.Output().As<float>() + at[kOutput]});
      }
    });
  }

  MatMul(const Offer& offer, const float* packed)
      : Workload(offer.kernels, packed != nullptr ? "matmul.packed" : "matmul.dynamic"),
        packed_(packed),
        activation_(FusedActivation(offer.node)) {}

  static const float* PackRight(const Offer& offer) {
    const Operand& b = offer.node.inputs[kB];
    const Shape shape = b.type->StaticShape().value_or(Shape());
    const size_t rank = shape.Rank();
    if (rank < 2) {
      return nullptr;
    }
    return PackConstant(offer, {static_cast<const float*>(b.constant), shape.Back(), 1},
                        SizeOfAxes(shape, 0, rank - 2), shape[rank - 2], shape.Back());
  }

  /// A matrix times a vector is computed as the vector times the transpose. That keeps the output's last
  /// axis, along which the bias lies, as the columns.
  static bool IsSwapped(const WorkingMemDescriptor& tensors) { return tensors.Input(kB).shape.Rank() == 1; }

  /// The operand that is used as B, with the strides that step from one of its matrices to the next.
  PlannedTensor RightOperand(const WorkingMemDescriptor& tensors, int64_t depth, int64_t columns) const {
    PlannedTensor b = tensors.Input(IsSwapped(tensors) ? kA : kB);
    if (packed_ != nullptr) {
      Shape padded = b.shape;
      padded[padded.Rank() - 1] = PackedSize(Table(), depth, columns) / depth;
      b.strides = DenseStrides(padded);
    }
    return b;
  }

  /// The loops over every axis of the output but the last.
  static LoopNest<kTensors> LoopsAroundRow(const WorkingMemDescriptor& tensors, const PlannedTensor& a,
                                           const PlannedTensor& b) {
    const PlannedTensor& output = tensors.Output();
    const size_t rank = output.shape.Rank();
    // Where A is a vector, the output lacks the axis of the rows.
    const size_t missing = a.shape.Rank() == 1 ? 1 : 0;
    LoopNest<kTensors> nest;
    for (size_t axis = 0; axis + 1 < rank; ++axis) {
      const size_t from_end = rank - 1 - axis;
      const bool is_batch = from_end + missing > 1;
      nest.Append({output.shape[axis],
                   {StrideOf(a, from_end + missing), is_batch ? StrideOf(b, from_end + missing) : 0,
                    tensors.HasInput(kResidualInput) ? StrideOf(tensors.Input(kResidualInput), from_end) : 0,
                    output.strides[axis]}});
    }
    return nest;
  }

  const float* packed_;
  UnaryFunction activation_;
  std::string dots_ = NameOf("matmul.dots");
};

}  // namespace

std::unique_ptr<IWorkload> CreateMatMul(const Offer& offer) {
  return offer.node.op == "MatMul" ? std::make_unique<MatMul>(offer) : nullptr;
}

}  // namespace plait::cpu

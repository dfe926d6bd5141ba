#include "backends/cpu/integer/gemm.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "core/strides.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

/// The positions of the tensors in a Loop.
enum Tensors { kA, kB, kZeroOfA, kZeroOfB, kScaleOfA, kScaleOfB, kResidual, kOutput, kTensors };

class IntegerMatMul final : public IntegerProduct {
 public:
  IntegerMatMul(const Offer& offer, const int8_t* packed)
      : IntegerProduct(offer, packed != nullptr ? "integer_matmul.packed" : "integer_matmul.dynamic",
                       packed) {}

  bool CanOverwrite(size_t input) const override {
    return input == ProductInput::kResidual && input < FirstZeroPoint();
  }
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    const bool is_bias = input == ProductInput::kBias && input < FirstZeroPoint();
    return (input != kA && !is_bias) || HasContiguousRows(tensor);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const int64_t depth = tensors.Input(kA).shape.Back();
    const int64_t columns = tensors.Output().shape.Back();
    LoopNest<kTensors> batches = LoopsAroundRow(tensors, depth, columns);
    const int64_t all_rows = batches.Steps();
    const Loop<kTensors> rows = TakeRows(batches);
    const IntegerGemm gemm(Table(), {IntegerTypeOf(tensors.Input(kA)), rows.size, all_rows, depth, columns},
                           Packed() != nullptr, workers);

    ExecutionData data{.kernel = Kernel(), .scratch_bytes = gemm.ScratchBytes(workers)};
    data.SetState(State{gemm, batches, rows.strides});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const IntegerGemm& gemm = state.gemm;
    const PlannedTensor& a = tensors.Input(kA);
    const PlannedTensor& b = tensors.Input(kB);
    const bool has_terms = a.shape.Back() > 0;
    ForEachItem(context, state.batches.Steps() * gemm.Tasks(), gemm.TaskCost(),
                [&](int64_t item, size_t worker) {
                  const Offsets<kTensors> at = state.batches.OffsetsAt(item / gemm.Tasks());
                  const ByteMatrix unpacked{
                      Packed() == nullptr && has_terms ? b.As<const uint8_t>() + at[kB] : nullptr,
                      b.type == DataType::kInt8, b.strides[b.shape.Rank() - 2], b.strides.Back()};
                  IntegerBlock block = MatrixAt(tensors, at, state.row_strides);
                  const int64_t row =
                      gemm.Prepare(item % gemm.Tasks(), unpacked, data.scratch, worker, block).first_row;
                  block.a_stride = has_terms ? state.row_strides[kA] : 0;
                  block.a = AddressOf(a, has_terms ? at[kA] + row * block.a_stride : 0);
                  Table().integer->multiply(block);
                  Activate(block.end, block.rows, block.columns);
                });
  }

 private:
  struct State {
    IntegerGemm gemm;
    LoopNest<kTensors> batches;
    Offsets<kTensors> row_strides;
  };

  /// The most rows that share one B are one product, whichever axes they lie along.
  static Loop<kTensors> TakeRows(LoopNest<kTensors>& batches) {
    const auto rows = [](const Loop<kTensors>& loop) {
      return loop.strides[kB] == 0 && loop.strides[kZeroOfB] == 0 && loop.strides[kScaleOfB] == 0 ? loop.size
                                                                                                  : 0;
    };
    const Loop<kTensors>* longest = std::ranges::max_element(batches.begin(), batches.end(), {}, rows);
    return longest != batches.end() && rows(*longest) > 0 ? batches.Take(longest) : Loop<kTensors>();
  }

  IntegerBlock MatrixAt(const WorkingMemDescriptor& tensors, const Offsets<kTensors>& at,
                        const Offsets<kTensors>& row_strides) const {
    IntegerBlock block = BlockOf(tensors);
    ProductEnd& end = block.end;
    block.a_zero_points = {AddressOf(tensors.Input(FirstZeroPoint()), at[kZeroOfA]), row_strides[kZeroOfA]};
    if (block.b_zero_points.data != nullptr) {
      block.b_zero_points.data = AddressOf(tensors.Input(FirstZeroPoint() + 1), at[kZeroOfB]);
    }
    block.panels += Packed() != nullptr ? at[kB] : 0;
    end.y = AddressOf(tensors.Output(), at[kOutput]);
    end.y_stride = row_strides[kOutput];
    if (end.kind != ResultKind::kSums) {
      end.row_scales = {AddressOf(tensors.Input(ProductInput::kScaleOfX), at[kScaleOfA]),
                        row_strides[kScaleOfA]};
      end.column_scales.data = AddressOf(tensors.Input(ProductInput::kScaleOfWeights), at[kScaleOfB]);
      end.residual.data += at[kResidual];
      end.residual.row_stride = row_strides[kResidual];
    }
    return block;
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
    if (Packed() != nullptr) {
      b.shape[b.shape.Rank() - 1] = PackedBytes(Table(), depth, columns);
      b.strides = DenseStrides(b.shape);
    }
    b.shape[b.shape.Rank() - 1] = 1;
    const PlannedTensor absent{output.type, output.shape, Strides::Filled(output.shape.Rank(), 0)};
    const auto scaling = [&](size_t input) -> const PlannedTensor& {
      return output.type != DataType::kInt32 && tensors.HasInput(input) ? tensors.Input(input) : absent;
    };
    return NestOver(Shape(std::span(output.shape.begin(), last)), BroadcastTo(tensors.Input(kA), rows),
                    BroadcastTo(b, output.shape), tensors.Input(FirstZeroPoint()),
                    tensors.Input(FirstZeroPoint() + 1), scaling(ProductInput::kScaleOfX),
                    scaling(ProductInput::kScaleOfWeights), scaling(ProductInput::kResidual), output);
  }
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
  if (offer.node.op != "IntegerMatMul" && offer.node.op != "QuantizedMatMul") {
    return nullptr;
  }
  const std::optional<Dims>& b = offer.node.inputs[kB].type->dims;
  if (!IntegerProduct::IsExact(offer.node, b ? b->end()[-2] : Dim::Dynamic())) {
    return nullptr;
  }
  return std::make_unique<IntegerMatMul>(offer, PackRight(offer));
}

}  // namespace plait::cpu

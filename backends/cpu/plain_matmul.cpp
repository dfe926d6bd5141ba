/// MatMul of the types that have no vector kernel: a tile of sums in plain loops.
#include <algorithm>

#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/types.hpp"
#include "core/strides.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

// Sixteen sums of 64 bits fill half of SSE2's registers.
constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = 4;

template <class T>
class PlainMatMul final : public Workload {
 public:
  explicit PlainMatMul(const Offer& offer) : Workload(offer.kernels, "matmul.plain") {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const PlannedTensor& a = tensors.Input(0);
    const PlannedTensor& b = tensors.Input(1);
    const size_t own_axes = (a.shape.Rank() > 1 ? 1 : 0) + (b.shape.Rank() > 1 ? 1 : 0);
    const Shape& output = tensors.Output().shape;
    const Shape batch(std::span(output.begin(), output.Rank() - own_axes));
    const auto matrices = [&](const PlannedTensor& operand) {
      const size_t axes = std::max<size_t>(operand.shape.Rank(), 2) - 2;
      const PlannedTensor leading{operand.type, Shape(std::span(operand.shape.begin(), axes)),
                                  Strides(std::span(operand.strides.begin(), axes))};
      return BroadcastTo(leading, batch);
    };
    ExecutionData data{.kernel = Kernel()};
    data.SetState(State{.batches = NestOver(batch, matrices(a), matrices(b)),
                        .rows = a.shape.Rank() > 1 ? a.shape[a.shape.Rank() - 2] : 1,
                        .depth = a.shape.Back(),
                        .columns = b.shape.Rank() > 1 ? b.shape.Back() : 1});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const int64_t strips = DivideUp(state.rows, kTileRows);
    const auto strip = [&](int64_t item, size_t /*worker*/) {
      const Offsets<2> at = state.batches.OffsetsAt(item / strips);
      const int64_t row = item % strips * kTileRows;
      const T* a = tensors.Input(0).As<const T>() + at[0] + row * state.depth;
      const T* b = tensors.Input(1).As<const T>() + at[1];
      T* y = tensors.Output().As<T>() + (item / strips * state.rows + row) * state.columns;
      if (row + kTileRows <= state.rows) {
        return Strip<kTileRows>(state, a, b, y);
      }
      for (int64_t rest = 0; row + rest < state.rows; ++rest) {
        Strip<1>(state, a + rest * state.depth, b, y + rest * state.columns);
      }
    };
    ForEachItem(context, state.batches.Steps() * strips, state.depth * state.columns, strip);
  }

 private:
  struct State {
    LoopNest<2> batches;
    int64_t rows;
    int64_t depth;
    int64_t columns;
  };

  template <int64_t kRows>
  static void Strip(const State& state, const T* a, const T* b, T* y) {
    int64_t column = 0;
    for (; column + kTileColumns <= state.columns; column += kTileColumns) {
      Tile<kRows, kTileColumns>(state, a, b + column, y + column);
    }
    for (; column < state.columns; ++column) {
      Tile<kRows, 1>(state, a, b + column, y + column);
    }
  }

  template <int64_t kRows, int64_t kColumns>
  static void Tile(const State& state, const T* a, const T* b, T* y) {
    T sums[kRows][kColumns] = {};
    for (int64_t k = 0; k < state.depth; ++k) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
        for (int64_t column = 0; column < kColumns; ++column) {
          sums[row][column] =
              Plus()(sums[row][column], Times()(a[row * state.depth + k], b[k * state.columns + column]));
        }
      }
    }
    for (int64_t row = 0; row < kRows; ++row) {
      std::copy_n(sums[row], kColumns, y + row * state.columns);
    }
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreatePlainMatMul(const Offer& offer) {
  const NodeInfo& node = offer.node;
  if (node.op != "MatMul" || node.HasInput(kBiasInput) || node.HasInput(kResidualInput) ||
      node.attributes.String("activation") != "None") {
    return nullptr;
  }
  return ForType<double, int64_t, int32_t>(
      node.outputs[0].element, [&]<class T>(T) { return std::make_unique<PlainMatMul<T>>(offer); });
}

}  // namespace plait::cpu

/// PrunedMatMul and PrunedQuantizedMatMul. A task is a tile of rows by some strips, over the whole depth.
#include "backends/cpu/sparse/pruned.hpp"

#include <array>
#include <utility>

#include "backends/cpu/integer/quantized.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/sparse/pruned_weights.hpp"
#include "core/strides.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

using In = ProductInput;

constexpr int64_t kMostTileRows = 64;
/// Each task packs its tile anew, so a tile's strips are shared out only until each worker has this many
/// tasks.
constexpr int64_t kTasksPerWorker = 2;

/// The stride from row to row, if all axes but the last are one run of rows.
std::optional<int64_t> RowStrideOf(const PlannedTensor& tensor) {
  LoopNest<1> rows;
  for (size_t axis = 0; axis + 1 < tensor.shape.Rank(); ++axis) {
    rows.Append({tensor.shape[axis], {tensor.strides[axis]}});
  }
  return rows.Depth() <= 1 ? std::optional(rows.Innermost().strides[0]) : std::nullopt;
}

class PrunedProduct : public Workload {
 public:
  PrunedProduct(const Offer& offer, std::string_view family, const WeightMatrix& weights)
      : Workload(offer.kernels, family),
        kernels_(PrunedKernelsOf(offer.kernels, weights)),
        weights_(offer, weights),
        columns_(weights.columns),
        is_transposed_(offer.node.attributes.Int("transpose_result") != 0),
        activation_(FusedActivation(offer.node)) {}

  bool OwnsInput(size_t input) const final { return input == In::kWeights || input == In::kZeroOfWeights; }
  bool CanOverwrite(size_t input) const final { return input == In::kResidual; }

  /// Rows with gaps are one run for some sizes and not for smaller ones, whose copy a reservation would lack.
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const final {
    const std::optional<int64_t> rows = RowStrideOf(tensor);
    return input == In::kX ? rows == 1
                           : input == In::kResidual && IsResidualReadable(tensor) && (rows == 0 || rows == 1);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const final {
    const PlannedTensor& x = tensors.Input(In::kX);
    const int64_t rows = x.shape.Elements() / x.shape.Back();
    const int64_t tiles = DivideUp(rows, kernels_.tile_rows);
    const int64_t parts = workers > 1 ? DivideUp(kTasksPerWorker * static_cast<int64_t>(workers), tiles) : 1;
    const int64_t block_depth = weights_.Size().block_depth;
    const int64_t tile_bytes =
        DivideUp(x.shape.Back(), block_depth) * (block_depth + 1) * kernels_.depth_bytes;
    const int64_t sums = RoundUp(std::min(columns_, kStripColumns), kBlockGrain) * kernels_.tile_rows;
    State state{.rows = rows,
                .x = {nullptr, RowStrideOf(x).value(), HasContiguousRows(x) ? 1 : x.strides.Back()},
                .task_strips = DivideUp(weights_.Strips(), parts),
                .tile_bytes = RoundUp<size_t>(tile_bytes, kMemoryAlignment)};
    state.worker_bytes = state.tile_bytes + sums * sizeof(float);
    if (tensors.HasInput(In::kResidual)) {
      state.residual_stride = RowStrideOf(tensors.Input(In::kResidual)).value();
    }
    ExecutionData data{.kernel = Kernel(), .scratch_bytes = workers * state.worker_bytes};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const final {
    const State& state = data.State<State>();
    const int64_t parts = DivideUp(weights_.Strips(), state.task_strips);
    const int64_t cost = (weights_.Size().steps + weights_.Size().groups) / parts *
                         std::min(state.rows + kBlockGrain, kernels_.tile_rows) / 2;
    ForEachItem(context, DivideUp(state.rows, kernels_.tile_rows) * parts, cost,
                [&](int64_t task, size_t worker) {
                  const int64_t row = task / parts * kernels_.tile_rows;
                  const int64_t strip = task % parts * state.task_strips;
                  RunTask({tensors, state, PackTile(tensors, data, row, worker), row, strip,
                           std::min(strip + state.task_strips, weights_.Strips())});
                });
  }

 protected:
  struct State {
    int64_t rows;
    AnyMatrix x;
    int64_t residual_stride;
    int64_t task_strips;
    size_t tile_bytes;
    size_t worker_bytes;
  };

  struct Task {
    const WorkingMemDescriptor& tensors;
    const State& state;
    PrunedTile tile;
    int64_t row;
    int64_t first_strip;
    int64_t end_strip;
  };

  /// Calls `multiply(strip, its first column)` for each of the task's strips, with all set that floats need.
  template <class Multiply>
  void ForEachStrip(const Task& task, const Multiply& multiply) const {
    for (int64_t index = task.first_strip; index < task.end_strip; ++index) {
      PrunedStrip strip = weights_.Strip(index);
      strip.is_transposed = is_transposed_ && task.state.rows > 1;
      strip.sums =
          reinterpret_cast<float*>(static_cast<std::byte*>(task.tile.packed) + task.state.tile_bytes);
      const int64_t column = index * kStripColumns;
      const PlannedTensor& output = task.tensors.Output();
      auto* y = reinterpret_cast<float*>(AddressOf(
          output, strip.is_transposed ? column * task.state.rows + task.row : task.row * columns_ + column));
      strip.y = strip.is_transposed ? Destination{y, strip.columns, task.tile.rows, task.state.rows}
                                    : Destination{y, task.tile.rows, strip.columns, columns_};
      Epilogue epilogue = EpilogueOf(task.tensors, activation_);
      epilogue.residual.row_stride = task.state.residual_stride;
      strip.epilogue = MoveEpilogue(epilogue, task.row * task.state.residual_stride, column);
      multiply(strip, column);
    }
  }

  virtual void RunTask(const Task& task) const = 0;

  void MultiplyStrip(const Task& task, const PrunedStrip& strip) const {
    (task.tile.rows <= kernels_.few_rows ? kernels_.multiply_few : kernels_.multiply)(task.tile, strip);
  }

 private:
  PrunedTile PackTile(const WorkingMemDescriptor& tensors, const ExecutionData& data, int64_t row,
                      size_t worker) const {
    const State& state = data.State<State>();
    const PlannedTensor& x = tensors.Input(In::kX);
    const PrunedTile tile{std::min(kernels_.tile_rows, state.rows - row), x.shape.Back(),
                          weights_.Size().block_depth,
                          static_cast<std::byte*>(data.scratch) + worker * state.worker_bytes};
    const auto pack = tile.rows <= kernels_.few_rows ? kernels_.pack_few : kernels_.pack;
    pack(FindIntegerType(x.type).value_or(IntegerType::kInt32),
         {AddressOf(x, row * state.x.row_stride), state.x.row_stride, state.x.column_stride}, tile);
    return tile;
  }

  const PrunedKernels& kernels_;
  PrunedWeights weights_;
  int64_t columns_;
  bool is_transposed_;
  UnaryFunction activation_;
};

class PrunedFloatProduct final : public PrunedProduct {
 public:
  PrunedFloatProduct(const Offer& offer, const WeightMatrix& weights)
      : PrunedProduct(offer, "pruned", weights) {}

 private:
  void RunTask(const Task& task) const override {
    ForEachStrip(task, [&](PrunedStrip& strip, int64_t /*column*/) {
      if (strip.is_transposed) {
        // Along the result's rows, the bias is like a residual of one column.
        strip.epilogue.residual = {std::exchange(strip.epilogue.bias, nullptr), 1, 0};
      }
      MultiplyStrip(task, strip);
    });
  }
};

class PrunedIntegerProduct final : public PrunedProduct {
 public:
  PrunedIntegerProduct(const Offer& offer, const WeightMatrix& weights)
      : PrunedProduct(offer, "pruned_integer", weights) {}

 private:
  /// The zero points and scales of a tile's rows.
  struct RowParameters {
    std::array<int32_t, kMostTileRows> zero_points{};
    std::array<float, kMostTileRows> scales{};
  };

  /// Calls `take(row of the tile, offset)` with the element of `parameter` that each row has.
  template <class Take>
  static void ForEachRow(const Task& task, const PlannedTensor& parameter, const Take& take) {
    Shape shape = task.tensors.Input(In::kX).shape;
    shape[shape.Rank() - 1] = 1;
    const Strides strides = BroadcastTo(parameter, shape).strides;
    const bool varies = parameter.shape.Elements() > 1;
    Shape index = shape;
    int64_t rest = task.row;
    for (size_t axis = shape.Rank(); varies && axis-- > 0; rest /= shape[axis]) {
      index[axis] = rest % shape[axis];
    }
    for (int64_t row = 0; row < task.tile.rows; ++row) {
      take(row, varies ? OffsetOf(strides, index) : 0);
      if (varies) {
        NextIndex(index, shape);
      }
    }
  }

  static RowParameters ParametersOf(const Task& task) {
    const PlannedTensor& zero = task.tensors.Input(In::kZeroOfX);
    const PlannedTensor& scale = task.tensors.Input(In::kScaleOfX);
    const uint8_t sign_bit = zero.type == DataType::kInt8 ? kUnsignedShift : 0;
    RowParameters rows;
    ForEachRow(task, zero, [&](int64_t row, int64_t at) {
      rows.zero_points[row] = zero.As<const uint8_t>()[at] ^ sign_bit;
    });
    ForEachRow(task, scale, [&](int64_t row, int64_t at) { rows.scales[row] = scale.As<const float>()[at]; });
    return rows;
  }

  void RunTask(const Task& task) const override {
    const RowParameters rows = ParametersOf(task);
    const PlannedTensor& scales = task.tensors.Input(In::kScaleOfWeights);
    const int64_t scale_stride = scales.shape.Elements() > 1 ? 1 : 0;
    ForEachStrip(task, [&](PrunedStrip& strip, int64_t column) {
      const Epilogue& epilogue = strip.epilogue;
      const Destination& y = strip.y;
      strip.zero_points = rows.zero_points.data();
      strip.end = {.kind = ResultKind::kReals,
                   .row_scales = {rows.scales.data(), 1},
                   .column_scales = {scales.As<const float>() + column * scale_stride, scale_stride},
                   .bias = epilogue.bias,
                   .residual = epilogue.residual,
                   .y = y.data,
                   .y_stride = y.row_stride};
      if (strip.is_transposed) {
        std::swap(strip.end.row_scales, strip.end.column_scales);
      }
      const bool is_quantized = task.tensors.HasInput(In::kZeroOfY);
      if (is_quantized) {
        strip.end.kind = ResultKind::kQuantized;
        strip.end.rounding = RoundingOf(task.tensors.Input(In::kZeroOfY), epilogue.activation);
      }
      MultiplyStrip(task, strip);
      if (!is_quantized && epilogue.activation.op != UnaryOp::kIdentity) {
        Table().unary(epilogue.activation, {y.data, y.row_stride, 1}, y);
      }
    });
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreatePruned(const Offer& offer) {
  const NodeInfo& node = offer.node;
  const bool has_floats = node.op == "PrunedMatMul";
  if (!has_floats && (node.op != "PrunedQuantizedMatMul" || !IsByte(node.inputs[In::kX].type->element))) {
    return nullptr;
  }
  const std::optional<WeightMatrix> weights = WeightsOf(node);
  if (!weights) {
    return nullptr;
  }
  std::unique_ptr<IWorkload> pruned;
  if (has_floats) {
    pruned = std::make_unique<PrunedFloatProduct>(offer, *weights);
  } else {
    pruned = std::make_unique<PrunedIntegerProduct>(offer, *weights);
  }
  return node.attributes.Int("or_plain") != 0 ? WithPlainProduct(offer, std::move(pruned))
                                              : std::move(pruned);
}

}  // namespace plait::cpu

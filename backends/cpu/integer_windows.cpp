/// Convolution and pooling of 8-bit images.
#include <cstring>

#include "backends/cpu/integer_gemm.hpp"
#include "backends/cpu/quantized.hpp"
#include "graph/ops/window.hpp"

namespace plait::cpu {
namespace {

/// The pixel of a tap that lies in the padding.
constexpr int64_t kPadding = -1;

/// Calls `visit(input pixel)` for each tap of an output pixel, in the order of the weights. Pixels are
/// counted through the whole batch.
template <class Visit>
void ForEachTap(const Window& window, int64_t pixel, const Visit& visit) {
  std::array<int64_t, kMaxSpatialRank> origin{};
  for (size_t axis = kMaxSpatialRank; axis-- > 0; pixel /= window[axis].output) {
    origin[axis] = pixel % window[axis].output * window[axis].stride - window[axis].pad_begin;
  }
  const auto along = [&](size_t axis, int64_t outer, const auto& inner) {
    const WindowAxis& geometry = window[axis];
    for (int64_t tap = 0; tap < geometry.kernel; ++tap) {
      const int64_t position = origin[axis] + tap * geometry.dilation;
      const bool is_inside = outer != kPadding && position >= 0 && position < geometry.input;
      inner(is_inside ? outer * geometry.input + position : kPadding);
    }
  };
  along(0, pixel, [&](int64_t plane) { along(1, plane, [&](int64_t line) { along(2, line, visit); }); });
}

int64_t PixelsOf(const PlannedTensor& tensor) {
  return SizeOfAxes(tensor.shape, 0, tensor.shape.Rank() - 1);
}

/// A matrix product for each group, whose rows are gathered from the input strip by strip.
class IntegerConv final : public Workload {
 public:
  explicit IntegerConv(const Offer& offer)
      : Workload(offer.kernels, "integer_conv"),
        attributes_(offer.node.attributes),
        groups_(attributes_.Int("groups")),
        packed_(PackWeights(offer)) {}

  bool OwnsInput(size_t input) const override { return input == kWeights && packed_ != nullptr; }
  bool AcceptsStrides(size_t input, const PlannedTensor& /*tensor*/) const override {
    return input > kWeights;
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const Shape& weights = tensors.Input(kWeights).shape;
    const IntegerGemm gemm(Table(), PixelsOf(tensors.Output()), DepthOf(weights), weights[0] / groups_,
                           packed_ != nullptr);
    ExecutionData data{.kernel = Kernel(), .scratch_bytes = gemm.ScratchBytes(workers)};
    data.SetState(State{gemm, ConvWindow(attributes_, tensors.Input(kX).shape, weights)});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const IntegerGemm& gemm = state.gemm;
    const ByteMatrix x = ByteMatrix::Of(tensors.Input(kX), 0, tensors.Input(kX).shape.Back(), 1);
    const int32_t zero_point = ByteMatrix::Of(tensors.Input(kZeroOfX), 0, 0, 0).At(0, 0);
    const int64_t channels = x.row_stride / groups_;
    ForEachItem(context, groups_ * gemm.Tasks(), gemm.TaskCost(), [&](int64_t item, size_t worker) {
      const int64_t group = item / gemm.Tasks();
      const auto gather = [&](int64_t row, int16_t* to) {
        ForEachTap(state.window, row, [&](int64_t pixel) {
          if (pixel == kPadding) {
            std::fill_n(to, channels, 0);
          } else {
            Table().integer->widen(x.data + pixel * x.row_stride + group * channels, x.is_signed, zero_point,
                                   channels, to);
          }
          to += channels;
        });
      };
      gemm.Multiply(item % gemm.Tasks(), OperandsOf(tensors, group), data.scratch, worker, gather);
    });
  }

 private:
  enum Input : size_t { kX, kWeights, kZeroOfX, kZeroOfWeights };

  struct State {
    IntegerGemm gemm;
    Window window;
  };

  static int64_t DepthOf(const Shape& weights) { return SizeOfAxes(weights, 1, weights.Rank()); }

  const int8_t* PackWeights(const Offer& offer) const {
    const Operand& weights = offer.node.inputs[kWeights];
    if (weights.constant == nullptr) {
      return nullptr;
    }
    const Shape shape = weights.type->StaticShape().value();
    const ByteMatrix first{static_cast<const uint8_t*>(weights.constant),
                           weights.type->element == DataType::kInt8, 1, DepthOf(shape)};
    return PackConstant(offer, first, groups_, DepthOf(shape), shape[0] / groups_);
  }

  IntegerOperands OperandsOf(const WorkingMemDescriptor& tensors, int64_t group) const {
    const PlannedTensor& weights = tensors.Input(kWeights);
    const PlannedTensor& zeros = tensors.Input(kZeroOfWeights);
    const int64_t depth = DepthOf(weights.shape);
    const int64_t columns = weights.shape[0] / groups_;
    const int64_t first = group * columns;
    IntegerOperands operands{
        .zero_points = ByteMatrix::Of(zeros, first * zeros.strides.Back(), 0, zeros.strides.Back()),
        .c = tensors.Output().As<int32_t>() + first,
        .c_stride = weights.shape[0]};
    if (packed_ != nullptr) {
      operands.packed = packed_ + group * PackedBytes(Table(), depth, columns);
    } else {
      operands.b = ByteMatrix::Of(weights, first * depth, 1, depth);
    }
    return operands;
  }

  Attributes attributes_;
  int64_t groups_;
  const int8_t* packed_;
};

class IntegerMaxPool final : public Workload {
 public:
  explicit IntegerMaxPool(const Offer& offer)
      : Workload(offer.kernels, "integer_pool.max"), attributes_(offer.node.attributes) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const int64_t channels = tensors.Output().shape.Back();
    const ByteMatrix x = ByteMatrix::Of(tensors.Input(0), 0, channels, 1);
    const Window window = PoolWindow(attributes_, tensors.Input(0).shape);
    ForEachItem(context, PixelsOf(tensors.Output()), channels, [&](int64_t item, size_t /*worker*/) {
      uint8_t* y = tensors.Output().As<uint8_t>() + item * channels;
      std::memset(y, x.is_signed ? INT8_MIN : 0, channels);
      ForEachTap(window, item, [&](int64_t pixel) {
        if (pixel != kPadding) {
          Table().integer->raise(x.data + pixel * channels, x.is_signed, channels, y);
        }
      });
    });
  }

 private:
  Attributes attributes_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateIntegerConv(const Offer& offer) {
  return std::make_unique<IntegerConv>(offer);
}

std::unique_ptr<IWorkload> CreateIntegerMaxPool(const Offer& offer) {
  return std::make_unique<IntegerMaxPool>(offer);
}

}  // namespace plait::cpu

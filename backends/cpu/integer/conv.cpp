/// Convolutions of quantised images.
#include "backends/cpu/integer/gemm.hpp"
#include "backends/cpu/integer/taps.hpp"
#include "core/fail.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

enum Input : size_t { kX, kWeights };

int64_t DepthOf(const Shape& weights) {
  return SizeOfAxes(weights, 1, weights.Rank());
}

/// With a column for each output channel.
ByteMatrix MatrixOf(const void* weights, DataType type, const Shape& shape) {
  return {static_cast<const uint8_t*>(weights), type == DataType::kInt8, 1, DepthOf(shape)};
}

class Convolution : public IntegerProduct {
 public:
  Convolution(const Offer& offer, std::string_view family, const int8_t* packed)
      : IntegerProduct(offer, family, packed), attributes_(offer.node.attributes) {}

  bool AcceptsStrides(size_t input, const PlannedTensor& /*tensor*/) const final {
    return input >= FirstZeroPoint();
  }

 protected:
  Window WindowOf(const WorkingMemDescriptor& tensors) const {
    return ConvWindow(attributes_, tensors.Input(kX).shape, tensors.Input(kWeights).shape);
  }
  /// With a row for each pixel.
  IntegerBlock ImageOf(const WorkingMemDescriptor& tensors) const {
    IntegerBlock block = BlockOf(tensors);
    block.end.residual.row_stride = block.end.residual.data != nullptr ? block.end.y_stride : 0;
    return block;
  }

 private:
  Attributes attributes_;
};

/// A matrix product for each group. Its rows are the pixels of the input, or else are gathered from them.
class DirectConv final : public Convolution {
 public:
  explicit DirectConv(const Offer& offer)
      : Convolution(offer, "integer_conv", PackWeights(offer)),
        groups_(offer.node.attributes.Int("groups")) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const PlannedTensor& x = tensors.Input(kX);
    const Shape& weights = tensors.Input(kWeights).shape;
    const Window window = WindowOf(tensors);
    const bool is_pointwise = std::ranges::all_of(window, [](const WindowAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
    });
    const int64_t row_bytes =
        is_pointwise ? 0 : RoundUp(DepthOf(weights), kDepthGrain) * ElementBytes(x.type);
    const int64_t pixels = PixelsOf(tensors.Output());
    const IntegerGemm gemm(
        Table(), {IntegerTypeOf(x), pixels, pixels, DepthOf(weights), weights[0] / groups_, row_bytes},
        Packed() != nullptr, workers);
    ExecutionData data{.kernel = is_pointwise ? pointwise_ : gathered_,
                       .scratch_bytes = gemm.ScratchBytes(workers)};
    data.SetState(State{gemm, SlidingAxesOf(window), row_bytes});
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const IntegerGemm& gemm = state.gemm;
    const PlannedTensor& weights = tensors.Input(kWeights);
    const int64_t depth = DepthOf(weights.shape);
    const int64_t columns = weights.shape[0] / groups_;
    ForEachItem(context, groups_ * gemm.Tasks(), gemm.TaskCost(), [&](int64_t item, size_t worker) {
      const int64_t group = item / gemm.Tasks();
      IntegerBlock block = ImageOf(tensors);
      Advance(block, 0, group * columns);
      ByteMatrix unpacked;
      if (Packed() != nullptr) {
        block.panels += group * PackedBytes(Table(), depth, columns);
      } else {
        unpacked = MatrixOf(AddressOf(weights, group * columns * depth), weights.type, weights.shape);
      }
      FindRows(tensors, state, group,
               gemm.Prepare(item % gemm.Tasks(), unpacked, data.scratch, worker, block), block);
      Table().integer->multiply(block);
      Activate(block.end, block.rows, block.columns);
    });
  }

 private:
  struct State {
    IntegerGemm gemm;
    SlidingAxes axes;
    int64_t row_bytes;  ///< 0 if nothing is gathered.
  };

  static const int8_t* PackWeights(const Offer& offer) {
    const Operand& weights = offer.node.inputs[kWeights];
    if (weights.constant == nullptr) {
      return nullptr;
    }
    const Shape shape = weights.type->StaticShape().value();
    const int64_t groups = offer.node.attributes.Int("groups");
    return PackConstant(offer, MatrixOf(weights.constant, weights.type->element, shape), groups,
                        DepthOf(shape), shape[0] / groups);
  }

  void FindRows(const WorkingMemDescriptor& tensors, const State& state, int64_t group,
                const IntegerGemm::Task& task, IntegerBlock& block) const {
    const PlannedTensor& x = tensors.Input(kX);
    const int64_t channels = x.shape.Back() / groups_;
    if (state.row_bytes == 0) {
      block.a_stride = x.shape.Back();
      block.a = AddressOf(x, task.first_row * block.a_stride + group * channels);
      return;
    }
    const int32_t padding = ZeroPointOf(tensors.Input(FirstZeroPoint()));
    GatherWindows(
        x, state.axes,
        {task.first_row, block.rows, group * channels, channels, padding, task.gathered, state.row_bytes});
    block.a = task.gathered;
    block.a_stride = state.row_bytes / ElementBytes(x.type);
    // What follows a row meets weights of zero, so the kernel may take whole groups as they lie.
    block.depth = block.b_zero_points.data == nullptr ? block.a_stride : block.depth;
  }

  int64_t groups_;
  std::string pointwise_ = NameOf("integer_conv.pointwise");
  std::string gathered_ = NameOf("integer_conv.gathered");
};

class DepthwiseConv final : public Convolution {
 public:
  explicit DepthwiseConv(const Offer& offer)
      : Convolution(offer, "integer_conv.depthwise", PackWeights(offer)) {}

  static bool Takes(const NodeInfo& node) {
    // The sums of i16 must fit in 32 bits.
    constexpr int64_t kMostWideTaps = 128;
    const Operand& weights = node.inputs[kWeights];
    if (weights.constant == nullptr) {
      return false;
    }
    const Shape shape = weights.type->StaticShape().value();
    return shape[0] > 1 && shape[0] == node.attributes.Int("groups") && shape.Back() == 1 &&
           (IsByte(node.inputs[kX].type->element) || DepthOf(shape) <= kMostWideTaps);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const WindowSpans spans(WindowOf(tensors), tensors);
    ExecutionData data{.kernel = Kernel(), .scratch_bytes = spans.ScratchBytes(workers)};
    data.SetState(spans);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const IntegerBlock image = ImageOf(tensors);
    const PlannedTensor& zero_points = tensors.Input(FirstZeroPoint() + 1);
    const int32_t padding = ZeroPointOf(tensors.Input(FirstZeroPoint()));
    const auto filter = [&](const IntegerWindows& windows, void* spare) {
      ProductEnd end = image.end;
      Advance(end, windows.first_pixel, 0);
      Table().integer->depthwise(
          windows, {image.b_type, Packed(), {zero_points.data, zero_points.strides.Back()}, padding, spare},
          end);
      Activate(end, windows.pixels, windows.channels);
    };
    data.State<WindowSpans>().ForEach(tensors.Input(kX), padding, data.scratch, context, filter);
  }

 private:
  static const int8_t* PackWeights(const Offer& offer) {
    const Operand& weights = offer.node.inputs[kWeights];
    const Shape shape = weights.type->StaticShape().value();
    const ByteMatrix matrix = MatrixOf(weights.constant, weights.type->element, shape);
    const std::string form = Format("integer_taps {}", ToString(*weights.type));
    return static_cast<const int8_t*>(
        offer.context.Pack(weights.constant, form, shape.Elements(), [&](void* packed) {
          for (int64_t i = 0; i < shape.Elements(); ++i) {
            static_cast<int8_t*>(packed)[i] = matrix.Signed(i / shape[0], i % shape[0]);
          }
        }));
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreateIntegerConv(const Offer& offer) {
  if (offer.node.op != "IntegerConv" && offer.node.op != "QuantizedConv") {
    return nullptr;
  }
  const std::optional<Dims>& weights = offer.node.inputs[kWeights].type->dims;
  if (!IntegerProduct::IsExact(offer.node,
                               weights ? Product(std::span(*weights).subspan(1)) : Dim::Dynamic())) {
    return nullptr;
  }
  if (DepthwiseConv::Takes(offer.node)) {
    return std::make_unique<DepthwiseConv>(offer);
  }
  return std::make_unique<DirectConv>(offer);
}

}  // namespace plait::cpu

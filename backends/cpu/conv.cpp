/// Convolutions, as products of their patches or by Winograd's method.
#include <algorithm>

#include "backends/cpu/integer/quantized_panels.hpp"
#include "backends/cpu/patches.hpp"
#include "backends/cpu/planar_conv.hpp"
#include "backends/cpu/window.hpp"
#include "backends/cpu/winograd.hpp"

namespace plait::cpu {
namespace {

class Conv final : public ConvWorkload {
 public:
  explicit Conv(const Offer& offer)
      : ConvWorkload(offer, "conv", PackConvWeights(offer)),
        groups_(offer.node.attributes.Int("groups")),
        may_use_winograd_(Packed() != nullptr && Winograd::MaySuit(offer)),
        may_read_planes_(Packed() != nullptr && SuitsPlanes(offer)) {}
  Conv(const Offer& offer, const QuantizedPanels& weights)
      : ConvWorkload(offer, "conv", nullptr), groups_(1), quantized_(weights) {}

  bool OwnsInput(size_t input) const override {
    return quantized_ ? IsQuantizedInput(input) : ConvWorkload::OwnsInput(input);
  }

  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return input == 0 ? may_read_planes_ && HasPlanes(tensor) : ConvWorkload::AcceptsStrides(input, tensor);
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const Window window = WindowOf(tensors);
    const Shape& output = tensors.Output().shape;
    const int64_t channels = tensors.Input(0).shape.Back();
    const int64_t pixels = SizeOfAxes(output, 1, output.Rank() - 1);
    const ResidualStrides residual = ResidualStridesOf(tensors);
    // The images of a batch are one product, unless the residual's pixels do not run on from one to the next.
    const int64_t products = residual.image == pixels * residual.pixel ? 1 : output[0];

    auto [kind, patches, shape] = ProductOf(window, channels, groups_);
    const bool is_pointwise = kind == ConvProduct::Kind::kPointwise;
    shape.rows = output[0] / products * pixels;
    shape.columns = output.Back() / groups_;
    // Strips skip padding, which would show beside an infinite weight, so theirs must not follow the workers.
    shape.workers = is_pointwise ? workers : 2;

    const Gemm gemm(Table(), shape, Packed() != nullptr);
    ExecutionData data{.kernel = is_pointwise                       ? pointwise_
                                 : kind == ConvProduct::Kind::kRows ? rows_
                                                                    : direct_,
                       .scratch_bytes = gemm.ScratchBytes(workers)};
    State state{gemm, patches, products, residual, is_pointwise};
    if (may_use_winograd_ && Winograd::Suits(window, channels, shape.columns)) {
      const Winograd winograd(Table(), window, output[0], channels, shape.columns, workers);
      // Even if it does not gain here, a handle that is reserved for this shape may run one where it does.
      data.scratch_bytes = winograd.ScratchBytes(workers);
      if (products == 1 && winograd.Gains()) {
        data.kernel = winograd_;
        state.winograd = winograd;
      }
    }
    if (const PlannedTensor& x = tensors.Input(0);
        may_read_planes_ && HasPlanes(x) && (!x.IsDense() || window[2].output >= kLeastPlanarPixels)) {
      data.kernel = planar_;
      state.reads_planes = true;
      state.patches.line = SlidingAxisOf(window[2]);
    }
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    if (state.reads_planes) {
      return ConvolvePlanes(Table(), tensors, state.patches.height, state.patches.line, Packed(),
                            EpilogueOf(tensors, ActivationFunction()), context);
    }
    const Gemm& gemm = state.gemm;
    if (state.winograd) {
      Patches patches = state.patches;
      patches.input = tensors.Input(0).As<const float>();
      const GemmOperands operands = OperandsOf(tensors, state, 0, 0);
      return context.ParallelFor(state.winograd->Tasks(), [&](int64_t task, size_t worker) {
        state.winograd->Convolve(task, gemm, patches, operands, data.scratch, worker);
      });
    }
    const Shape& input = tensors.Input(0).shape;
    const int64_t image_size = SizeOfAxes(input, 1, input.Rank());
    ForEachItem(context, state.products * groups_ * gemm.Tasks(), gemm.TaskCost(),
                [&](int64_t item, size_t worker) {
                  const int64_t task = item % gemm.Tasks();
                  const int64_t group = item / gemm.Tasks() % groups_;
                  const int64_t image = item / gemm.Tasks() / groups_;
                  const int64_t channel = group * (input.Back() / groups_);
                  const float* x = tensors.Input(0).As<const float>() + image * image_size;
                  const GemmOperands operands = OperandsOf(tensors, state, image, group);
                  float* scratch = gemm.ScratchOf(data.scratch, worker);
                  if (state.is_pointwise) {
                    gemm.Multiply(task, x + channel, input.Back(), operands, scratch);
                  } else {
                    Patches patches = state.patches;
                    patches.input = x;
                    patches.line.pad -= channel;
                    gemm.Convolve(task, patches, operands, scratch);
                  }
                });
  }

 private:
  struct State {
    Gemm gemm;
    Patches patches;
    int64_t products;
    ResidualStrides residual;
    bool is_pointwise;
    bool reads_planes = false;  ///< Then a line of `patches` is the width alone.
    std::optional<Winograd> winograd;
  };

  GemmOperands OperandsOf(const WorkingMemDescriptor& tensors, const State& state, int64_t image,
                          int64_t group) const {
    const PlannedTensor& weights = tensors.Input(1);
    const PlannedTensor& output = tensors.Output();
    const int64_t depth = SizeOfAxes(weights.shape, 1, weights.shape.Rank());
    const int64_t columns = output.shape.Back() / groups_;
    GemmOperands operands{.c = output.As<float>() + image * output.strides[0] + group * columns,
                          .c_stride = output.shape.Back(),
                          .epilogue = MoveEpilogue(EpilogueOf(tensors, ActivationFunction()),
                                                   image * state.residual.image, group * columns)};
    operands.epilogue.residual.row_stride = state.residual.pixel;
    if (quantized_) {
      operands.quantized = &*quantized_;
    } else if (Packed() != nullptr) {
      operands.packed = Packed() + group * PackedSize(Table(), depth, columns);
    } else {
      operands.b = {weights.As<const float>() + group * columns * depth, 1, depth};
    }
    return operands;
  }

  int64_t groups_;
  bool may_use_winograd_ = false;
  bool may_read_planes_ = false;
  std::optional<QuantizedPanels> quantized_;
  std::string pointwise_ = NameOf("conv.pointwise");
  std::string rows_ = NameOf("conv.rows");
  std::string direct_ = NameOf("conv.direct");
  std::string planar_ = NameOf("conv.planar");
  std::string winograd_ = NameOf("conv.winograd");
};

}  // namespace

std::unique_ptr<IWorkload> CreateConv(const Offer& offer) {
  if (offer.node.op == "WeightOnlyConv" && offer.node.attributes.Int("groups") == 1) {
    const std::optional<QuantizedPanels> weights = PackQuantized(offer);
    return weights ? std::make_unique<Conv>(offer, *weights) : nullptr;
  }
  return offer.node.op == "Conv" ? std::make_unique<Conv>(offer) : nullptr;
}

}  // namespace plait::cpu

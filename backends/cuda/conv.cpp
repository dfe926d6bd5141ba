/// Convolution as a product of matrices: the pixels' windows times the weights, with the groups as the batch.
#include <algorithm>

#include "backends/cuda/kernels/unfold.hpp"
#include "backends/cuda/multiplier.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

/// More windows than fit in this are unfolded and multiplied a part at a time.
constexpr int64_t kMostUnfoldedBytes = int64_t{128} << 20;

bool IsSurelyNotPointwise(const NodeInfo& node) {
  const std::optional<Shape> weights = node.inputs[1].type->StaticShape();
  const auto is_over_one = [](int64_t size) { return size > 1; };
  return std::ranges::any_of(node.attributes.Ints("strides"), is_over_one) ||
         (weights && std::any_of(weights->begin() + 1, weights->end() - 1, is_over_one));
}

class Conv final : public Workload {
 public:
  explicit Conv(const Offer& offer)
      : Workload("conv.cublas"),
        attributes_(offer.node.attributes),
        groups_(attributes_.Int("groups")),
        always_unfolds_(IsSurelyNotPointwise(offer.node)),
        multiplier_(offer),
        unfold_(
            offer.Build<kernel::UnfoldParams>({"unfold", Format("Unfold<{}>", NameOf(offer.OutputType()))})) {
  }

  // Where only some shapes unfolded, the plan for the largest might lack the scratch that another needs.
  bool AcceptsStrides(size_t input, const PlannedTensor& /*tensor*/) const override {
    return input == 0 && always_unfolds_;
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const PlannedTensor& x = tensors.Input(0);
    const Shape& weights = tensors.Input(1).shape;
    const Shape& output = tensors.Output().shape;
    Geometry geometry{.window = ConvWindow(attributes_, x.shape, weights),
                      .pixels = output.Elements() / output.Back(),
                      .depth = weights.Elements() / weights[0]};
    geometry.unfolds = always_unfolds_ || !IsPointwise(geometry.window);
    const int64_t row_bytes = std::max<int64_t>(groups_ * geometry.depth * ElementBytes(x.type), 1);
    geometry.part = geometry.unfolds ? std::clamp<int64_t>(kMostUnfoldedBytes / row_bytes, 1, geometry.pixels)
                                     : geometry.pixels;

    ScratchParts scratch;
    Divide(tensors, geometry, scratch);
    ExecutionData data{.kernel = geometry.unfolds ? "conv.unfold.cublas" : Kernel(),
                       .scratch_bytes = scratch.Bytes()};
    data.SetState(geometry);
    return data;
  }

 private:
  struct Geometry {
    Window window;
    int64_t pixels = 0;
    int64_t depth = 0;  ///< The taps times the channels of a group.
    int64_t part = 0;   ///< The pixels of one product.
    bool unfolds = false;
  };
  struct Scratch {
    PlannedTensor windows;
    Multiplier::Scratch multiplier;
  };

  Scratch Divide(const WorkingMemDescriptor& tensors, const Geometry& geometry, ScratchParts& scratch) const {
    const PlannedTensor& x = tensors.Input(0);
    return {geometry.unfolds ? scratch.Take(x.type, {geometry.part, groups_, geometry.depth}) : x,
            multiplier_.Reserve(geometry.part * tensors.Output().shape.Back(), scratch)};
  }

  void Unfold(const PlannedTensor& x, const Geometry& geometry, int64_t first, int64_t pixels, void* windows,
              Stream& stream) const {
    constexpr int64_t kPack = kernel::kUnfoldPack;
    const int64_t group_channels = x.shape.Back() / groups_;
    const bool is_packed = group_channels % kPack == 0 && x.strides.Back() == 1 &&
                           IsAlignedTo(x.data, kPack * ElementBytes(x.type)) &&
                           std::all_of(x.strides.begin(), x.strides.end() - 1,
                                       [](int64_t stride) { return stride % kPack == 0; });
    const int64_t count = pixels * groups_ * geometry.depth / (is_packed ? kPack : 1);
    if (count > 0) {
      stream.LaunchOver(unfold_, count,
                        {windows, x.data, WindowOver(geometry.window, x), first, count, groups_,
                         group_channels, is_packed ? 1 : 0});
    }
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    const Geometry& geometry = data.State<Geometry>();
    ScratchParts parts(data.scratch);
    const Scratch scratch = Divide(tensors, geometry, parts);
    const PlannedTensor& weights = tensors.Input(1);
    const int64_t depth = geometry.depth;
    const int64_t channels = tensors.Output().shape.Back();
    const int64_t columns = channels / groups_;

    for (int64_t first = 0; first < geometry.pixels; first += geometry.part) {
      const int64_t pixels = std::min(geometry.part, geometry.pixels - first);
      if (geometry.unfolds) {
        Unfold(tensors.Input(0), geometry, first, pixels, scratch.windows.data, stream);
      }
      const auto by_group = [&](const PlannedTensor& tensor, int64_t pixel_stride) {
        return PlannedTensor{tensor.type,
                             {groups_, pixels, columns},
                             {columns, pixel_stride, 1},
                             tensor.As<std::byte>() + first * pixel_stride * ElementBytes(tensor.type)};
      };
      const auto term = [&](size_t input, int64_t pixel_stride) {
        return tensors.HasInput(input) ? std::optional(by_group(tensors.Input(input), pixel_stride))
                                       : std::nullopt;
      };
      multiplier_.Run({{scratch.windows.type,
                        {groups_, pixels, depth},
                        {depth, groups_ * depth, 1},
                        scratch.windows.data},
                       {weights.type, {groups_, depth, columns}, {columns * depth, 1, depth}, weights.data},
                       by_group(tensors.Output(), channels),
                       term(kBiasInput, 0),
                       term(kResidualInput, channels)},
                      scratch.multiplier, stream);
    }
  }

  Attributes attributes_;
  int64_t groups_;
  bool always_unfolds_;
  Multiplier multiplier_;
  KernelOf<kernel::UnfoldParams> unfold_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateConv(const Offer& offer) {
  return offer.node.op == "Conv" && IsSingleOrHalf(offer.OutputType()) ? std::make_unique<Conv>(offer)
                                                                       : nullptr;
}

}  // namespace plait::cuda

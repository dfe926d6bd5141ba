#include <algorithm>

#include "backends/cpu/workload.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// Calls `kernel(x, y)` on shares of the rows of `length` elements.
template <class Kernel>
void ForEachRows(const WorkingMemDescriptor& tensors, int64_t length, const RunContext& context,
                 const Kernel& kernel) {
  const PlannedTensor& y = tensors.Output();
  ForEachShare(context, y.shape.Elements() / length, length,
               [&](int64_t begin, int64_t end, size_t /*worker*/) {
                 kernel(tensors.Input(0).As<const float>() + begin * length,
                        Destination{y.As<float>() + begin * length, end - begin, length, length});
               });
}

class Softmax final : public Workload {
 public:
  explicit Softmax(const Offer& offer)
      : Workload(offer.kernels, "softmax"), axis_(offer.node.attributes.Int("axis")) {}

  bool CanOverwrite(size_t /*input*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    return {.kernel = InnerSize(tensors.Output().shape) == 1 ? rows_ : columns_};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const Shape& shape = tensors.Output().shape;
    const size_t axis = FromFront(axis_, shape.Rank());
    const int64_t length = shape[axis];
    const int64_t inner = InnerSize(shape);
    if (inner == 1) {
      return ForEachRows(tensors, length, context, Table().softmax_rows);
    }
    constexpr int64_t kPieceColumns = 256;
    const int64_t width = std::min(inner, kPieceColumns);
    const int64_t pieces = DivideUp(inner, width);
    ForEachItem(
        context, SizeOfAxes(shape, 0, axis) * pieces, length * width, [&](int64_t item, size_t /*worker*/) {
          const int64_t column = item % pieces * width;
          const int64_t offset = item / pieces * length * inner + column;
          Table().softmax_columns(
              tensors.Input(0).As<const float>() + offset,
              {tensors.Output().As<float>() + offset, length, std::min(width, inner - column), inner});
        });
  }

 private:
  int64_t InnerSize(const Shape& shape) const {
    return SizeOfAxes(shape, FromFront(axis_, shape.Rank()) + 1, shape.Rank());
  }

  int64_t axis_;
  std::string rows_ = NameOf("softmax.rows");
  std::string columns_ = NameOf("softmax.columns");
};

class LayerNorm final : public Workload {
 public:
  explicit LayerNorm(const Offer& offer)
      : Workload(offer.kernels, "layer_norm"),
        epsilon_(static_cast<float>(offer.node.attributes.Float("epsilon"))) {}

  bool CanOverwrite(size_t input) const override { return input == 0; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    ForEachRows(tensors, tensors.Output().shape.Back(), context, [&](const float* x, const Destination& y) {
      Table().layer_norm(x, OptionalInput(tensors, 1), OptionalInput(tensors, 2), epsilon_, y);
    });
  }

 private:
  float epsilon_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateNormalization(const Offer& offer) {
  if (offer.node.op == "Softmax") {
    return std::make_unique<Softmax>(offer);
  }
  return offer.node.op == "LayerNorm" ? std::make_unique<LayerNorm>(offer) : nullptr;
}

}  // namespace plait::cpu

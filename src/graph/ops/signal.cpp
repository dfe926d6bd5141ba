#include "graph/ops/signal.hpp"

#include <algorithm>

#include "core/strides.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

/// The number of points of the transform, given the size of its axis.
Dim DftLength(InferContext& context, Dim size, bool from_half) {
  Dim length = size;
  if (context.Has(2)) {
    context.RequireOneElement(2);
    length = context.List(2).value_or(UnknownDims(1)).front();
  } else if (from_half) {
    length = size.IsKnown() ? Dim(2 * (size.Size() - 1)) : context.Symbols().Affine(size, 2, -2);
  }
  // The limit keeps the square of a length, and the sizes of tables, from overflowing.
  Require(!length.IsKnown() || (length.Size() > 0 && length.Size() <= INT32_MAX),
          "a transform cannot have length {}", length.Size());
  return length;
}

void InferDft(InferContext& context) {
  context.RequireFloat(0);
  context.RequireOneElement(1);
  const Dims* input = context.DimsOf(0);
  if (input == nullptr) {
    return;
  }
  const bool inverse = context.Attrs().Int("inverse") != 0;
  const bool onesided = context.Attrs().Int("onesided") != 0;
  const Dim parts = (*input)[CheckAxis(-1, input->size())];
  Require(!parts.IsKnown() || parts == 1 || parts == 2, "the last axis must have size 1 or 2, not {}",
          parts.Size());
  Require(inverse || !onesided || parts != 2, "a complex signal has no one-sided transform");
  const auto axes = context.Axes(1, input->size());
  Dims& dims = context.Output().dims.emplace(axes ? *input : UnknownDims(input->size()));
  dims.back() = inverse && onesided ? 1 : 2;
  if (axes) {
    const size_t axis = axes->front();
    Require(axis + 1 < dims.size(), "the last axis holds the parts of a number, so it cannot be transformed");
    const Dim length = DftLength(context, dims[axis], inverse && onesided);
    dims[axis] = onesided && !inverse ? context.Symbols().Affine(length, 1, 2, 2) : length;
  }
}

constexpr AttributeDef kDftAttributes[] = {{"inverse"}, {"onesided"}};

constexpr OpDef kOps[] = {
    {.name = "Dft",
     .required_inputs = 2,
     .max_inputs = 3,
     .attributes = kDftAttributes,
     .infer = InferDft,
     .traits = kManyTerms,
     .shape_inputs = {1, 2}},
};

}  // namespace

// Without a given length, it is that of the side that is not one-sided.
DftGeometry::DftGeometry(const WorkingMemDescriptor& tensors)
    : axis(FromFront(IntAt(tensors.Input(1), 0), tensors.Input(0).shape.Rank())),
      length(tensors.HasInput(2) ? IntAt(tensors.Input(2), 0)
                                 : std::max(tensors.Input(0).shape[axis], tensors.Output().shape[axis])),
      lines(tensors.Output().shape) {
  lines[axis] = 1;
  lines[lines.Rank() - 1] = 1;
}

std::span<const OpDef> SignalOps() {
  return kOps;
}

}  // namespace plait

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/strides.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

void InferIdentity(InferContext& context) {
  if (const Dims* dims = context.DimsOf(0)) {
    context.Output().dims = *dims;
  }
  context.SetContents(context.Contents(0));
}

void InferEnsureShape(InferContext& context) {
  const std::vector<int64_t>& sizes = context.Attrs().Ints("sizes");
  Dims dims = context.DimsOfRank(0, Shape(sizes).Rank());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Require(
        sizes[axis] == kDynamic || (sizes[axis] >= 0 && (!dims[axis].IsKnown() || dims[axis] == sizes[axis])),
        "the shape must be {}", ToString(Shape(sizes)));
    dims[axis] = sizes[axis] == kDynamic ? dims[axis] : sizes[axis];
  }
  context.Output().dims = std::move(dims);
  context.SetContents(context.Contents(0));
}

void InferRequire(InferContext& context) {
  context.RequireElement(1, DataType::kBool);
  context.RequireOneElement(1);
  const std::optional<std::vector<int64_t>> holds = AllKnown(context.Contents(1));
  Require(!holds || holds->front() != 0, "{}", context.Attrs().String("message"));
  InferIdentity(context);
  if (!holds) {
    context.SetContents({});  // or it would be folded away
  }
}

/// The size that Reshape's -1 stands for. Symbols that both sides have cancel.
Dim RemainingSize(Dims input, const Dims& others) {
  int64_t divisor = 1;
  for (const Dim other : others) {
    if (other.IsKnown()) {
      divisor = CheckedMultiply(divisor, other.Size());
    } else if (const auto same = std::ranges::find(input, other); same != input.end()) {
      input.erase(same);
    } else {
      return Dim::Dynamic();
    }
  }
  Require(divisor != 0, "the size for -1 is ambiguous, as the other sizes multiply to 0");
  const Dim elements = Product(input);
  if (!elements.IsKnown()) {
    return divisor == 1 ? elements : Dim::Dynamic();
  }
  if (elements.Size() % divisor != 0) {
    // A symbol that cancelled might supply the missing factor.
    Require(!std::ranges::all_of(others, &Dim::IsKnown), "{} elements are no multiple of {}", elements.Size(),
            divisor);
    return Dim::Dynamic();
  }
  return elements.Size() / divisor;
}

void InferReshape(InferContext& context) {
  std::optional<Dims> target = context.List(1);
  if (!target) {
    return;
  }
  const Dims* input = context.DimsOf(0);
  Dims& dims = *target;
  Require(std::ranges::count(dims, Dim(-1)) <= 1, "only one size may be -1");
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Require(dims[axis].Size() >= -1, "the size {} is negative", dims[axis].Size());
    if (context.Attrs().Int("allow_zero") != 0) {
      continue;
    }
    if (!dims[axis].IsKnown() &&
        (input == nullptr || (axis < input->size() && dims[axis] != (*input)[axis]))) {
      dims[axis] = Dim::Dynamic();  // It may turn out to be 0, and so to stand for the input's size.
    } else if (dims[axis] == 0) {
      Require(input == nullptr || axis < input->size(), "the 0 at axis {} has no size to copy", axis);
      dims[axis] = input != nullptr ? (*input)[axis] : Dim::Dynamic();
    }
  }
  if (const auto rest = std::ranges::find(dims, Dim(-1)); rest != dims.end()) {
    Dims others = dims;
    others.erase(others.begin() + (rest - dims.begin()));
    *rest = input != nullptr ? RemainingSize(*input, others) : Dim::Dynamic();
  } else if (input != nullptr) {
    Unify(Product(*input), Product(dims), "the element counts of the input and the new shape");
  }
  context.Output().dims = std::move(target);
  context.SetContents(context.Contents(0));
}

void InferFlatten(InferContext& context) {
  const Dims* input = context.DimsOf(0);
  if (input == nullptr) {
    context.Output().dims = UnknownDims(2);
    return;
  }
  const int64_t axis = context.Attrs().Int("axis");
  const size_t split = axis == std::ssize(*input) ? input->size() : CheckAxis(axis, input->size());
  context.Output().dims = {Product(std::span(*input).first(split)),
                           Product(std::span(*input).subspan(split))};
}

void InferSqueeze(InferContext& context) {
  const Dims* input = context.DimsOf(0);
  const auto axes = input != nullptr ? context.Axes(1, input->size()) : std::nullopt;
  if (!axes || (!context.Has(1) && !AllKnown(*input))) {
    return;
  }
  Dims dims;
  for (size_t axis = 0; axis < input->size(); ++axis) {
    const Dim size = (*input)[axis];
    if (context.Has(1) ? std::ranges::count(*axes, axis) == 0 : size != 1) {
      dims.push_back(size);
    } else {
      Require(size == 1 || !size.IsKnown(), "axis {} has size {}, not 1", axis, size.Size());
    }
  }
  context.Output().dims = std::move(dims);
  context.SetContents(context.Contents(0));
}

void InferUnsqueeze(InferContext& context) {
  const Dims* input = context.DimsOf(0);
  const std::optional<Dims> listed = context.List(1);
  if (input == nullptr || !listed) {
    return;
  }
  Dims dims = UnknownDims(input->size() + listed->size());
  if (const auto axes = context.Axes(1, dims.size())) {
    auto next = input->begin();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      dims[axis] = std::ranges::count(*axes, axis) != 0 ? 1 : *next++;
    }
  }
  context.Output().dims = std::move(dims);
  context.SetContents(context.Contents(0));
}

/// Keeps the order of the elements. Runs of axes on both sides with equal element counts are matched up, and
/// a view exists if each run of the input can be walked with one stride.
std::optional<ViewLayout> ViewReshaped(const Attributes& /*attributes*/,
                                       const WorkingMemDescriptor& tensors) {
  const PlannedTensor& input = tensors.Input(0);
  const Shape& shape = tensors.Output().shape;
  ViewLayout layout{DenseStrides(shape)};
  if (input.IsDense()) {
    return layout;
  }
  size_t from = input.shape.Rank();
  int64_t stride = 0;
  int64_t available = 1;  // the part of the current run that the output's axes have not taken
  for (size_t to = shape.Rank(); to-- > 0;) {
    while (available % shape[to] != 0) {
      --from;
      if (available == 1) {
        stride = input.strides[from];
      } else if (input.shape[from] != 1 && input.strides[from] != stride * available) {
        return std::nullopt;
      }
      available *= input.shape[from];
    }
    layout.strides[to] = stride;
    stride *= shape[to];
    available /= shape[to];
  }
  return layout;
}

size_t PermutedAxis(const std::vector<int64_t>& perm, size_t axis, size_t rank) {
  return perm.empty() ? rank - 1 - axis : static_cast<size_t>(perm[axis]);
}

void InferTranspose(InferContext& context) {
  const std::vector<int64_t>& perm = context.Attrs().Ints("perm");
  Require(perm.size() <= kMaxRank, "perm has {} axes, more than any tensor", perm.size());
  for (int64_t axis = 0; axis < std::ssize(perm); ++axis) {
    Require(std::ranges::count(perm, axis) == 1, "perm must list axis {} once", axis);
  }
  if (perm.empty() && context.DimsOf(0) == nullptr) {
    return;
  }
  const Dims input = perm.empty() ? *context.DimsOf(0) : context.DimsOfRank(0, perm.size());
  Dims& dims = context.Output().dims.emplace();
  for (size_t axis = 0; axis < input.size(); ++axis) {
    dims.push_back(input[PermutedAxis(perm, axis, input.size())]);
  }
}

std::optional<ViewLayout> ViewTransposed(const Attributes& attributes, const WorkingMemDescriptor& tensors) {
  const Strides& strides = tensors.Input(0).strides;
  ViewLayout layout{strides};
  for (size_t axis = 0; axis < strides.Rank(); ++axis) {
    layout.strides[axis] = strides[PermutedAxis(attributes.Ints("perm"), axis, strides.Rank())];
  }
  return layout;
}

struct SliceRange {
  int64_t first;
  int64_t count;
};

SliceRange ClampSlice(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) {
    return {0, 0};
  }
  start += start < 0 ? size : 0;
  end += end < 0 ? size : 0;
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start, 0, last);
  end = std::clamp<int64_t>(end, step > 0 ? 0 : -1, last);
  const int64_t span = step > 0 ? end - start : start - end;
  const int64_t pace = step > 0 ? step : -std::max(step, -size);
  return {start, span > 0 ? DivideUp(span, pace) : 0};
}

Dim SlicedSize(Dim size, Dim start, Dim end, Dim step) {
  if (size.IsKnown() && start.IsKnown() && end.IsKnown() && step.IsKnown()) {
    return ClampSlice(size.Size(), start.Size(), end.Size(), step.Size()).count;
  }
  return start == 0 && step == 1 && end == std::numeric_limits<int64_t>::max() ? size : Dim::Dynamic();
}

void InferSlice(InferContext& context) {
  const std::optional<Dims> starts = context.List(1);
  const std::optional<Dims> ends = context.List(2);
  const Dims* input = context.DimsOf(0);
  if (input == nullptr) {
    return;
  }
  const auto axes = context.Axes(3, input->size());
  const std::optional<Dims> steps = context.Has(4) ? context.List(4) : Dims(axes ? axes->size() : 0, 1);
  if (!starts || !ends || !axes || !steps) {
    context.Output().dims = UnknownDims(input->size());
    return;
  }
  Require(starts->size() == axes->size() && ends->size() == axes->size() && steps->size() == axes->size(),
          "starts, ends, axes and steps differ in length");
  Dims& dims = context.Output().dims.emplace(*input);
  for (size_t i = 0; i < axes->size(); ++i) {
    Require((*steps)[i] != 0, "a step is 0");
    dims[(*axes)[i]] = SlicedSize(dims[(*axes)[i]], (*starts)[i], (*ends)[i], (*steps)[i]);
  }
  const std::optional<Dims> contents = context.Contents(0);
  if (contents && dims.size() == 1 && axes->size() == 1 && AllKnown(starts) && AllKnown(ends) &&
      AllKnown(steps)) {
    const int64_t step = steps->front().Size();
    const SliceRange range =
        ClampSlice(std::ssize(*contents), starts->front().Size(), ends->front().Size(), step);
    Dims kept;
    for (int64_t i = 0; i < range.count; ++i) {
      kept.push_back((*contents)[range.first + i * step]);
    }
    context.SetContents(std::move(kept));
  }
}

std::optional<ViewLayout> ViewSliced(const Attributes& /*attributes*/, const WorkingMemDescriptor& tensors) {
  const PlannedTensor& input = tensors.Input(0);
  const Shape axes = AxesOf(tensors, 3, input.shape.Rank());
  ViewLayout layout{input.strides};
  for (size_t i = 0; i < axes.Rank(); ++i) {
    const size_t axis = axes[i];
    const int64_t step = tensors.HasInput(4) ? IntAt(tensors.Input(4), i) : 1;
    const SliceRange range =
        ClampSlice(input.shape[axis], IntAt(tensors.Input(1), i), IntAt(tensors.Input(2), i), step);
    layout.offset += range.first * input.strides[axis];
    layout.strides[axis] *= range.count > 1 ? step : 1;
  }
  return layout;
}

void InferExpand(InferContext& context) {
  const std::optional<Dims> shape = context.List(1);
  if (!shape) {
    return;
  }
  for (const Dim size : *shape) {
    Require(!size.IsKnown() || size.Size() >= 0, "the size {} is negative", size.Size());
  }
  if (const Dims* input = context.DimsOf(0)) {
    context.Output().dims = context.Broadcast(*input, *shape);
  }
}

std::optional<ViewLayout> ViewExpanded(const Attributes& /*attributes*/,
                                       const WorkingMemDescriptor& tensors) {
  return ViewLayout{BroadcastTo(tensors.Input(0), tensors.Output().shape).strides};
}

constexpr AttributeDef kEnsureShapeAttributes[] = {{"sizes", AttributeType::kInts}};
constexpr AttributeDef kRequireAttributes[] = {{"message", AttributeType::kString}};
constexpr AttributeDef kReshapeAttributes[] = {{"allow_zero"}};
constexpr AttributeDef kFlattenAttributes[] = {{"axis", AttributeType::kInt, 1}};
constexpr AttributeDef kTransposeAttributes[] = {{"perm", AttributeType::kInts}};

constexpr OpDef kOps[] = {
    {.name = "Identity", .infer = InferIdentity, .view = ViewReshaped},
    {.name = "EnsureShape",
     .attributes = kEnsureShapeAttributes,
     .infer = InferEnsureShape,
     .view = ViewReshaped},
    {.name = "Require",
     .required_inputs = 2,
     .max_inputs = 2,
     .attributes = kRequireAttributes,
     .infer = InferRequire,
     .shape_inputs = {1},
     .view = ViewReshaped},
    {.name = "Reshape",
     .required_inputs = 2,
     .max_inputs = 2,
     .attributes = kReshapeAttributes,
     .infer = InferReshape,
     .traits = kRegroupsAxes,
     .shape_inputs = {1},
     .view = ViewReshaped},
    {.name = "Flatten",
     .attributes = kFlattenAttributes,
     .infer = InferFlatten,
     .traits = kRegroupsAxes,
     .view = ViewReshaped},
    {.name = "Squeeze", .max_inputs = 2, .infer = InferSqueeze, .shape_inputs = {1}, .view = ViewReshaped},
    {.name = "Unsqueeze",
     .required_inputs = 2,
     .max_inputs = 2,
     .infer = InferUnsqueeze,
     .shape_inputs = {1},
     .view = ViewReshaped},
    {.name = "Transpose",
     .attributes = kTransposeAttributes,
     .infer = InferTranspose,
     .view = ViewTransposed},
    {.name = "Slice",
     .required_inputs = 4,
     .max_inputs = 5,
     .infer = InferSlice,
     .traits = kAnyAxisOrder | kTakesPart,
     .shape_inputs = {1, 2, 3, 4},
     .axes_input = 3,
     .view = ViewSliced},
    {.name = "Expand",
     .required_inputs = 2,
     .max_inputs = 2,
     .infer = InferExpand,
     .shape_inputs = {1},
     .view = ViewExpanded},
};

}  // namespace

std::span<const OpDef> ViewOps() {
  return kOps;
}

}  // namespace plait

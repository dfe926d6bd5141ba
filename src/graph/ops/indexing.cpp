#include "graph/ops/indexing.hpp"

#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

void RequireIndices(const InferContext& context) {
  Require(context.Element(1) == DataType::kInt64 || context.Element(1) == DataType::kInt32,
          "the indices must be i32 or i64, not {}", ToString(context.Element(1)));
}

/// For operators that write out of order, which two elements in one byte would not survive.
void RequireWholeBytes(const InferContext& context) {
  Require(BitsOf(context.Element(0)) >= 8, "input 0 cannot be {}", ToString(context.Element(0)));
}

/// The one element of a shape input, which may not be negative.
Dim CountOf(const InferContext& context, size_t input) {
  context.RequireOneElement(input);
  const Dim count = context.List(input).value_or(UnknownDims(1)).front();
  Require(!count.IsKnown() || count.Size() >= 0, "the count cannot be {}", count.Size());
  return count;
}

/// The shape of the elements that the indices of GatherElements or ScatterElements pick.
std::optional<Dims> PickedElements(const InferContext& context) {
  RequireIndices(context);
  const Dims* table = context.DimsOf(0);
  const Dims* ranked = table != nullptr ? table : context.DimsOf(1);
  if (ranked == nullptr) {
    return std::nullopt;
  }
  const size_t along = CheckAxis(context.Attrs().Int("axis"), ranked->size());
  Dims picked = context.DimsOfRank(1, ranked->size());
  for (size_t axis = 0; table != nullptr && axis < picked.size(); ++axis) {
    const Dim size = (*table)[axis];
    Require(axis == along || !size.IsKnown() || picked[axis].Size() <= size.Size(),
            "on axis {} the indices have size {}, and the data only {}", axis, picked[axis].Size(),
            size.Size());
  }
  return picked;
}

/// The same for GatherND and ScatterND.
std::optional<Dims> PickedSlices(const InferContext& context, int64_t batch_axes) {
  RequireIndices(context);
  const Dims* table = context.DimsOf(0);
  const Dims* indices = context.DimsOf(1);
  if (table == nullptr || indices == nullptr) {
    return std::nullopt;
  }
  Require(batch_axes >= 0 && batch_axes < std::ssize(*indices) && batch_axes <= std::ssize(*table),
          "data of rank {} and indices of rank {} cannot have {} batch axes", table->size(), indices->size(),
          batch_axes);
  if (!indices->back().IsKnown()) {
    return std::nullopt;
  }
  const int64_t depth = indices->back().Size();
  Require(depth <= std::ssize(*table) - batch_axes, "indices of {} coordinates do not fit data of rank {}",
          depth, table->size());
  Dims picked(indices->begin(), indices->end() - 1);
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    picked[axis] = Unify((*table)[axis], picked[axis], "the batch sizes of the data and the indices");
  }
  picked.insert(picked.end(), table->begin() + batch_axes + depth, table->end());
  return picked;
}

void KeepDims(InferContext& context) {
  if (const Dims* dims = context.DimsOf(0)) {
    context.Output().dims = *dims;
  }
}

void InferScatter(InferContext& context, const std::optional<Dims>& picked) {
  RequireWholeBytes(context);
  context.RequireSameElements({0, 2});
  if (picked) {
    const Dims updates = context.DimsOfRank(2, picked->size());
    for (size_t axis = 0; axis < updates.size(); ++axis) {
      Unify(updates[axis], (*picked)[axis], "the sizes of the updates and of what the indices pick");
    }
    // A node whose output is empty is not run, so its indices would go unchecked.
    const bool is_empty = context.DimsOf(0) != nullptr && std::ranges::count(*context.DimsOf(0), Dim(0)) != 0;
    Require(!is_empty || !std::ranges::all_of(updates, [](Dim dim) { return dim.Size() > 0; }),
            "every index is out of range for an empty tensor");
  }
  KeepDims(context);
}

void InferTopK(InferContext& context) {
  context.Output(1).element = DataType::kInt64;
  RequireWholeBytes(context);
  const Dim count = CountOf(context, 1);
  if (context.DimsOf(0) == nullptr) {
    return;
  }
  Dims dims = *context.DimsOf(0);
  Dim& size = dims[CheckAxis(context.Attrs().Int("axis"), dims.size())];
  Require(!size.IsKnown() || count.Size() <= size.Size(), "an axis of size {} has no top {}", size.Size(),
          count.Size());
  size = count;
  context.Output(0).dims = dims;
  context.Output(1).dims = dims;
}

void InferCumulative(InferContext& context) {
  context.RequireNumber(0);
  RequireWholeBytes(context);
  context.RequireOneElement(1);
  if (const Dims* dims = context.DimsOf(0)) {
    context.Axes(1, dims->size());
  }
  KeepDims(context);
}

void InferNonMaxSuppression(InferContext& context) {
  context.Output().element = DataType::kInt64;
  context.RequireElement(0, DataType::kFloat32);
  context.RequireSameElements({0, 1, 3, 4});
  for (const size_t threshold : {3, 4}) {
    if (context.Has(threshold)) {
      context.RequireOneElement(threshold);
    }
  }
  const Dims boxes = context.DimsOfRank(0, 3);
  const Dims scores = context.DimsOfRank(1, 3);
  Unify(boxes[1], scores[2], "the numbers of boxes and of scores");
  Unify(boxes[2], 4, "the coordinates given and needed for a box");
  context.Output().dims = {Unify(boxes[0], scores[0], "the batch sizes of the boxes and the scores"),
                           scores[1], CountOf(context, 2)};
}

void InferRandom(InferContext& context) {
  context.Output().element = DataType::kFloat32;
  context.Output().dims = context.List(0);
  for (const Dim size : context.Output().dims.value_or(Dims())) {
    Require(!size.IsKnown() || size.Size() >= 0, "a size cannot be {}", size.Size());
  }
}

void InferDet(InferContext& context) {
  context.RequireFloat(0);
  if (const Dims* dims = context.DimsOf(0)) {
    const size_t rows = CheckAxis(-2, dims->size());
    Unify((*dims)[rows], dims->back(), "the numbers of rows and of columns");
    context.Output().dims.emplace(dims->begin(), dims->end() - 2);
  }
}

constexpr AttributeDef kReduction{"reduction", AttributeType::kString, 0, "none|add|mul|min|max"};
constexpr AttributeDef kGatherElementsAttributes[] = {{"axis"}};
constexpr AttributeDef kGatherNDAttributes[] = {{"batch_axes"}};
constexpr AttributeDef kScatterElementsAttributes[] = {{"axis"}, kReduction};
constexpr AttributeDef kScatterNDAttributes[] = {kReduction};
constexpr AttributeDef kTopKAttributes[] = {{"axis", AttributeType::kInt, -1},
                                            {"largest", AttributeType::kInt, 1}};
constexpr AttributeDef kCumulativeAttributes[] = {{"exclusive"}, {"reverse"}};
constexpr AttributeDef kRandomAttributes[] = {{"seed"}};

constexpr OpDef Indexed(std::string_view name, size_t inputs, std::span<const AttributeDef> attributes,
                        void (*infer)(InferContext&), uint32_t traits = 0) {
  return {.name = name,
          .required_inputs = inputs,
          .max_inputs = inputs,
          .attributes = attributes,
          .infer = infer,
          .traits = traits};
}

constexpr OpDef Cumulative(std::string_view name) {
  return {.name = name,
          .required_inputs = 2,
          .max_inputs = 2,
          .attributes = kCumulativeAttributes,
          .infer = InferCumulative,
          .traits = kAnyAxisOrder,
          .shape_inputs = {1},
          .axes_input = 1};
}

constexpr OpDef kOps[] = {
    Indexed(
        "GatherElements", 2, kGatherElementsAttributes,
        [](InferContext& context) { context.Output().dims = PickedElements(context); }, kPicksElements),
    Indexed(
        "GatherND", 2, kGatherNDAttributes,
        [](InferContext& context) {
          context.Output().dims = PickedSlices(context, context.Attrs().Int("batch_axes"));
        },
        kPicksElements),
    Indexed("ScatterElements", 3, kScatterElementsAttributes,
            [](InferContext& context) { InferScatter(context, PickedElements(context)); }),
    Indexed("ScatterND", 3, kScatterNDAttributes,
            [](InferContext& context) { InferScatter(context, PickedSlices(context, 0)); }),
    Cumulative("CumSum"),
    Cumulative("CumProd"),
    {.name = "TopK",
     .required_inputs = 2,
     .max_inputs = 2,
     .outputs = 2,
     .attributes = kTopKAttributes,
     .infer = InferTopK,
     .shape_inputs = {1}},
    {.name = "NonMaxSuppression",
     .required_inputs = 4,
     .max_inputs = 5,
     .infer = InferNonMaxSuppression,
     .traits = kManyTerms,
     .shape_inputs = {2}},
    {.name = "Random", .attributes = kRandomAttributes, .infer = InferRandom, .shape_inputs = {0}},
    {.name = "Det", .infer = InferDet, .traits = kManyTerms},
};

}  // namespace

void FailIndex(int64_t index, size_t axis, int64_t size) {
  Fail(ErrorCode::kInvalidArgument, "index {} is out of range for axis {}, of size {}", index, axis, size);
}

std::span<const OpDef> IndexingOps() {
  return kOps;
}

}  // namespace plait

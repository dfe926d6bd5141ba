#include <cmath>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

void InferShape(InferContext& context) {
  const Dims* dims = context.DimsOf(0);
  context.Output() = {DataType::kInt64, Dims{dims != nullptr ? Dim(std::ssize(*dims)) : Dim::Dynamic()}};
  if (dims != nullptr) {
    context.SetContents(*dims);
  }
}

void InferSize(InferContext& context) {
  context.Output() = {DataType::kInt64, Dims{}};
  if (const Dims* dims = context.DimsOf(0)) {
    context.SetContents(Dims{Product(*dims)});
  }
}

Dim IntegerRangeLength(Dim start, Dim limit, Dim delta) {
  if (!start.IsKnown() || !limit.IsKnown() || !delta.IsKnown()) {
    return Dim::Dynamic();
  }
  Require(delta != 0, "delta is 0");
  const int64_t sign = delta.Size() > 0 ? 1 : -1;
  const int64_t span = CheckedAdd(CheckedMultiply(limit.Size(), sign), CheckedMultiply(start.Size(), -sign));
  return span > 0 ? DivideUp(span, CheckedMultiply(delta.Size(), sign)) : 0;
}

int64_t FloatRangeLength(double start, double limit, double delta) {
  const double length = std::ceil((limit - start) / delta);
  Require(delta != 0 && length < 0x1p62, "the range from {} to {} by {} has no usable length", start, limit,
          delta);
  return length > 0 ? static_cast<int64_t>(length) : 0;
}

void InferRange(InferContext& context) {
  context.RequireNumber(0);
  context.RequireSameElements({0, 1, 2});
  for (size_t input = 0; input < 3; ++input) {
    context.RequireOneElement(input);
  }
  Dim length = Dim::Dynamic();
  if (context.Contents(0) && context.Contents(1) && context.Contents(2)) {
    length = IntegerRangeLength(context.Contents(0)->front(), context.Contents(1)->front(),
                                context.Contents(2)->front());
  } else if (context.Floats(0) && context.Floats(1) && context.Floats(2)) {
    length =
        FloatRangeLength(context.Floats(0)->front(), context.Floats(1)->front(), context.Floats(2)->front());
  }
  context.Output().dims = Dims{length};
}

void InferNonZero(InferContext& context) {
  context.Output().element = DataType::kInt64;
  context.RequireOneElement(1);
  const Dims* dims = context.DimsOf(0);
  const std::optional<Dims> count = context.List(1);
  context.Output().dims = {dims != nullptr ? Dim(std::ssize(*dims)) : Dim::Dynamic(),
                           count ? count->front() : Dim::Dynamic()};
}

constexpr OpDef kOps[] = {
    {.name = "Shape", .infer = InferShape, .traits = kReadsShapeOnly},
    {.name = "Size", .infer = InferSize, .traits = kReadsShapeOnly},
    {.name = "Range", .required_inputs = 3, .max_inputs = 3, .infer = InferRange, .shape_inputs = {0, 1, 2}},
    {.name = "NonZero", .required_inputs = 2, .max_inputs = 2, .infer = InferNonZero, .shape_inputs = {1}},
};

}  // namespace

std::span<const OpDef> ShapeOps() {
  return kOps;
}

}  // namespace plait

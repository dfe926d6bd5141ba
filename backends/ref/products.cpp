#include <algorithm>

#include "backends/ref/activation.hpp"
#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"

namespace plait::ref {
namespace {

/// For each axis of a MatMul's output, how far a step along it moves in `operand`. The output has `batch`
/// leading axes; `own_axis` is where it keeps the operand's rows or columns, which are `own_stride` apart.
Strides StridesInOutput(const PlannedTensor& operand, const Shape& output, size_t batch, size_t own_axis,
                        int64_t own_stride) {
  Strides strides = Shape::Filled(output.Rank(), 0);
  if (operand.shape.Rank() > 1) {
    const Shape leading(std::span(output.begin(), batch));
    std::ranges::copy(BroadcastTo(SubAxes(operand, 0, operand.shape.Rank() - 2), leading).strides,
                      strides.begin());
    strides[own_axis] = own_stride;
  }
  return strides;
}

void MatMul(const Call& call) {
  const PlannedTensor& a = call.Input(0);
  const PlannedTensor& b = call.Input(1);
  const PlannedTensor& y = call.Output();
  const auto second_last = [](const Strides& strides) {
    return strides[std::max<size_t>(strides.Rank(), 2) - 2];
  };
  const size_t rank = y.shape.Rank();
  const size_t batch = rank - (a.shape.Rank() > 1 ? 1 : 0) - (b.shape.Rank() > 1 ? 1 : 0);
  const Strides to_row = StridesInOutput(a, y.shape, batch, batch, second_last(a.strides));
  const Strides to_column = StridesInOutput(b, y.shape, batch, rank - 1, b.strides.Back());
  const int64_t a_step = a.strides.Back();
  const int64_t b_step = second_last(b.strides);
  WithWideType(y.type, [&]<class T>(T) {
    ForEachIndex(y.shape, [&](const Shape& index, int64_t position) {
      const int64_t row = OffsetOf(to_row, index);
      const int64_t column = OffsetOf(to_column, index);
      T sum = 0;
      for (int64_t k = 0; k < a.shape.Back(); ++k) {
        sum = kAdd(sum, kMultiply(Load<T>(a, row + k * a_step), Load<T>(b, column + k * b_step)));
      }
      if constexpr (kIsFloat<T>) {
        sum = ApplyEpilogue(call, index, sum);
      }
      Store(y, position, sum);
    });
  });
}

constexpr KernelDef kKernels[] = {
    {"MatMul", MatMul},
};

}  // namespace

std::span<const KernelDef> ProductKernels() {
  return kKernels;
}

}  // namespace plait::ref

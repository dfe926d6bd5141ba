#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/ref/activation.hpp"
#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "graph/ops/attention.hpp"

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
    ForEachResult(call, [&](const Shape& index, int64_t position) {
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

void SoftmaxInPlace(std::span<double> scores, bool zero_nan) {
  double largest = -std::numeric_limits<double>::infinity();
  for (const double score : scores) {
    largest = kMaximum(largest, score);
  }
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) {
    score = zero_nan && std::isnan(sum) ? 0 : score / sum;
  }
}

/// One matrix of a batch.
class Matrix {
 public:
  Matrix(const PlannedTensor& tensor, const MatrixStrides& strides, const Shape& batch)
      : tensor_(tensor), strides_(strides), start_(OffsetOf(strides.batch, batch)) {}

  double At(int64_t row, int64_t column) const { return Load(tensor_, Offset(row, column)); }
  void Set(int64_t row, int64_t column, double value) const { Store(tensor_, Offset(row, column), value); }

 private:
  int64_t Offset(int64_t row, int64_t column) const {
    return start_ + row * strides_.row + column * strides_.column;
  }

  const PlannedTensor& tensor_;
  const MatrixStrides& strides_;
  int64_t start_;
};

void AttendRow(const Call& call, const AttentionGeometry& geometry, const Shape& batch, int64_t row) {
  const Matrix q(call.Input(0), geometry.q, batch);
  const Matrix k(call.Input(1), geometry.k, batch);
  const Matrix v(call.Input(2), geometry.v, batch);
  const Matrix y(call.Output(), geometry.y, batch);
  const double scale = call.attributes.Float("scale");
  const std::span weights(static_cast<double*>(call.scratch), geometry.keys);
  for (int64_t key = 0; key < geometry.keys; ++key) {
    double sum = 0;
    for (int64_t i = 0; i < geometry.depth; ++i) {
      sum += q.At(row, i) * k.At(i, key);
    }
    weights[key] = scale * sum;
    if (call.HasInput(kMaskInput)) {
      weights[key] += Matrix(call.Input(kMaskInput), geometry.mask, batch).At(row, key);
    }
  }
  SoftmaxInPlace(weights, call.attributes.Int("zero_nan") != 0);
  for (int64_t column = 0; column < geometry.width; ++column) {
    double sum = 0;
    for (int64_t key = 0; key < geometry.keys; ++key) {
      sum += weights[key] * v.At(key, column);
    }
    y.Set(row, column, sum);
  }
}

void Attention(const Call& call) {
  const AttentionGeometry geometry = AttentionGeometryOf(call.attributes, call);
  ForEachIndex(geometry.batch, [&](const Shape& batch, int64_t /*position*/) {
    for (int64_t row = 0; row < geometry.rows; ++row) {
      call.context.CheckInterrupt();
      AttendRow(call, geometry, batch, row);
    }
  });
}

size_t AttentionScratch(const WorkingMemDescriptor& tensors) {
  return ByteSize(DataType::kFloat64, {tensors.Input(2).shape.end()[-2]});
}

constexpr KernelDef kKernels[] = {
    {"Attention", Attention, AttentionScratch},
    {"MatMul", MatMul},
};

}  // namespace

std::span<const KernelDef> ProductKernels() {
  return kKernels;
}

}  // namespace plait::ref

#include <array>
#include <cmath>
#include <utility>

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

/// One sequence of an Lstm's batch, on its way through the steps.
class LstmSequence {
 public:
  static size_t ScratchBytes(const WorkingMemDescriptor& tensors) {
    return 3 * static_cast<size_t>(tensors.Input(kRecurrence).shape[1]) * sizeof(double);
  }

  LstmSequence(const Call& call, int64_t item)
      : call_(call),
        item_(item),
        hidden_(call.Input(kRecurrence).shape[1]),
        h_(static_cast<double*>(call.scratch)),
        next_h_(h_ + hidden_),
        c_(next_h_ + hidden_) {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      h_[unit] = Element(kInitialH, item, unit);
      c_[unit] = Element(kInitialC, item, unit);
    }
  }

  void Run() {
    const Shape& x = call_.Input(kX).shape;
    for (int64_t step = 0; step < x[0]; ++step) {
      Step(step);
      Write(h_, call_.Output(0), step * x[1] + item_);
    }
    Write(h_, call_.Output(1), item_);
    Write(c_, call_.Output(2), item_);
  }

 private:
  enum Input : size_t { kX, kWeights, kRecurrence, kBias, kInitialH, kInitialC };
  enum Gate : int64_t { kInputGate, kOutputGate, kForgetGate, kCellGate };

  /// Zero if the input was left out.
  template <class... Index>
  double Element(Input input, Index... index) const {
    if (!call_.HasInput(input)) {
      return 0;
    }
    const PlannedTensor& tensor = call_.Input(input);
    const int64_t* stride = tensor.strides.begin();
    int64_t offset = 0;
    ((offset += index * *stride++), ...);
    return Load(tensor, offset);
  }

  double Sum(Gate gate, int64_t unit, int64_t step) const {
    const int64_t row = gate * hidden_ + unit;
    double sum = Element(kBias, row);
    for (int64_t k = 0; k < call_.Input(kX).shape[2]; ++k) {
      sum += Element(kWeights, row, k) * Element(kX, step, item_, k);
    }
    for (int64_t k = 0; k < hidden_; ++k) {
      sum += Element(kRecurrence, row, k) * h_[k];
    }
    return sum;
  }

  void Step(int64_t step) {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      c_[unit] = Sigmoid(Sum(kForgetGate, unit, step)) * c_[unit] +
                 Sigmoid(Sum(kInputGate, unit, step)) * std::tanh(Sum(kCellGate, unit, step));
      next_h_[unit] = Sigmoid(Sum(kOutputGate, unit, step)) * std::tanh(c_[unit]);
    }
    std::swap(h_, next_h_);
  }

  void Write(const double* state, const PlannedTensor& output, int64_t row) const {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      Store(output, row * hidden_ + unit, state[unit]);
    }
  }

  const Call& call_;
  int64_t item_;
  int64_t hidden_;
  double* h_;
  double* next_h_;
  double* c_;
};

void Lstm(const Call& call) {
  for (int64_t item = 0; item < call.Input(0).shape[1]; ++item) {
    LstmSequence(call, item).Run();
  }
}

constexpr KernelDef kKernels[] = {
    {"MatMul", MatMul},
    {"Lstm", Lstm, LstmSequence::ScratchBytes},
};

}  // namespace

std::span<const KernelDef> ProductKernels() {
  return kKernels;
}

}  // namespace plait::ref

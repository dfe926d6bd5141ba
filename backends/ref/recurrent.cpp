#include "graph/ops/recurrent.hpp"

#include <algorithm>
#include <utility>

#include "backends/ref/kernel.hpp"
#include "backends/ref/wide.hpp"

namespace plait::ref {
namespace {

using namespace recurrent;

/// One sequence of a batch, on its way through the steps.
class Sequence {
 public:
  using Cell = void (Sequence::*)();

  static size_t ScratchBytes(const WorkingMemDescriptor& tensors) {
    return 3 * static_cast<size_t>(tensors.Input(kR).shape[1]) * sizeof(double);
  }

  Sequence(const Call& call, int64_t item)
      : call_(call),
        settings_(call.attributes),
        item_(item),
        hidden_(call.Input(kR).shape[1]),
        h_(static_cast<double*>(call.scratch)),
        next_h_(h_ + hidden_),
        c_(next_h_ + hidden_) {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      h_[unit] = Element(kFirstH, item, unit);
      c_[unit] = HasCell() ? Element(kFirstC, item, unit) : 0;
    }
  }

  void Run(Cell cell) {
    const Shape& x = call_.Input(kX).shape;
    for (int64_t turn = 0; turn < x[0]; ++turn) {
      call_.context.CheckInterrupt();
      step_ = settings_.reverse ? x[0] - 1 - turn : turn;
      const bool is_live = step_ < LengthOf(call_, item_);
      if (is_live) {
        (this->*cell)();
        std::swap(h_, next_h_);
      }
      Write(is_live ? h_ : nullptr, call_.Output(kEveryH), step_ * x[1] + item_);
    }
    Write(h_, call_.Output(kLastH), item_);
    if (HasCell()) {
      Write(c_, call_.Output(kLastC), item_);
    }
  }

  void Rnn() {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      next_h_[unit] = settings_.candidate(Clip(Sum(0, unit)));
    }
  }

  void Gru() {
    double* reset = c_;
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      reset[unit] = settings_.gate(Clip(Sum(kResetGate, unit)));
      reset[unit] *= settings_.linear_before_reset ? 1 : h_[unit];
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const double bias = Element(kResetBias, unit);
      const double past = settings_.linear_before_reset ? reset[unit] * (FromState(kNewGate, unit, h_) + bias)
                                                        : FromState(kNewGate, unit, reset) + bias;
      const double candidate = settings_.candidate(Clip(FromInput(kNewGate, unit) + past));
      const double update = settings_.gate(Clip(Sum(kUpdateGate, unit)));
      next_h_[unit] = (1 - update) * candidate + update * h_[unit];
    }
  }

  void Lstm() {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const auto gate = [&](LstmGate which) {
        const bool peeps = call_.HasInput(kPeepholes);
        const double peep = peeps ? Element(kPeepholes, which * hidden_ + unit) * c_[unit] : 0;
        return settings_.gate(Clip(Sum(which, unit) + peep));
      };
      const double input = gate(kInputGate);
      const double forget = settings_.input_forget ? 1 - input : gate(kForgetGate);
      c_[unit] = forget * c_[unit] + input * settings_.candidate(Clip(Sum(kCellGate, unit)));
      c_[unit] = std::clamp(c_[unit], -settings_.cell_clip, settings_.cell_clip);
      next_h_[unit] = gate(kOutputGate) * settings_.output(c_[unit]);
    }
  }

 private:
  bool HasCell() const { return call_.outputs.size() > kLastC; }
  double Clip(double x) const { return std::clamp(x, -settings_.clip, settings_.clip); }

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

  double FromInput(int64_t gate, int64_t unit) const {
    const int64_t row = gate * hidden_ + unit;
    double sum = Element(kBias, row);
    for (int64_t k = 0; k < call_.Input(kX).shape[2]; ++k) {
      sum += Element(kW, row, k) * Element(kX, step_, item_, k);
    }
    return sum;
  }

  double FromState(int64_t gate, int64_t unit, const double* state) const {
    double sum = 0;
    for (int64_t k = 0; k < hidden_; ++k) {
      sum += Element(kR, gate * hidden_ + unit, k) * state[k];
    }
    return sum;
  }

  double Sum(int64_t gate, int64_t unit) const { return FromInput(gate, unit) + FromState(gate, unit, h_); }

  /// Zeros, if there is no state.
  void Write(const double* state, const PlannedTensor& output, int64_t row) const {
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      Store(output, row * hidden_ + unit, state != nullptr ? state[unit] : 0.0);
    }
  }

  const Call& call_;
  Settings settings_;
  int64_t item_;
  int64_t hidden_;
  int64_t step_ = 0;
  double* h_;
  double* next_h_;
  double* c_;
};

template <Sequence::Cell kCell>
void Recur(const Call& call) {
  CheckLengths(call);
  for (int64_t item = 0; item < call.Input(kX).shape[1]; ++item) {
    Sequence(call, item).Run(kCell);
  }
}

constexpr KernelDef kKernels[] = {
    {"Rnn", Recur<&Sequence::Rnn>, Sequence::ScratchBytes},
    {"Gru", Recur<&Sequence::Gru>, Sequence::ScratchBytes},
    {"Lstm", Recur<&Sequence::Lstm>, Sequence::ScratchBytes},
};

}  // namespace

std::span<const KernelDef> RecurrentKernels() {
  return kKernels;
}

}  // namespace plait::ref

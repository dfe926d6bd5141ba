#include "backends/ref/activation.hpp"

#include <cmath>
#include <numbers>

#include "backends/ref/wide.hpp"
#include "core/strides.hpp"

namespace plait::ref {
namespace {

double Clip(double x, double low, double high) {
  return kMinimum(kMaximum(x, low), high);
}

double Sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double GeluTanh(double x) {
  constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubicTerm = 0.044715;
  // (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision where tanh nears -1.
  return x * Sigmoid(2 * kSqrtTwoOverPi * (x + kCubicTerm * x * x * x));
}

}  // namespace

double Activate(const Activation& activation, double x) {
  switch (activation.kind) {
    case ActivationKind::kNone:
      break;
    case ActivationKind::kRelu:
      return kMaximum(x, 0.0);
    case ActivationKind::kClip:
      return Clip(x, activation.alpha, activation.beta);
    case ActivationKind::kLeakyRelu:
      return x < 0 ? activation.alpha * x : x;
    case ActivationKind::kSigmoid:
      return Sigmoid(x);
    case ActivationKind::kTanh:
      return std::tanh(x);
    case ActivationKind::kHardSigmoid:
      return Clip(activation.alpha * x + activation.beta, 0, 1);
    case ActivationKind::kHardSwish:
      return x * Clip(x / 6 + 0.5, 0, 1);
    case ActivationKind::kSwish:
      return x * Sigmoid(x);
    case ActivationKind::kGelu:
      return x * (std::erfc(-x / std::numbers::sqrt2) / 2);
    case ActivationKind::kGeluTanh:
      return GeluTanh(x);
  }
  return x;
}

double ApplyEpilogue(const Call& call, const Shape& index, double product) {
  double sum = product;
  for (const size_t input : {kBiasInput, kResidualInput}) {
    if (call.HasInput(input)) {
      const PlannedTensor term = BroadcastTo(call.Input(input), call.Output().shape);
      sum += Load(term, OffsetOf(term.strides, index));
    }
  }
  return Activate(call.activation, sum);
}

}  // namespace plait::ref

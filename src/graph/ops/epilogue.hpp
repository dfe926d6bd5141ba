/// What Conv and MatMul do after their product: y = activation(product + bias + residual).
#pragma once

#include <cstddef>
#include <string_view>

#include <plait/attributes.hpp>

namespace plait {

class InferContext;

inline constexpr size_t kBiasInput = 2;
inline constexpr size_t kResidualInput = 3;

/// Each but the first is also an operator of the same name, with the same `alpha` and `beta`.
enum class ActivationKind {
  kNone,
  kRelu,
  kClip,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kHardSigmoid,
  kHardSwish,
  kSwish,
  kGelu,
  kGeluTanh
};

inline constexpr std::string_view kActivationNames =
    "None|Relu|Clip|LeakyRelu|Sigmoid|Tanh|HardSigmoid|HardSwish|Swish|Gelu|GeluTanh";

struct Activation {
  ActivationKind kind = ActivationKind::kNone;
  double alpha = 0;
  double beta = 0;
};

/// The activation that operator `op` is, or that is fused into it; kNone for any other operator.
Activation ActivationOf(std::string_view op, const Attributes& attributes);

/// For shape functions: checks the epilogue against the output's type, which is already set.
void CheckEpilogue(InferContext& context);

}  // namespace plait

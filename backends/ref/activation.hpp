#pragma once

#include <cstdint>

#include "backends/ref/kernel.hpp"

namespace plait::ref {

double Activate(const Activation& activation, double x);

/// activation(product + bias + residual), for the output element at `index` of a Conv or MatMul.
double ApplyEpilogue(const Call& call, const Shape& index, double product);

}  // namespace plait::ref

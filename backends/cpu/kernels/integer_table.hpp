/// The kernels for quantised tensors, which each instruction set has beside those of table.hpp.
#pragma once

namespace plait::cpu {

struct IntegerKernels {};

}  // namespace plait::cpu

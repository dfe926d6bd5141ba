#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/integer_table.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {

extern constexpr IntegerKernels kIntegerKernels{};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE

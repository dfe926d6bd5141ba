/// The workloads behind CreateQuantized() that have files of their own.
#pragma once

#include "backends/cpu/workload.hpp"

namespace plait::cpu {

std::unique_ptr<IWorkload> CreateIntegerMatMul(const Offer& offer);
std::unique_ptr<IWorkload> CreateIntegerConv(const Offer& offer);
/// For i8 and u8.
std::unique_ptr<IWorkload> CreateIntegerMaxPool(const Offer& offer);

}  // namespace plait::cpu

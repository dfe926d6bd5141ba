/// What an operator is to this backend: a function, and a line in its family's table.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <plait/backend.hpp>

#include "backends/ref/walk.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::ref {

/// One run of one node.
struct Call : WorkingMemDescriptor {
  const Attributes& attributes;
  Activation activation;
  void* scratch;
  const RunContext& context;
};

/// ForEachIndex() over the first output, for an operator whose results each take many steps.
template <class Visit>
void ForEachResult(const Call& call, const Visit& visit) {
  ForEachIndex(call.Output().shape, [&](const Shape& index, int64_t position) {
    call.context.CheckInterrupt();
    visit(index, position);
  });
}

struct KernelDef {
  std::string_view op;
  void (*run)(const Call& call) = nullptr;
  size_t (*scratch_bytes)(const WorkingMemDescriptor& tensors) = nullptr;
  bool accepts_strides = true;
};

/// Null if the operator has none.
const KernelDef* FindKernel(std::string_view op);

std::span<const KernelDef> ElementwiseKernels();
std::span<const KernelDef> IndexingKernels();
std::span<const KernelDef> IntegerKernels();
std::span<const KernelDef> MovementKernels();
std::span<const KernelDef> ProductKernels();
std::span<const KernelDef> PrunedKernels();
std::span<const KernelDef> QuantizationKernels();
std::span<const KernelDef> RecurrentKernels();
std::span<const KernelDef> ReductionKernels();
std::span<const KernelDef> SamplingKernels();
std::span<const KernelDef> SignalKernels();
std::span<const KernelDef> SparseKernels();
std::span<const KernelDef> WeightOnlyKernels();
std::span<const KernelDef> WindowKernels();

}  // namespace plait::ref

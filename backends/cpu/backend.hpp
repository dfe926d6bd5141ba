#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <plait/backend.hpp>

namespace plait::cpu {

struct Kernels;

/// The tuned backend, on the best instruction set that the processor has and that is no higher than `isa`.
/// An empty `isa` means the environment's PLAIT_ISA, or no limit. An unknown one is an error.
/// The options are the runtime's `plugin_options` that begin with "cpu.", without that.
std::unique_ptr<IBackend> CreateBackend(std::string_view isa,
                                        const std::map<std::string, std::string>& options = {});

/// The same, on a table of kernels that the processor must be able to run.
std::unique_ptr<IBackend> CreateBackend(const Kernels& kernels);

/// The instruction sets that this processor has, best first.
std::vector<std::string_view> AvailableIsas();

/// Those that CreateBackend() uses for this limit.
const Kernels& ChooseKernels(std::string_view isa);

}  // namespace plait::cpu

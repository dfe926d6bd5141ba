#pragma once

#include <memory>
#include <string_view>

#include <plait/backend.hpp>

namespace plait::cpu {

/// The tuned backend, on the best instruction set that the processor has and that is no higher than `isa`.
/// An empty `isa` means the environment's PLAIT_ISA, or no limit. An unknown one is an error.
std::unique_ptr<IBackend> CreateBackend(std::string_view isa);

}  // namespace plait::cpu

#pragma once

#include <memory>

#include "runtime/allocations/allocation_table.hpp"
#include "runtime/network_table.hpp"

namespace plait {

/// What a runtime shares with its thread pools, which may outlive it.
struct Engine {
  Engine(std::shared_ptr<const Environment> shared, Clock::duration idle_handle_lifetime)
      : environment(std::move(shared)),
        allocations(environment->tag),
        networks(environment->tag, idle_handle_lifetime) {}

  /// It takes no lock, so that neither does a run.
  WorkingMemHandle& Own(IWorkingMemHandle& handle) const {
    auto* own = dynamic_cast<WorkingMemHandle*>(&handle);
    if (own == nullptr || own->Network().environment != environment) {
      Fail(ErrorCode::kInvalidArgument, "the handle was not created by this runtime");
    }
    return *own;
  }

  const std::shared_ptr<const Environment> environment;
  AllocationTable allocations;
  NetworkTable networks;
};

}  // namespace plait

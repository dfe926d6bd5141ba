#pragma once

#include <vector>

#include "errors.hpp"
#include "inputs/slot.hpp"

namespace plait::runner {

/// Gives each slot that has no shape yet a default, and says so.
void CompleteShapes(std::vector<Slot>& slots, const Notify& notify);

}  // namespace plait::runner

#pragma once

#include <memory>
#include <vector>

#include "runtime/load/network.hpp"

namespace plait {

/// Gives each node to the first backend that takes it, and fills in the network's program, weights and list
/// of workloads. Copies at the borders are left to the plan, which knows where each view lies.
/// It lets go of constants as soon as they are stored, so the graph is of no use afterwards.
void Partition(Graph& graph, const BackendList& backends, bool allow_fallback, LoadedNetwork& network,
               LoadRoom& room);

}  // namespace plait

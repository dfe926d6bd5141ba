#pragma once

#include <memory>
#include <string>
#include <vector>

#include <plait/runtime.hpp>

#include "graph/graph.hpp"
#include "plan/program.hpp"
#include "runtime/allocation.hpp"
#include "runtime/environment.hpp"

namespace plait {

/// All that executions share. It is immutable once loaded, and goes with its last handle.
struct LoadedNetwork {
  std::shared_ptr<const Environment> environment;
  std::shared_ptr<IExecutor> executor;
  std::string name;
  NetworkInfo info;
  std::vector<Allocation> weights;
  Program program;
};

std::shared_ptr<const LoadedNetwork> Load(std::shared_ptr<const Environment> environment, ModelData model,
                                          const LoadOptions& options);

}  // namespace plait

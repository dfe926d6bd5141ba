#pragma once

#include <cstddef>
#include <memory>

#include <plait/execution.hpp>

#include "os/per_process.hpp"

namespace plait {

/// A runtime's threads for the work inside runs. They serve every network, several jobs at once, and start
/// when a job first has use for them.
class WorkerPool {
 public:
  WorkerPool();
  ~WorkerPool();

  /// Lends `threads - 1` of them to each job, and lets the pool grow to `cpus - 1`. The pool must outlive it.
  std::shared_ptr<IExecutor> MakeExecutor(size_t threads, size_t cpus);

 private:
  class Crew;
  class Executor;

  os::PerProcess<Crew> crew_;
};

}  // namespace plait

/// What the opaque types stand for.
#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <vector>

#include <plait/plait.h>
#include <plait/runtime.hpp>

struct plait_runtime {
  std::shared_ptr<plait::IRuntime> runtime;
};

struct plait_handle {
  std::shared_ptr<plait::IRuntime> runtime;  ///< Runs go through it.
  std::unique_ptr<plait::IWorkingMemHandle> handle;

  // A run's arguments as C++ takes them. There is one for each port from the start, so no run allocates.
  std::vector<plait::TensorView> inputs;
  std::vector<plait::OutputBuffer> outputs;
  std::atomic<bool> is_running = false;  ///< Whoever set it has those two.
};

struct plait_stop {
  std::stop_source source;
};

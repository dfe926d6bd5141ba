/// What the commands that execute a model have in common.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <plait/runtime.hpp>

#include "errors.hpp"
#include "options.hpp"

namespace plait::runner {

std::unique_ptr<IRuntime> CreateRuntime(const Options& options, const Notify& notify = {});

/// For a run that starts now.
RunOptions StartRun(const Options& options, IProfiler* profiler = nullptr);

/// The model of the command line, loaded.
struct Session {
  Session(const Options& options, const Notify& notify);

  std::unique_ptr<IWorkingMemHandle> CreateHandle() const { return runtime->CreateWorkingMemHandle(network); }
  /// Of the devices that have a part of the network.
  std::vector<MemoryStatistics> DeviceMemory() const;

  std::unique_ptr<IRuntime> runtime;
  NetworkId network;
  NetworkInfo info;
};

/// Calls `body(thread)` on `count` new threads that start together, and `tick` on this one a few times a
/// second. Once all have ended, throws what the first of them threw.
void RunOnThreads(size_t count, const std::function<void(size_t thread)>& body,
                  const std::function<void()>& tick = {});

/// What the operating system counts as this process's; 0 where it does not tell.
size_t ResidentBytes();

inline double Milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

}  // namespace plait::runner

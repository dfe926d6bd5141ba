#include "commands/session.hpp"

#include <algorithm>
#include <fstream>
#include <future>
#include <system_error>
#include <vector>

#include "text/format.hpp"

namespace plait::runner {

std::unique_ptr<IRuntime> CreateRuntime(const Options& options, const Notify& notify) {
  RuntimeOptions settings{.cache_folder = options.cache_folder,
                          .plugin_folders = options.plugin_folders,
                          .plugin_options = options.plugin_options};
  if (notify) {
    settings.diagnostics = [notify](std::string_view note) { notify(std::string(note)); };
  }
  return IRuntime::Create(settings);
}

RunOptions StartRun(const Options& options, IProfiler* profiler) {
  constexpr double kLongest = 1e9;  // Much more would overflow the clock.
  RunOptions run{.profiler = profiler};
  if (options.timeout) {
    const std::chrono::duration<double> seconds(std::min(*options.timeout, kLongest));
    run.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(seconds);
  }
  return run;
}

Session::Session(const Options& options, const Notify& notify)
    : runtime(CreateRuntime(options, notify)),
      network(runtime->LoadNetwork(std::filesystem::path(options.model), options.load)),
      info(runtime->GetNetworkInfo(network)) {}

std::vector<MemoryStatistics> Session::DeviceMemory() const {
  std::vector<MemoryStatistics> devices = runtime->GetMemoryStatistics();
  devices.erase(devices.begin());
  std::erase_if(devices, [&](const MemoryStatistics& device) {
    return std::ranges::count(info.workloads, device.backend, &WorkloadInfo::backend) == 0;
  });
  return devices;
}

void RunOnThreads(size_t count, const std::function<void(size_t thread)>& body,
                  const std::function<void()>& tick) {
  constexpr std::chrono::milliseconds kTickInterval(200);
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  // If a thread cannot be started, this is destroyed first, and the others end on its broken promise.
  std::promise<void> start;
  const auto work = [&body, started = start.get_future().share()](size_t thread) {
    started.get();
    body(thread);
  };
  try {
    while (threads.size() < count) {
      threads.push_back(std::async(std::launch::async, work, threads.size()));
    }
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kOutOfMemory,
                Format("cannot start thread {}: {}", threads.size() + 1, error.what()));
  }
  start.set_value();
  for (std::future<void>& thread : threads) {
    while (tick && thread.wait_for(kTickInterval) == std::future_status::timeout) {
      tick();
    }
    thread.get();
  }
}

// /proc/self/statm is quicker, but may lag behind by many pages for each thread.
size_t ResidentBytes() {
  std::ifstream totals("/proc/self/smaps_rollup");
  for (std::string word; totals >> word;) {
    if (size_t kibibytes = 0; word == "Rss:" && totals >> kibibytes) {
      return kibibytes * 1024;
    }
  }
  return 0;
}

}  // namespace plait::runner

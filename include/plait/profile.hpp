/// Where the time of a network's runs goes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <plait/runtime.hpp>

namespace plait {

/// One kernel of one workload. A copy that is made for a workload has a row of its own.
struct ProfileRow {
  size_t workload = 0;  ///< Indexes NetworkInfo::workloads. Their count stands for a copy into an output.
  std::string name;
  std::string op;
  BackendId backend;
  std::string kernel;
  uint64_t calls = 0;
  Clock::duration total{};
};

/// Give it as RunOptions::profiler to runs of one network. Every method may be called from any number of
/// threads at once. It must outlive those runs, and may outlive the network. It takes a lock and allocates,
/// so it is not for real time.
class PLAIT_API Profile final : public IProfiler {
 public:
  static constexpr size_t kDefaultEvents = 100'000;

  /// The trace keeps the first `most_events` calls. The totals go on after them.
  explicit Profile(const NetworkInfo& network, size_t most_events = kDefaultEvents);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() override;

  void Record(size_t workload, std::string_view kernel, Clock::time_point start,
              Clock::time_point end) noexcept override;

  /// The most time first.
  std::vector<ProfileRow> Rows() const;
  /// The rows, and their sums for each kernel, as lines of text.
  std::string Table() const;
  /// JSON for Perfetto or chrome://tracing, with a row for each thread. `otherData.dropped_events` counts the
  /// calls that it leaves out.
  std::string ChromeTrace() const;
  void Clear();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace plait

/// Where the time of a run goes.
#pragma once

#include <cstddef>
#include <map>
#include <ostream>
#include <string_view>
#include <utility>

#include "commands.hpp"

namespace plait::runner {

/// Adds up the time of each workload over the runs of one thread. It does not outlive the network.
class Profile final : public IProfiler {
 public:
  void Record(size_t workload, std::string_view kernel, Clock::time_point start,
              Clock::time_point end) noexcept override {
    totals_[{workload, kernel}] += end - start;
  }

  /// The mean time in a run of each workload and of each kernel, slowest first.
  Json Report(const NetworkInfo& network, size_t runs) const;

 private:
  std::map<std::pair<size_t, std::string_view>, Clock::duration> totals_;
};

void PrintProfile(const Json& profile, std::ostream& out);

}  // namespace plait::runner

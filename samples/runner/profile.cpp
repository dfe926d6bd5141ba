#include "profile.hpp"

#include <algorithm>

#include "session.hpp"
#include "text.hpp"

namespace plait::runner {
namespace {

Json SlowestFirst(std::vector<Json> rows) {
  std::ranges::stable_sort(rows, std::greater(), [](const Json& row) { return row["ms"].get<double>(); });
  return rows;
}

}  // namespace

Json Profile::Report(const NetworkInfo& network, size_t runs) const {
  const WorkloadInfo output_copy{.op = "(output)"};
  std::vector<Json> workloads;
  std::map<std::string_view, double> by_kernel;
  double total = 0;
  for (const auto& [key, time] : totals_) {
    const auto [index, kernel] = key;
    const WorkloadInfo& workload = index < network.workloads.size() ? network.workloads[index] : output_copy;
    const double ms = Milliseconds(time) / static_cast<double>(runs);
    workloads.push_back({{"workload", index},
                         {"name", workload.name},
                         {"op", workload.op},
                         {"backend", workload.backend},
                         {"kernel", kernel},
                         {"ms", ms}});
    by_kernel[kernel] += ms;
    total += ms;
  }
  std::vector<Json> kernels;
  kernels.reserve(by_kernel.size());
  for (const auto& [kernel, ms] : by_kernel) {
    kernels.push_back({{"kernel", kernel}, {"ms", ms}});
  }
  return {{"ms", total}, {"workloads", SlowestFirst(workloads)}, {"kernels", SlowestFirst(kernels)}};
}

void PrintProfile(const Json& profile, std::ostream& out) {
  const double total = profile["ms"];
  const auto time = [](const Json& row) { return fmt::format("{:.4f}", row["ms"].get<double>()); };
  const auto share = [&](const Json& row) {
    return fmt::format("{:.1f}%", 100 * row["ms"].get<double>() / total);
  };
  Table workloads("rrrllll");
  workloads.Add({"ms", "share", "#", "operator", "backend", "kernel", "name"});
  for (const Json& row : profile["workloads"]) {
    workloads.Add({time(row), share(row), row["workload"].dump(), row["op"], row["backend"], row["kernel"],
                   row["name"]});
  }
  Table kernels("rrl");
  for (const Json& row : profile["kernels"]) {
    kernels.Add({time(row), share(row), row["kernel"]});
  }
  out << "Time in a run, by workload\n";
  workloads.Print(out);
  out << "By kernel, " << time(profile) << " ms in all\n";
  kernels.Print(out);
  out << '\n';
}

}  // namespace plait::runner

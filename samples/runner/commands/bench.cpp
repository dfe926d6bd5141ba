#include <algorithm>
#include <atomic>
#include <deque>
#include <iostream>
#include <numeric>

#include <unistd.h>

#include <plait/profile.hpp>

#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "files/disk.hpp"
#include "inputs/inputs.hpp"
#include "text/format.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

/// One thread's side of the benchmark. It runs into buffers that it keeps, as a server would.
class Client {
 public:
  Client(const Session& session, const Options& options, std::span<const TensorView> inputs)
      : options_(options), runtime_(*session.runtime), inputs_(inputs), handle_(session.CreateHandle()) {}

  /// The first run plans, allocates, and shows how large the outputs are.
  void WarmUp(size_t runs) {
    const Clock::time_point start = Clock::now();
    outputs_ = runtime_.Execute(*handle_, inputs_, StartRun(options_));
    first_run_ms_ = Milliseconds(Clock::now() - start);
    for (Tensor& output : outputs_) {
      buffers_.push_back({output.Name(), output.Type(), output.Data(), output.Bytes()});
    }
    for (size_t run = 0; run < runs; ++run) {
      runtime_.Execute(*handle_, inputs_, buffers_, StartRun(options_));
    }
  }

  /// Returns when the run ended.
  Clock::time_point TimeRun(IProfiler* profiler) {
    const RunOptions run = StartRun(options_, profiler);
    const Clock::time_point start = Clock::now();
    runtime_.Execute(*handle_, inputs_, buffers_, run);
    const Clock::time_point end = Clock::now();
    latencies_ms_.push_back(Milliseconds(end - start));
    return end;
  }

  void ProfileRuns(IProfiler& profiler, size_t runs) {
    for (size_t run = 0; run < runs; ++run) {
      runtime_.Execute(*handle_, inputs_, buffers_, StartRun(options_, &profiler));
    }
  }

  IWorkingMemHandle& Handle() const { return *handle_; }
  double FirstRunMs() const { return first_run_ms_; }
  const std::deque<double>& LatenciesMs() const { return latencies_ms_; }

 private:
  const Options& options_;
  IRuntime& runtime_;
  std::span<const TensorView> inputs_;
  std::unique_ptr<IWorkingMemHandle> handle_;
  std::vector<Tensor> outputs_;
  std::vector<OutputBuffer> buffers_;
  double first_run_ms_ = 0;
  std::deque<double> latencies_ms_;
};

/// A line that a terminal rewrites. Anywhere else it would only be litter in a log.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Show(""); }

  void Show(const std::string& line) const {
    if (is_terminal_) {
      std::cerr << "\r\x1b[K" + line;
    }
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
};

/// Warms the clients up, and returns the seconds that their measured runs took.
double Measure(std::vector<Client>& clients, const Options& options, IProfiler* profiler) {
  const Progress progress;
  progress.Show("warming up");
  RunOnThreads(clients.size(), [&](size_t thread) { clients[thread].WarmUp(options.warmup); });

  const Clock::time_point start = Clock::now();
  const auto seconds_until = [&](Clock::time_point time) { return Milliseconds(time - start) / 1000; };
  std::atomic<size_t> runs = 0;
  const auto repeat = [&](size_t thread) {
    Client& client = clients[thread];
    for (bool done = false; !done; ++runs) {
      const Clock::time_point now = client.TimeRun(profiler);
      done = options.runs > 0 ? client.LatenciesMs().size() == options.runs
                              : seconds_until(now) >= options.seconds;
    }
  };
  RunOnThreads(clients.size(), repeat, [&] {
    progress.Show(Format("{} in {:.1f} s", Counted(runs.load(), "run"), seconds_until(Clock::now())));
  });
  return seconds_until(Clock::now());
}

/// A profiler keeps a device from replaying its graphs, so there it gets runs of its own. Returns their
/// count.
size_t ProfileApart(std::vector<Client>& clients, IProfiler& profiler, const Notify& notify) {
  constexpr size_t kMostRuns = 100;
  const size_t runs = std::min(clients[0].LatenciesMs().size(), kMostRuns);
  notify(
      Format("a profile turns a device's graphs off, so it is of {} on each thread, apart from the timed "
             "ones; "
             "it shows when the device's work was queued, not how long it took",
             Counted(runs, "further run")));
  RunOnThreads(clients.size(), [&](size_t thread) { clients[thread].ProfileRuns(profiler, runs); });
  return runs * clients.size();
}

Json Percentiles(std::vector<double> latencies) {
  std::ranges::sort(latencies);
  const size_t count = latencies.size();
  // The nearest rank, so that each figure is a time that was measured.
  const auto percentile = [&](size_t percent) { return latencies[(percent * count + 99) / 100 - 1]; };
  return {{"min", latencies.front()},
          {"p50", percentile(50)},
          {"p90", percentile(90)},
          {"p99", percentile(99)},
          {"max", latencies.back()},
          {"mean", std::accumulate(latencies.begin(), latencies.end(), 0.0) / static_cast<double>(count)}};
}

/// Frees the handles.
Json MeasureMemory(const Session& session, const std::vector<Client>& clients) {
  Json memory = {{"weight_bytes", session.info.weight_bytes},
                 {"working_bytes_per_handle", clients[0].Handle().GetMemoryUsage().working_bytes},
                 {"resident_bytes", ResidentBytes()},
                 {"devices", Json::array()}};
  for (const MemoryStatistics& device : session.DeviceMemory()) {
    memory["devices"].push_back({{"backend", device.backend},
                                 {"weight_bytes", device.weight_bytes},
                                 {"working_bytes", device.working_bytes},
                                 {"driver_bytes", device.driver_bytes},
                                 {"staging_bytes", device.staging_bytes}});
  }
  for (const Client& client : clients) {
    client.Handle().Free();
  }
  memory["resident_bytes_after_free"] = ResidentBytes();
  return memory;
}

/// Each "ms" is a mean over the runs.
Json DescribeProfile(const Profile& profile, size_t runs) {
  Json workloads = Json::array();
  double total = 0;
  for (const ProfileRow& row : profile.Rows()) {
    const double ms = Milliseconds(row.total) / static_cast<double>(runs);
    workloads.push_back({{"workload", row.workload},
                         {"name", row.name},
                         {"op", row.op},
                         {"backend", row.backend},
                         {"kernel", row.kernel},
                         {"calls", row.calls},
                         {"ms", ms}});
    total += ms;
  }
  return {{"ms", total}, {"runs", runs}, {"workloads", workloads}, {"table", profile.Table()}};
}

std::string MillisecondsText(const Json& ms) {
  const double value = ms;
  return Format("{:.{}f}", value, value < 1 ? 4 : 2);
}

}  // namespace

Json Bench(const Options& options, const Notify& notify) {
  const Clock::time_point load_start = Clock::now();
  const Session session(options, notify);
  Json report = {{"load_ms", Milliseconds(Clock::now() - load_start)},
                 {"passed_over", session.info.passed_over}};
  const std::vector<Tensor> inputs = MakeInputs(session.info, options.input, options.load.limits, notify);
  const std::vector<TensorView> views = ViewsOf(inputs);
  report["inputs"] = DescribeInputs(session.info, inputs);

  std::vector<Client> clients;
  clients.reserve(options.concurrency);
  while (clients.size() < options.concurrency) {
    clients.emplace_back(session, options, views);
  }
  Profile profile(session.info, options.trace.empty() ? 0 : Profile::kDefaultEvents);
  const bool is_profiled = options.profile || !options.trace.empty();
  const bool is_profiled_apart = is_profiled && !session.DeviceMemory().empty();
  const double seconds = Measure(clients, options, is_profiled && !is_profiled_apart ? &profile : nullptr);
  std::vector<double> latencies;
  for (const Client& client : clients) {
    latencies.insert(latencies.end(), client.LatenciesMs().begin(), client.LatenciesMs().end());
  }
  const size_t profiled_runs = is_profiled_apart ? ProfileApart(clients, profile, notify) : latencies.size();
  report["memory"] = MeasureMemory(session, clients);
  report.update({{"concurrency", options.concurrency},
                 {"threads", session.info.threads},
                 {"runs", latencies.size()},
                 {"seconds", seconds},
                 {"runs_per_second", static_cast<double>(latencies.size()) / seconds},
                 {"first_run_ms", clients[0].FirstRunMs()},
                 {"latency_ms", Percentiles(latencies)}});
  if (options.profile) {
    report["profile"] = DescribeProfile(profile, profiled_runs);
  }
  if (!options.trace.empty()) {
    WriteFile(options.trace, profile.ChromeTrace());
  }
  return report;
}

void PrintBench(const Json& report, std::ostream& out) {
  if (report.contains("profile")) {
    out << report["profile"]["table"].get<std::string>() << '\n';
  }
  Table table("ll");
  for (const Json& input : report["inputs"]) {
    table.Add({"Input", input["name"].get<std::string>() + " " + TypeText(input)});
  }
  table.Add({"Start", Format("{} ms to load, {} ms for the first run", MillisecondsText(report["load_ms"]),
                             MillisecondsText(report["first_run_ms"]))});
  std::string latency;
  for (const auto& entry : report["latency_ms"].items()) {
    latency += Format("{} {}  ", entry.key(), MillisecondsText(entry.value()));
  }
  table.Add({"Latency (ms)", latency});
  table.Add({"Throughput",
             Format("{:.1f} runs/s ({} in {:.2f} s at concurrency {})",
                    report["runs_per_second"].get<double>(), Counted(report["runs"].get<size_t>(), "run"),
                    report["seconds"].get<double>(), report["concurrency"].dump())});
  if (report["threads"] != 1) {
    table.Add({"Threads", report["threads"].dump() + " for each run"});
  }
  const Json& memory = report["memory"];
  table.Add({"Memory", Format("{} of weights, and {} for each handle", ReadableBytes(memory["weight_bytes"]),
                              ReadableBytes(memory["working_bytes_per_handle"]))});
  for (const Json& device : memory["devices"]) {
    table.Add({"  " + device["backend"].get<std::string>(),
               Format("{} of weights, {} in the handles, {} of the driver and other programs",
                      ReadableBytes(device["weight_bytes"]), ReadableBytes(device["working_bytes"]),
                      ReadableBytes(device["driver_bytes"]))});
  }
  table.Add({"Resident", Format("{}, and {} after Free()", ReadableBytes(memory["resident_bytes"]),
                                ReadableBytes(memory["resident_bytes_after_free"]))});
  table.Print(out, "");
}

}  // namespace plait::runner

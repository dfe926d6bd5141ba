#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <thread>
#include <tuple>

#include <plait/printable.hpp>
#include <plait/profile.hpp>

#include "core/fail.hpp"

namespace plait {
namespace {

struct Event {
  size_t row = 0;
  std::thread::id thread;
  Clock::time_point start;
  Clock::time_point end;
};

/// All that has been recorded.
struct Log {
  std::vector<ProfileRow> rows;
  std::vector<Event> events;
  uint64_t calls = 0;  ///< With those that a want of memory kept out of the rows.
};

double Microseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

void SortByTime(std::vector<ProfileRow>& rows) {
  std::ranges::sort(rows, [](const ProfileRow& a, const ProfileRow& b) {
    return std::tie(b.total, a.workload, a.kernel) < std::tie(a.total, b.workload, b.kernel);
  });
}

std::vector<ProfileRow> SumByKernel(const std::vector<ProfileRow>& rows) {
  std::vector<ProfileRow> sums;
  for (const ProfileRow& row : rows) {
    auto sum = std::ranges::find(sums, row.kernel, &ProfileRow::kernel);
    sum = sum != sums.end() ? sum : sums.insert(sum, {.kernel = row.kernel});
    sum->calls += row.calls;
    sum->total += row.total;
  }
  SortByTime(sums);
  return sums;
}

using Cells = std::vector<std::string>;

/// The first `numbers` columns line up on the right.
std::string Columns(const std::vector<Cells>& lines, size_t numbers) {
  std::vector<size_t> widths(lines.front().size());
  for (const Cells& cells : lines) {
    std::ranges::transform(cells, widths, widths.begin(), [](const std::string& cell, size_t width) {
      return std::max(cell.size(), width);
    });
  }
  std::string text;
  for (const Cells& cells : lines) {
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::string padding(widths[column] - cells[column].size(), ' ');
      text += "  " + (column < numbers ? padding + cells[column] : cells[column] + padding);
    }
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

Cells TimeCells(const ProfileRow& row, Clock::duration all) {
  const double total = Microseconds(row.total);
  return {Format("{:.3f}", total / 1000), Format("{:.1f}%", total > 0 ? 100 * total / Microseconds(all) : 0),
          Format("{}", row.calls), Format("{:.1f}", total / static_cast<double>(row.calls))};
}

Cells Joined(Cells first, const Cells& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const char letter : Printable(text)) {
    json += letter == '"' || letter == '\\' ? "\\" : "";
    json += letter;
  }
  return json + '"';
}

/// The members that all of a row's events share.
std::string TraceMembers(const ProfileRow& row) {
  return Format(R"("name":{},"cat":{},"args":{{"workload":{},"node":{},"backend":{},"kernel":{}}})",
                JsonString(row.op), JsonString(row.backend), row.workload, JsonString(row.name),
                JsonString(row.backend), JsonString(row.kernel));
}

}  // namespace

struct Profile::Impl {
  /// A failure changes nothing.
  size_t RowOf(size_t workload, std::string_view kernel) {
    const auto [first, last] = rows_by_workload.equal_range(workload);
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return log.rows[entry.second].kernel == kernel; });
    if (found != last) {
      return found->second;
    }
    const WorkloadInfo info =
        workload < workloads.size() ? workloads[workload] : WorkloadInfo{.op = "(output)"};
    std::multimap<size_t, size_t> entry = {{workload, log.rows.size()}};
    log.rows.push_back({workload, info.name, info.op, info.backend, std::string(kernel)});
    rows_by_workload.merge(entry);
    return log.rows.size() - 1;
  }

  /// A copy, so that runs do not wait while text is made of it.
  Log Snapshot(bool with_events) const {
    const std::scoped_lock lock(mutex);
    return with_events ? log : Log{.rows = log.rows, .calls = log.calls};
  }

  const std::vector<WorkloadInfo> workloads;
  const size_t most_events;
  mutable std::mutex mutex;
  Log log;
  std::multimap<size_t, size_t> rows_by_workload;
};

Profile::Profile(const NetworkInfo& network, size_t most_events)
    : impl_(new Impl{network.workloads, most_events}) {}

Profile::~Profile() = default;

void Profile::Record(size_t workload, std::string_view kernel, Clock::time_point start,
                     Clock::time_point end) noexcept {
  const std::scoped_lock lock(impl_->mutex);
  Log& log = impl_->log;
  ++log.calls;
  try {
    const size_t row = impl_->RowOf(workload, kernel);
    ++log.rows[row].calls;
    log.rows[row].total += end - start;
    if (log.events.size() < impl_->most_events) {
      log.events.push_back({row, std::this_thread::get_id(), start, end});
    }
  } catch (const std::bad_alloc&) {
    // The table and the trace each say how many calls they lack.
  }
}

std::vector<ProfileRow> Profile::Rows() const {
  std::vector<ProfileRow> rows = impl_->Snapshot(false).rows;
  SortByTime(rows);
  return rows;
}

std::string Profile::Table() const {
  Log log = impl_->Snapshot(false);
  SortByTime(log.rows);
  ProfileRow all;
  for (const ProfileRow& row : log.rows) {
    all.calls += row.calls;
    all.total += row.total;
  }
  const Cells times = {"total ms", "share", "calls", "us/call"};
  std::vector<Cells> workloads = {Joined(times, {"#", "operator", "backend", "kernel", "name"})};
  for (const ProfileRow& row : log.rows) {
    workloads.push_back(Joined(TimeCells(row, all.total),
                               {Format("{}", row.workload), Printable(row.op), Printable(row.backend),
                                Printable(row.kernel), Printable(row.name)}));
  }
  std::vector<Cells> kernels = {Joined(times, {"kernel"})};
  for (const ProfileRow& sum : SumByKernel(log.rows)) {
    kernels.push_back(Joined(TimeCells(sum, all.total), {Printable(sum.kernel)}));
  }
  const uint64_t lost = log.calls - all.calls;
  return Format("By workload\n{}By kernel, {:.3f} ms in all\n{}{}", Columns(workloads, times.size() + 1),
                Microseconds(all.total) / 1000, Columns(kernels, times.size()),
                lost > 0 ? Format("Calls left out for want of memory: {}\n", lost) : "");
}

std::string Profile::ChromeTrace() const {
  Log log = impl_->Snapshot(true);
  std::ranges::stable_sort(log.events, {}, &Event::start);
  std::vector<std::string> members(log.rows.size());
  std::ranges::transform(log.rows, members.begin(), TraceMembers);
  const uint64_t dropped = log.calls - log.events.size();
  // Viewers show the name of the process, and hide `otherData` away.
  std::string json = Format(
      R"({{"otherData":{{"dropped_events":{}}},"traceEvents":[{}{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"plait{}"}}}})",
      dropped, '\n', dropped > 0 ? Format(" ({} of {} events dropped)", dropped, log.calls) : "");
  std::map<std::thread::id, size_t> threads;
  for (const Event& event : log.events) {
    const auto [thread, is_new] = threads.try_emplace(event.thread, threads.size() + 1);
    if (is_new) {
      json +=
          Format(R"({0}{{"ph":"M","pid":1,"tid":{1},"name":"thread_name","args":{{"name":"thread {1}"}}}})",
                 ",\n", thread->second);
    }
    json += Format(R"({}{{"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f},{}}})", ",\n", thread->second,
                   Microseconds(event.start - log.events.front().start),
                   Microseconds(event.end - event.start), members[event.row]);
  }
  return json + "\n]}\n";
}

void Profile::Clear() {
  const std::scoped_lock lock(impl_->mutex);
  impl_->log = {};
  impl_->rows_by_workload.clear();
}

}  // namespace plait

/// The options of one call: its time limits, its stop token and its profile.
#include <plait/profile.hpp>

#include "bindings/python/objects.hpp"
#include "core/time.hpp"

namespace plait::python {
namespace {

void MakeCallOptions(CallOptions* options, std::optional<double> timeout,
                     std::optional<double> memory_timeout, const std::stop_source* stop, nb::object profile) {
  RunOptions run{.profiler = nb::cast<Profile*>(profile)};
  if (timeout) {
    run.deadline = After(Clock::now(), DurationOf(*timeout));
  }
  if (memory_timeout) {
    run.memory_timeout = DurationOf(*memory_timeout);
  }
  if (stop != nullptr) {
    run.stop = stop->get_token();
  }
  new (options) CallOptions{std::move(run), std::move(profile)};
}

void MakeProfile(Profile* profile, const Network& network, size_t most_events) {
  new (profile) Profile(*network.info, most_events);
}

nb::list Rows(const Profile& profile) {
  nb::list rows;
  for (const ProfileRow& row : RunWithoutGil([&] { return profile.Rows(); })) {
    rows.append(nb::make_tuple(row.workload, Text(row.name), row.op, row.backend, row.kernel, row.calls,
                               SecondsOf(row.total)));
  }
  return rows;
}

template <std::string (Profile::*Print)() const>
nb::str Printed(const Profile& profile) {
  return Text(RunWithoutGil([&] { return (profile.*Print)(); }));
}

}  // namespace

Clock::duration DurationOf(double seconds) {
  // The clock's range ends within three centuries.
  constexpr double kLongest = 1e9;
  const std::chrono::duration<double> duration(std::max(seconds, 0.0));
  return seconds < kLongest ? std::chrono::duration_cast<Clock::duration>(duration) : Clock::duration::max();
}

double SecondsOf(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

void BindRunOptions(nb::module_& module) {
  nb::class_<std::stop_source>(module, "StopSource")
      .def(nb::init())
      .def(
          "request_stop", [](const std::stop_source& source) { source.request_stop(); }, WithoutGil())
      .def("stop_requested", [](const std::stop_source& source) { return source.stop_requested(); });
  module.attr("default_events") = Profile::kDefaultEvents;
  nb::class_<Profile>(module, "Profile")
      .def("__init__", MakeProfile)
      .def("rows", Rows)
      .def("table", Printed<&Profile::Table>)
      .def("chrome_trace", Printed<&Profile::ChromeTrace>)
      .def("clear", &Profile::Clear, WithoutGil());
  nb::class_<CallOptions>(module, "CallOptions")
      .def("__init__", MakeCallOptions, nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg().none());
}

}  // namespace plait::python

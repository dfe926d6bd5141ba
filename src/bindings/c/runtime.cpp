#include "bindings/c/arguments.hpp"
#include "bindings/c/parcel.hpp"
#include "bindings/c/status.hpp"

using namespace plait;
using namespace plait::c;

namespace {

RuntimeOptions ToRuntimeOptions(const plait_runtime_options* options) {
  const plait_runtime_options given = Versioned(options, "plait_runtime_options");
  RuntimeOptions converted;
  if (given.diagnostics != nullptr) {
    converted.diagnostics = [tell = given.diagnostics, context = given.diagnostics_context](
                                std::string_view message) { tell(context, std::string(message).c_str()); };
  }
  converted.cache_folder = Text(given.cache_folder);
  converted.isa = Text(given.isa);
  for (const char* folder : Array(given.plugin_folders, given.plugin_folder_count, "plugin_folders")) {
    converted.plugin_folders.emplace_back(RequiredText(folder, "one of plugin_folders"));
  }
  for (const auto& [key, value] : Array(given.plugin_options, given.plugin_option_count, "plugin_options")) {
    if (!converted.plugin_options.emplace(Text(key), Text(value)).second) {
      RefuseArgument("plugin_options", "has a key twice");
    }
  }
  for (const auto& [backend, bytes] : Array(given.budgets, given.budget_count, "budgets")) {
    if (!converted.budgets.emplace(Text(backend), bytes).second) {
      RefuseArgument("budgets", "has a backend twice");
    }
  }
  converted.memory_timeout = ToDuration(given.memory_timeout_ns).value_or(converted.memory_timeout);
  converted.idle_handle_lifetime =
      ToDuration(given.idle_handle_lifetime_ns).value_or(converted.idle_handle_lifetime);
  return converted;
}

plait_memory_statistics FromStatistics(const MemoryStatistics& memory, Parcel& parcel) {
  return {.backend = parcel.Copy(memory.backend),
          .budget = memory.budget.value_or(SIZE_MAX),
          .used_bytes = memory.used_bytes,
          .weight_bytes = memory.weight_bytes,
          .loading_bytes = memory.loading_bytes,
          .working_bytes = memory.working_bytes,
          .plan_bytes = memory.plan_bytes,
          .state_bytes = memory.state_bytes,
          .allocation_bytes = memory.allocation_bytes,
          .peak_bytes = memory.peak_bytes,
          .pinned_bytes = memory.pinned_bytes,
          .waiting = memory.waiting,
          .driver_bytes = memory.driver_bytes,
          .staging_bytes = memory.staging_bytes,
          .waits = memory.waits,
          .refusals = memory.refusals,
          .reclaims = memory.reclaims,
          .swaps_out = memory.swaps_out,
          .swaps_in = memory.swaps_in};
}

}  // namespace

const char* plait_version() {
  // It is a literal, so a 0 follows it.
  return Version().data();
}

int64_t plait_now_ns() {
  return ToNanoseconds(Clock::now());
}

plait_status plait_runtime_create(const plait_runtime_options* options, plait_runtime** runtime,
                                  const plait_error** error) {
  return Guard(error, [&] {
    plait_runtime*& result = Out(runtime, "runtime");
    result = new plait_runtime{IRuntime::Create(ToRuntimeOptions(options))};
  });
}

void plait_runtime_destroy(plait_runtime* runtime) {
  delete runtime;
}

plait_status plait_runtime_list_devices(plait_runtime* runtime, const plait_devices** devices,
                                        const plait_error** error) {
  return Guard(error, [&] {
    const plait_devices*& result = Out(devices, "devices");
    const std::vector<DeviceInfo> found = RuntimeOf(runtime).ListDevices();
    Parcel parcel;
    const auto convert = [&](const DeviceInfo& device) {
      return plait_device{parcel.Copy(device.backend), parcel.Copy(device.description), device.memory_bytes,
                          parcel.CopyIfAny(device.trouble)};
    };
    result = parcel.Give(plait_devices{parcel.List(found, convert), found.size()});
  });
}

plait_status plait_runtime_get_statistics(plait_runtime* runtime, const plait_statistics** statistics,
                                          const plait_error** error) {
  return Guard(error, [&] {
    const plait_statistics*& result = Out(statistics, "statistics");
    const std::vector<MemoryStatistics> memories = RuntimeOf(runtime).GetMemoryStatistics();
    Parcel parcel;
    const auto convert = [&](const MemoryStatistics& memory) { return FromStatistics(memory, parcel); };
    result = parcel.Give(plait_statistics{parcel.List(memories, convert), memories.size()});
  });
}

plait_status plait_runtime_trim(plait_runtime* runtime, size_t* freed_bytes, const plait_error** error) {
  size_t freed = 0;
  const plait_status status = Guard(error, [&] { freed = RuntimeOf(runtime).Trim(); });
  if (freed_bytes != nullptr) {
    *freed_bytes = freed;
  }
  return status;
}

plait_status plait_stop_create(plait_stop** stop, const plait_error** error) {
  return Guard(error, [&] {
    plait_stop*& result = Out(stop, "stop");
    result = new plait_stop;
  });
}

plait_status plait_stop_request(plait_stop* stop, const plait_error** error) {
  return Guard(error, [&] { Required(stop, "stop").source.request_stop(); });
}

void plait_stop_destroy(plait_stop* stop) {
  delete stop;
}

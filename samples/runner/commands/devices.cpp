#include "commands/commands.hpp"
#include "commands/session.hpp"
#include "text/print.hpp"

namespace plait::runner {

Json Devices(const Options& options, const Notify& notify) {
  Json devices = Json::array();
  for (const DeviceInfo& device : CreateRuntime(options, notify)->ListDevices()) {
    devices.push_back({{"backend", device.backend},
                       {"description", device.description},
                       {"memory_bytes", device.memory_bytes},
                       {"trouble", device.trouble.empty() ? Json() : Json(device.trouble)}});
  }
  return {{"devices", devices}};
}

void PrintDevices(const Json& report, std::ostream& out) {
  Table table("lrl");
  table.Add({"backend", "memory", "description"});
  for (const Json& device : report["devices"]) {
    if (device["trouble"].is_null()) {
      table.Add({device["backend"],
                 device["memory_bytes"] == 0 ? "host" : ReadableBytes(device["memory_bytes"]),
                 device["description"]});
    } else {
      table.Add({device["backend"], "-", "cannot be used: " + device["trouble"].get<std::string>()});
    }
  }
  table.Print(out, "");
}

}  // namespace plait::runner

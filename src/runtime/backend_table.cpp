#include "runtime/backend_table.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "backends/cpu/backend.hpp"
#include "backends/ref/backend.hpp"
#include "os/file.hpp"
#include "os/folder.hpp"
#include "os/library.hpp"
#include "runtime/signature.hpp"

namespace plait {
namespace {

constexpr std::string_view kPrefix = "libplait_";
constexpr std::string_view kSuffix = ".so";

/// It may be named in options even where it is not installed, so that one configuration serves all machines.
constexpr std::string_view kOwnPlugin = "cuda";

/// A name can lead to no other folder.
bool IsPluginName(std::string_view name) {
  return !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos;
}

struct DeviceName {
  std::string plugin;
  size_t number = 0;

  static DeviceName Parse(const BackendId& id) {
    const size_t colon = id.find(':');
    DeviceName name{id.substr(0, colon)};
    if (colon != BackendId::npos) {
      std::from_chars(id.data() + colon + 1, id.data() + id.size(), name.number);
      if (id.substr(colon + 1) != std::to_string(name.number)) {
        Refuse("{} names no device; expected a number after the colon, as in \"cuda:1\"", Quote(id));
      }
    }
    return name;
  }
  BackendId Id() const { return number == 0 ? plugin : Format("{}:{}", plugin, number); }
};

}  // namespace

BackendTable::BackendTable(const RuntimeOptions& options)
    : cache_folder_(options.cache_folder), plugin_options_(options.plugin_options) {
  built_in_ = {cpu::CreateBackend(options.isa, SettingsOf("cpu").options), ref::CreateBackend()};
  for (const auto& backend : options.backends) {
    if (backend == nullptr || IsBuiltIn(backend->Id())) {
      Refuse("a backend in the runtime's options is null, or has the id of another");
    }
    built_in_.push_back(backend);
  }
  for (const std::filesystem::path& folder : options.plugin_folders) {
    if (folder.empty()) {
      Refuse("a folder for plug-ins has an empty name");
    }
    folders_.push_back(std::filesystem::absolute(folder));
  }
  if (std::filesystem::path own = os::OwnFolder(); !own.empty()) {
    folders_.push_back(std::move(own));
  }
  for (const auto& [key, value] : plugin_options_) {
    const std::string plugin = key.substr(0, key.find('.'));
    if (plugin == key || (plugin != "cpu" && plugin != kOwnPlugin && !FileOf(plugin))) {
      Refuse("option {} does not begin with the name of a plug-in and a dot", Quote(key));
    }
  }
}

std::optional<std::filesystem::path> BackendTable::FileOf(const std::string& plugin) const {
  for (const std::filesystem::path& folder : folders_) {
    std::filesystem::path file = os::PathIn(folder, Format("{}{}{}", kPrefix, plugin, kSuffix));
    if (std::error_code unreadable; IsPluginName(plugin) && std::filesystem::exists(file, unreadable)) {
      return file;
    }
  }
  return std::nullopt;
}

const Plugin& BackendTable::Load(const std::string& plugin) const {
  const std::optional<std::filesystem::path> file = FileOf(plugin);
  if (!file) {
    Fail(ErrorCode::kUnsupported, "it is none of {}, and no plug-in of that name is in {}",
         Join(built_in_, [](const auto& backend) { return backend->Id(); }),
         Join(
             folders_, [](const auto& folder) { return folder.string(); }, " or "));
  }
  const Plugin& loaded = *os::Library(*file).Get<const Plugin*>("plait_plugin");
  if (loaded.interface != kPluginInterface) {
    Fail(ErrorCode::kUnsupported, "{} was built for version {} of the plug-in interface, but plait {} has {}",
         file->string(), loaded.interface, Version(), kPluginInterface);
  }
  return loaded;
}

PluginSettings BackendTable::SettingsOf(const std::string& plugin) const {
  PluginSettings settings{cache_folder_};
  for (const auto& [key, value] : plugin_options_) {
    if (key.starts_with(plugin + ".")) {
      settings.options[key.substr(plugin.size() + 1)] = value;
    }
  }
  return settings;
}

std::shared_ptr<const IBackend> BackendTable::Find(const BackendId& id) {
  std::shared_ptr<const IBackend> backend;
  if (const auto found = std::ranges::find(built_in_, id, &IBackend::Id); found != built_in_.end()) {
    backend = *found;
  } else {
    const DeviceName name = DeviceName::Parse(id);
    const Plugin& plugin = Load(name.plugin);
    const std::scoped_lock lock(mutex_);
    if (!opened_.contains(name.Id())) {
      opened_.emplace(name.Id(), plugin.open(SettingsOf(name.plugin), name.Id(), name.number));
    }
    backend = opened_.at(name.Id());
  }
  if (const std::string trouble = backend->Trouble(); !trouble.empty()) {
    Fail(ErrorCode::kDeviceLost, "{}", trouble);
  }
  return backend;
}

bool BackendTable::IsBuiltIn(const BackendId& id) const {
  return std::ranges::count(built_in_, id, &IBackend::Id) != 0;
}

bool BackendTable::Knows(const BackendId& id) const {
  const std::string plugin = id.substr(0, id.find(':'));
  return IsBuiltIn(id) || plugin == kOwnPlugin || FileOf(plugin);
}

BackendId BackendTable::Canonical(const BackendId& id) const {
  if (!Knows(id)) {
    Refuse("there is no backend {}; there are: {}, and the plug-ins", Quote(id),
           Join(built_in_, [](const auto& backend) { return backend->Id(); }));
  }
  return IsBuiltIn(id) ? id : DeviceName::Parse(id).Id();
}

std::vector<DeviceInfo> BackendTable::ListDevices() const {
  std::vector<DeviceInfo> devices;
  for (const auto& backend : built_in_) {
    devices.push_back({backend->Id(), backend->Description(), 0, backend->Trouble()});
  }
  std::set<std::string> plugins = {std::string(kOwnPlugin)};
  for (const std::filesystem::path& folder : folders_) {
    for (const std::string& name : os::ListNames(folder)) {
      if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) {
        plugins.insert(name.substr(kPrefix.size(), name.size() - kPrefix.size() - kSuffix.size()));
      }
    }
  }
  for (const std::string& plugin : plugins) {
    try {
      std::ranges::move(Load(plugin).list_devices(SettingsOf(plugin)), std::back_inserter(devices));
    } catch (const Error& error) {
      devices.push_back({.backend = plugin, .trouble = error.what()});
    }
  }
  const std::scoped_lock lock(mutex_);
  for (DeviceInfo& device : devices) {
    if (const auto opened = opened_.find(device.backend); opened != opened_.end()) {
      device.trouble = opened->second->Trouble();
    }
  }
  return devices;
}

}  // namespace plait

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <plait/backend.hpp>
#include <plait/runtime.hpp>

namespace plait {

using BackendList = std::vector<std::shared_ptr<const IBackend>>;

/// A runtime's backends: those that it has from the start, and the devices of plug-ins, each of which is
/// opened when it is first asked for.
class BackendTable {
 public:
  explicit BackendTable(const RuntimeOptions& options);

  const BackendList& BuiltIn() const { return built_in_; }
  const std::shared_ptr<const IBackend>& Reference() const { return built_in_[1]; }
  /// Whether it is part of the library, whose version then says how it packs weights.
  bool IsOwn(const IBackend& backend) const {
    return &backend == built_in_[0].get() || &backend == built_in_[1].get();
  }

  /// Throws the reason why it cannot be used: ErrorCode::kUnsupported for what is missing, or kDeviceLost.
  std::shared_ptr<const IBackend> Find(const BackendId& id);
  /// Whether some machine could have it.
  bool Knows(const BackendId& id) const;
  /// The id that the backend would have, without opening it. Throws if there can be no such backend.
  BackendId Canonical(const BackendId& id) const;
  std::vector<DeviceInfo> ListDevices() const;

 private:
  bool IsBuiltIn(const BackendId& id) const;
  std::optional<std::filesystem::path> FileOf(const std::string& plugin) const;
  const Plugin& Load(const std::string& plugin) const;
  PluginSettings SettingsOf(const std::string& plugin) const;

  BackendList built_in_;
  std::vector<std::filesystem::path> folders_;
  std::filesystem::path cache_folder_;
  std::map<std::string, std::string> plugin_options_;

  mutable std::mutex mutex_;  ///< For the plug-ins alone, whose drivers can take seconds to start.
  std::map<BackendId, std::shared_ptr<const IBackend>> opened_;
};

}  // namespace plait

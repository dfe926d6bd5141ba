#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <plait/backend.hpp>

#include "core/host_memory.hpp"

namespace plait {

/// What the networks of one runtime share. Each keeps it alive, and none changes it.
struct Environment {
  std::function<void(std::string_view)> diagnostics;
  std::filesystem::path cache_folder;
  std::shared_ptr<Allocator> allocator;
  std::unique_ptr<HostMemory> host = std::make_unique<HostMemory>();
  std::vector<std::shared_ptr<const IBackend>> backends;
  std::shared_ptr<const IBackend> reference;

  void Report(std::string_view message) const {
    if (diagnostics) {
      diagnostics(message);
    }
  }
};

}  // namespace plait

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "runtime/backend_table.hpp"
#include "runtime/memory/manager.hpp"
#include "runtime/threads/worker_pool.hpp"

namespace plait {

/// What the networks of one runtime share. Each keeps it alive.
struct Environment {
  uint64_t tag = 0;  ///< Tells this runtime's ids from those of others.
  std::function<void(std::string_view)> diagnostics;
  std::filesystem::path cache_folder;
  CustomOperators custom_operators;
  std::unique_ptr<BackendTable> backends;
  std::unique_ptr<MemoryManager> memory;
  std::unique_ptr<WorkerPool> workers = std::make_unique<WorkerPool>();

  void Report(std::string_view message) const {
    if (diagnostics) {
      diagnostics(message);
    }
  }
};

}  // namespace plait

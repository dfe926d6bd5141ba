#pragma once

#include <cstddef>
#include <string>

#include <plait/execution.hpp>

namespace plait {

/// A backend that a network could ask for, or one that was looked for and cannot be used.
struct DeviceInfo {
  BackendId backend{};
  std::string description{};  ///< "NVIDIA H100, compute capability 9.0".
  size_t memory_bytes = 0;    ///< Of its own.
  std::string trouble{};      ///< Why it cannot be used; empty if it can.
};

}  // namespace plait

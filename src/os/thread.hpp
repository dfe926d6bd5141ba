/// Threads, and how many processors there are for them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <thread>

namespace plait::os {

/// The thread takes none of the signals that are sent to the process. `name` has at most 15 characters.
/// Throws ErrorCode::kOutOfMemory if the system refuses.
std::thread StartThread(const char* name, std::function<void()> body);

/// For each turn of a spin.
void Relax() noexcept;

/// The processors in the calling thread's affinity mask.
size_t AllowedCpus();
/// How many processors' time the tightest quota of the process's control groups allows, rounded up. `root` is
/// where /proc and /sys are.
std::optional<size_t> CpuQuota(const std::filesystem::path& root = "/");

}  // namespace plait::os

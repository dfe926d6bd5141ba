#include "os/thread.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <string>
#include <system_error>

#include <pthread.h>
#include <sched.h>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "os/file.hpp"

namespace plait::os {
namespace {

using std::filesystem::path;

/// A new thread inherits its creator's mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    // A fault must still reach the application's handler, and a profiler its samples.
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      sigdelset(&blocked, signal);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// Version 2 has both numbers in one file, with "max" for no quota. Version 1 has two files, and -1.
std::optional<size_t> QuotaOfGroup(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream both(group + "/cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(static_cast<size_t>(DivideUp(quota, period))) : std::nullopt;
}

}  // namespace

std::thread StartThread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    Fail(ErrorCode::kOutOfMemory, "could not start a thread: {}", error.what());
  }
}

void Relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

size_t AllowedCpus() {
  // The kernel refuses a mask that is narrower than its own, which has at most 8192 bits.
  std::array<cpu_set_t, 8192 / CPU_SETSIZE> mask{};
  return sched_getaffinity(0, sizeof(mask), mask.data()) == 0
             ? CPU_COUNT_S(sizeof(mask), mask.data())
             : std::max(std::thread::hardware_concurrency(), 1U);
}

std::optional<size_t> CpuQuota(const path& root) {
  std::optional<size_t> tightest;
  std::ifstream groups(PathIn(root, "proc/self/cgroup"));
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A group's ancestors limit it too, and a container may see its own group as the root.
    const std::string mount =
        root.native() + (controllers.empty() ? "/sys/fs/cgroup/" : "/sys/fs/cgroup/cpu/");
    for (path within = path(group).relative_path();; within = within.parent_path()) {
      if (const std::optional<size_t> quota = QuotaOfGroup(mount + within.native())) {
        tightest = std::min(*quota, tightest.value_or(SIZE_MAX));
      }
      if (within.empty()) {
        break;
      }
    }
  }
  return tightest;
}

}  // namespace plait::os

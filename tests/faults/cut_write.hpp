/// Ends a write at a known byte.
#pragma once

#include <csignal>
#include <functional>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace plait::test {

enum class Cut { kFullDisk, kKill };

/// Calls `write` in a child process, where no file can grow past `bytes`. With kFullDisk the system call
/// fails, and `write` tells whether all went on as it should. With kKill the process gets SIGKILL there.
inline bool WriteIsCut(Cut cut, size_t bytes, const std::function<bool()>& write) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{bytes, bytes};
    void (*const kill_self)(int) = [](int /*signal*/) { raise(SIGKILL); };
    std::signal(SIGXFSZ, cut == Cut::kKill ? kill_self : SIG_IGN);
    _exit([&]() noexcept { return setrlimit(RLIMIT_FSIZE, &limit) == 0 && write() ? 0 : 1; }());
  }
  int status = -1;
  waitpid(child, &status, 0);
  return cut == Cut::kKill ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0;
}

/// Where the file system cannot make a file without a name, a kill leaves a temporary one behind.
inline bool LeavesNothing(Cut cut, const char* folder) {
  const int unnamed = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR);
  return (unnamed >= 0 && close(unnamed) == 0) || cut == Cut::kFullDisk;
}

}  // namespace plait::test

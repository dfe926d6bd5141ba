#pragma once

#include <sys/wait.h>
#include <unistd.h>

namespace plait::test {

/// Runs `body` in a forked child. Returns what it returns or exits with, or -1 if it crashes, throws or
/// hangs.
template <class Body>
int InChildProcess(const Body& body) {
  constexpr unsigned kSecondsUntilHung = 120;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsUntilHung);
    _exit([&]() noexcept { return body(); }());
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace plait::test

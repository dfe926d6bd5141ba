/// Runs a scenario again and again, and refuses each of its requests for memory in turn.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "support/network.hpp"

namespace plait::test {

/// Something that counts the requests for it, and can refuse them.
struct Supply {
  std::string name;
  std::function<size_t()> requests;
  /// Refuses while the count is from `first` to before `end`. It must not allocate.
  std::function<void(size_t first, size_t end)> refuse;
};

Supply Heap();

/// A runtime whose allocator is a Supply.
struct StarvedRuntime {
  explicit StarvedRuntime(RuntimeOptions options = {});

  Supply allocator;
  std::unique_ptr<IRuntime> runtime;
};

/// One run of a scenario. Catch's macros use the heap, so what goes wrong is thrown.
class Trial {
 public:
  Trial(const Supply& supply, const IRuntime& runtime, size_t allowed, bool is_lasting)
      : supply_(supply), runtime_(runtime), allowed_(allowed), is_lasting_(is_lasting) {}

  /// Only requests inside these calls count, and `action` must make none of its own. If it fails, that must
  /// be with ErrorCode::kOutOfMemory and without a trace, and it is called again with nothing refused.
  template <class Action>
  void Call(const Action& action) {
    Attempt(std::cref(action));
  }
  static void Expect(bool holds, const char* what);

  bool HasRefused() const { return has_refused_; }
  bool HasFailed() const { return has_failed_; }

 private:
  void Attempt(const std::function<void()>& action);

  const Supply& supply_;
  const IRuntime& runtime_;
  size_t allowed_;
  bool is_lasting_;
  bool has_refused_ = false;
  bool has_failed_ = false;
};

/// Refuses each request alone, and then each with all that follow it in the same call. Every trial must give
/// back what it took of the heap, of the runtime's memory and of descriptors. Returns how many had an error.
size_t Sweep(const Supply& supply, IRuntime& runtime, const std::function<void(Trial&)>& scenario,
             size_t step = 1);

/// For a sweep that would take too long with each request, since its time grows with their square: `step`,
/// or 1 if PLAIT_TEST_EVERY_REFUSAL is set.
size_t Every(size_t step);

}  // namespace plait::test

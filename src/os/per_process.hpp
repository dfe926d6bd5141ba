/// Objects with threads, in a process that may fork. The child has none of the threads, and their locks may
/// be held for ever, so it must leave its parent's object alone and make another.
#pragma once

#include <atomic>
#include <memory>

namespace plait::os {

/// A pointer that is null in a forked child. It needs no handler, which would be state of the whole process.
class ProcessPointer {
 public:
  ProcessPointer();
  ProcessPointer(const ProcessPointer&) = delete;
  ProcessPointer& operator=(const ProcessPointer&) = delete;
  ~ProcessPointer();

  void* Load() const noexcept;
  /// Sets it if it is null. Returns what it is then.
  void* Offer(void* pointer) noexcept;

 private:
  struct Page;
  Page* page_;
  bool is_wiped_on_fork_;
};

template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  ~PerProcess() { delete Find(); }

  /// Null if this process has not made it.
  T* Find() const noexcept { return static_cast<T*>(pointer_.Load()); }

  /// If two threads make it at once, one of the objects is destroyed unused.
  template <class... Arguments>
  T& Get(const Arguments&... arguments) {
    if (T* found = Find()) {
      return *found;
    }
    auto made = std::make_unique<T>(arguments...);
    void* kept = pointer_.Offer(made.get());
    return kept == made.get() ? *made.release() : *static_cast<T*>(kept);
  }

 private:
  ProcessPointer pointer_;
};

}  // namespace plait::os

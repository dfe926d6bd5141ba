/// Letting go of the GIL and calling Python, in ways that survive the interpreter's exit.
///
/// Once that exit has begun, Python before 3.14 ends any other thread that asks for the GIL, with
/// pthread_exit(). That unwinds the stack, which aborts the process at the first noexcept function or
/// catch-all. Such a thread is parked for ever instead, as later Pythons do. nanobind's own scopes and
/// callables do not do this.
#pragma once

#include <chrono>
#include <thread>

#include <nanobind/nanobind.h>

namespace plait::python {

namespace nb = nanobind;

/// Runs a call of Python's C interface. C throws nothing, so only the end of the thread can unwind it.
template <class Function>
void ParkIfEnded(const Function& function) {
  struct Guard {
    bool has_returned = false;
    ~Guard() {
      while (!has_returned) {
        std::this_thread::sleep_for(std::chrono::hours(1));
      }
    }
  } guard;
  function();
  guard.has_returned = true;
}

class GilRelease {
 public:
  GilRelease() : thread_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    ParkIfEnded([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};

/// Takes the GIL back for a while, inside a GilRelease of the same thread.
class GilAcquire {
 public:
  explicit GilAcquire(PyThreadState* thread) {
    ParkIfEnded([thread] { PyEval_RestoreThread(thread); });
  }
  GilAcquire(const GilAcquire&) = delete;
  GilAcquire& operator=(const GilAcquire&) = delete;
  ~GilAcquire() { PyEval_SaveThread(); }
};

using WithoutGil = nb::call_guard<GilRelease>;

/// `action` touches no Python object.
template <class Action>
auto RunWithoutGil(const Action& action) {
  const GilRelease release;
  return action();
}

/// Python code may give up the GIL between any two of its steps, so the bindings call it only through this.
template <class... Arguments>
nb::object Call(nb::handle function, const Arguments&... arguments) {
  const nb::tuple packed = nb::make_tuple<nb::rv_policy::copy>(arguments...);
  PyObject* result = nullptr;
  ParkIfEnded([&] { result = PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

}  // namespace plait::python

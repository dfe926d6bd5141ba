/// Short ways to call the C interface, which free what it gives.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include <plait/plait.h>

#include "formats/files.hpp"
#include "support/catch.hpp"
#include "support/rig.hpp"

namespace plait::test {

/// Stands where a function takes an out-parameter, and ends what it gets.
template <class T, auto kEnd>
class Holder {
 public:
  Holder() = default;
  Holder(Holder&& other) noexcept : held_(std::exchange(other.held_, nullptr)) {}
  ~Holder() { Reset(); }

  void Reset() { kEnd(std::exchange(held_, nullptr)); }
  T** Out() {
    Reset();
    return &held_;
  }
  T* Get() const { return held_; }
  operator T*() const { return held_; }
  T* operator->() const { return held_; }

 private:
  T* held_ = nullptr;
};

template <class T>
using Result = Holder<const T, plait_free>;
using CRuntime = Holder<plait_runtime, plait_runtime_destroy>;
using CHandle = Holder<plait_handle, plait_handle_destroy>;
using CStop = Holder<plait_stop, plait_stop_destroy>;
using CPool = Holder<plait_pool, plait_pool_destroy>;
using CToken = Holder<plait_token, plait_token_destroy>;

/// The last argument of a call. At the end of the statement, it checks how the call ended.
class Expect {
 public:
  explicit Expect(plait_status status = PLAIT_OK, std::string part = {});
  ~Expect();
  operator const plait_error**() { return error_.Out(); }

 private:
  plait_status status_;
  std::string part_;
  Result<plait_error> error_;
};

inline Expect Ok() {
  return Expect();
}
inline Expect Invalid(std::string part) {
  return Expect(PLAIT_INVALID_ARGUMENT, std::move(part));
}

template <class T>
T Sized(T options) {
  options.struct_size = sizeof(T);
  return options;
}

// Vectors, which point into their arguments.
plait_tensor VectorOf(const Floats& values, const char* name = nullptr);
plait_tensor VectorOf(const Ints& values, const char* name = nullptr);
plait_buffer BufferOf(Floats& values, const char* name = nullptr);

Floats ValuesOf(const plait_tensor& tensor);
Ints SizesOf(const plait_shape& shape);

/// total' = total + x, and y = -total'.
Model RunningTotal();

struct CRig {
  explicit CRig(const plait_runtime_options& options = {});

  /// Replaces the runtime by one with this backend, which C cannot add.
  void AddBackend(std::shared_ptr<const IBackend> backend);
  plait_network Load(const Model& model, const plait_load_options& options = {}) const;
  CHandle HandleOf(const Model& model, const plait_load_options& options = {}) const;
  plait_allocation Allocate(const Floats& values, const char* backend = "cpu") const;
  Floats Read(plait_allocation allocation) const;
  plait_memory_statistics Host() const;

  CRuntime runtime;
};

/// The first output.
Floats Execute(plait_handle* handle, const Floats& x);

}  // namespace plait::test

/// The stand-in's state, all under one lock, and the way into it that every exported function takes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <string_view>
#include <thread>

#include "tests/backends/cuda/stand_in/control.hpp"

namespace plait::stand_in {

/// Ends a call with a status. One with a message is a violation: a mistake of the caller's.
struct Failure {
  CUresult status;
  std::string message;
};

template <typename... Parts>
void Require(bool condition, CUresult status, const Parts&... parts) {
  if (!condition) {
    std::ostringstream message;
    ((message << parts), ...);
    throw Failure{status, message.str()};
  }
}

struct Context;
struct Stream;

/// A vector clock: for each stream, a number of its items.
using Clock = std::map<Stream*, uint64_t>;

struct Object {
  virtual ~Object() = default;
  Context* context = nullptr;
};

/// Something that queued work depends on.
struct Resource : Object {
  std::string name;
  bool alive = true;
  Clock written;
  Clock read;
  /// Throws if work has damaged it.
  virtual void Inspect() const {}
};

struct Use {
  std::shared_ptr<Resource> resource;
  bool writes = false;
};

struct Work {
  std::string name;
  std::vector<Use> uses;
  std::function<void()> run;
};

struct Capture {
  std::thread::id thread;
  bool relaxed = false;
  bool valid = true;
  std::vector<Work> work;
};

struct Stream : Object {
  struct Item {
    Clock after;
    Work work;
  };
  bool blocking = false;
  std::list<Item> queue;
  uint64_t queued = 0;
  /// Only what a wait needs is run, so this is also what the host knows to be finished.
  uint64_t done = 0;
  /// What the next item comes after.
  Clock clock;
  std::optional<Capture> capture;
};

struct Pool : Object {
  size_t reserved = 0;
  size_t live = 0;
  size_t being_freed = 0;
  uint64_t threshold = 0;
};

/// A device and its primary context.
struct Context {
  int retains = 0;
  uint64_t id = 0;
  CUresult sticky = CUDA_SUCCESS;
  Stream* null_stream = nullptr;
  /// With those that were destroyed and still have work.
  std::vector<Stream*> streams;
  std::vector<std::shared_ptr<Pool>> pools;
  size_t unpooled_bytes = 0;
  size_t UsedBytes() const;
};

struct Machine {
  std::mutex mutex;
  Settings settings;
  Counters counters;
  std::pair<size_t, size_t> refused_memory;  ///< As RefuseMemory() has them.
  std::vector<std::string> violations;
  std::array<Context, 8> contexts;
  /// By handle. Handles are never reused.
  std::map<const void*, std::shared_ptr<Object>> objects;
  uintptr_t last_handle = 0x1000;
  /// Clocks point to streams, so they are kept for good.
  std::vector<std::shared_ptr<Stream>> all_streams;
};
Machine& TheMachine();

enum class Needs { kNothing, kInit, kContext };

/// Refers to its lambda, so that nothing is allocated before IsInsideCall() holds.
struct Body : std::function<void()> {
  template <typename Lambda>
  Body(const Lambda& lambda) : function(std::cref(lambda)) {}
};

/// Runs the body of an exported function under the lock, and turns a Failure into a status.
CUresult Call(std::string_view function, Needs needs, const Body& body);
inline CUresult Call(std::string_view function, const Body& body) {
  return Call(function, Needs::kContext, body);
}
/// For a slow part of a call, which touches none of the state.
void Unlocked(const std::function<void()>& body);
void Report(std::string_view where, std::string_view message);

Context& Current();
int OrdinalOf(const Context& context);

/// Gives an object to the current context. It counts in `counter` for as long as it has its handle.
void* Register(std::shared_ptr<Object> object, size_t Counters::*counter = nullptr);
void Unregister(const void* handle);

template <typename T>
std::shared_ptr<T> FindInAnyContext(const void* handle) {
  const auto found = TheMachine().objects.find(handle);
  auto object = found == TheMachine().objects.end() ? nullptr : std::dynamic_pointer_cast<T>(found->second);
  Require(object != nullptr, CUDA_ERROR_INVALID_HANDLE, "handle ", handle,
          " is destroyed or of another kind");
  return object;
}

template <typename T>
std::shared_ptr<T> Find(const void* handle) {
  auto object = FindInAnyContext<T>(handle);
  Require(object->context == &Current(), CUDA_ERROR_INVALID_HANDLE, "a handle belongs to another context");
  return object;
}

// streams.cpp

Stream& FindStream(CUstream handle);
std::shared_ptr<Stream> NewStream(Context& context, bool blocking);
/// Checks the work against the clocks and queues it, or adds it to the stream's capture.
void Submit(Stream& stream, Work work);
bool IsFinished(const Clock& clock);
/// These run work, and throw the context's sticky error.
void WaitFor(const Clock& clock);
void WaitForContext();
/// Fails, and invalidates the capture, if this thread is capturing.
void ForbidInCapture();
/// The same, if this stream is being captured.
void ForbidInCapture(Stream& stream);

// memory.cpp

/// Whether the stand-in has ever given out this address, or one beside it.
bool IsDeviceAddress(uint64_t address);
/// Where `size` bytes of device or pinned memory really are. Adds the use to `work`.
std::byte* Translate(uint64_t address, size_t size, bool writes, Work& work);
bool IsPinned(uint64_t address);
void TrimPools(Context& context);
void ReleaseMemory(Context& context);

}  // namespace plait::stand_in

#include "tests/backends/cuda/stand_in/machine.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <pthread.h>

namespace plait::stand_in {
namespace {

struct PlannedFailure {
  std::string function;
  size_t calls_left = 0;
  CUresult status = CUDA_SUCCESS;
};
PlannedFailure& planned = *new PlannedFailure;
auto& counted = *new std::map<const void*, size_t Counters::*>;
bool forked = false;
thread_local bool is_inside = false;

template <typename T>
void ReadVariable(const char* name, T& value) {
  if (const char* text = std::getenv(name); text != nullptr && *text != '\0') {
    value = static_cast<T>(std::strtoull(text, nullptr, 10));
  }
}

Settings FirstSettings() {
  Settings settings;
  ReadVariable("PLAIT_STAND_IN_DRIVER_VERSION", settings.driver_version);
  ReadVariable("PLAIT_STAND_IN_CAPABILITY", settings.capability);
  ReadVariable("PLAIT_STAND_IN_DEVICE_COUNT", settings.device_count);
  ReadVariable("PLAIT_STAND_IN_CAPACITY", settings.capacity);
  return settings;
}

bool GivesBack(std::string_view function) {
  return std::ranges::any_of(std::array{"Free", "Destroy", "Release", "Unload", "Pop", "Push"},
                             [&](const char* word) { return function.find(word) != std::string_view::npos; });
}

void FailIfPlanned(std::string_view function) {
  if (planned.calls_left > 0 &&
      (planned.function.empty() ? !GivesBack(function) : planned.function == function)) {
    Require(--planned.calls_left > 0, planned.status);
  }
}

}  // namespace

// Never destroyed, since the caller's static destructors may still come here.
Machine& TheMachine() {
  static Machine* const machine = [] {
    pthread_atfork(nullptr, nullptr, [] { forked = TheMachine().counters.init_calls > 0; });
    return new Machine{.settings = FirstSettings()};
  }();
  return *machine;
}

CUresult Call(std::string_view function, Needs needs, const Body& body) {
  if (forked) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  function = function.substr(0, std::min(function.find("_v2"), function.find("_internal")));
  is_inside = true;
  const auto leave = [](bool* flag) { *flag = false; };
  const std::unique_ptr<bool, decltype(leave)> inside(&is_inside, leave);
  const std::lock_guard lock(TheMachine().mutex);
  try {
    Require(needs == Needs::kNothing || TheMachine().counters.init_calls > 0, CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not been called");
    if (needs == Needs::kContext) {
      Require(Current().sticky == CUDA_SUCCESS, Current().sticky);
    }
    FailIfPlanned(function);
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    if (!failure.message.empty()) {
      Report(function, failure.message);
    }
    return failure.status;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    Report(function, error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

void Unlocked(const std::function<void()>& body) {
  TheMachine().mutex.unlock();
  const auto lock = [](std::mutex* mutex) { mutex->lock(); };
  const std::unique_ptr<std::mutex, decltype(lock)> relock(&TheMachine().mutex, lock);
  body();
}

void Report(std::string_view where, std::string_view message) {
  const std::string& text =
      TheMachine().violations.emplace_back(std::string(where).append(": ").append(message));
  std::fprintf(stderr, "stand-in driver: %s\n", text.c_str());
}

void* Register(std::shared_ptr<Object> object, size_t Counters::*counter) {
  Machine& machine = TheMachine();
  object->context = &Current();
  void* handle = reinterpret_cast<void*>(machine.last_handle += 16);
  machine.objects[handle] = std::move(object);
  if (counter != nullptr) {
    counted[handle] = counter;
  }
  return handle;
}

void Unregister(const void* handle) {
  if (const auto resource = std::dynamic_pointer_cast<Resource>(TheMachine().objects.at(handle))) {
    resource->alive = false;
  }
  TheMachine().objects.erase(handle);
  counted.erase(handle);
}

std::vector<std::string> TakeViolations() {
  const std::lock_guard lock(TheMachine().mutex);
  return std::exchange(TheMachine().violations, {});
}

Counters ReadCounters() {
  const std::lock_guard lock(TheMachine().mutex);
  Counters counters = TheMachine().counters;
  for (const auto& [handle, counter] : counted) {
    ++(counters.*counter);
  }
  for (const Context& context : TheMachine().contexts) {
    counters.contexts += context.retains > 0 ? 1 : 0;
    counters.device_bytes += context.UsedBytes();
  }
  return counters;
}

Settings ReadSettings() {
  const std::lock_guard lock(TheMachine().mutex);
  return TheMachine().settings;
}

void Configure(const Settings& settings) {
  const std::lock_guard lock(TheMachine().mutex);
  TheMachine().settings = settings;
}

void ResetSettings() {
  Configure(FirstSettings());
  FailCall("", 0, CUDA_SUCCESS);
  RefuseMemory(0, 0);
}

void FailCall(const std::string& function, size_t nth, CUresult status) {
  const std::lock_guard lock(TheMachine().mutex);
  planned = {function, nth, status};
}

bool FailureIsPending() {
  const std::lock_guard lock(TheMachine().mutex);
  return planned.calls_left > 0;
}

void RefuseMemory(size_t first, size_t end) {
  const std::lock_guard lock(TheMachine().mutex);
  TheMachine().refused_memory = {first, end};
}

bool IsInsideCall() {
  return is_inside;
}

void LoseDevice(int device, CUresult status) {
  const std::lock_guard lock(TheMachine().mutex);
  TheMachine().contexts.at(device).sticky = status;
}

}  // namespace plait::stand_in

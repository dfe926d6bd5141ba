#include "bindings/c/arguments.hpp"

#include <algorithm>
#include <cstring>

#include "bindings/c/tensors.hpp"
#include "core/fail.hpp"

namespace plait::c {

static_assert(std::is_same_v<Clock::duration, std::chrono::nanoseconds> &&
              Clock::duration::max().count() == PLAIT_FOREVER);

void RefuseArgument(const char* what, const char* trouble) {
  Fail(ErrorCode::kInvalidArgument, "{} {}", what, trouble);
}

void CheckArray(const void* items, size_t count, size_t item_bytes, const char* what) {
  if (items == nullptr && count > 0) {
    Fail(ErrorCode::kInvalidArgument, "{} is null, but its size is {}", what, count);
  }
  if (ptrdiff_t bytes = 0; __builtin_mul_overflow(count, item_bytes, &bytes)) {
    Fail(ErrorCode::kInvalidArgument, "the size of {} is {}, which no memory could hold", what, count);
  }
}

void CheckRange(int64_t value, int64_t lowest, int64_t highest, const char* what) {
  if (value < lowest || value > highest) {
    Fail(ErrorCode::kInvalidArgument, "{} is {}, but must be from {} to {}", what, value, lowest, highest);
  }
}

void CheckReserved(uint32_t reserved, const char* what) {
  if (reserved != 0) {
    RefuseArgument(what, "has a reserved field that is not 0");
  }
}

void CopyVersioned(const void* given, void* known, size_t known_size, const char* what) {
  // No version will be larger, so a size that was never set is refused before it is trusted.
  constexpr size_t kLargest = 1024;
  const size_t size = *static_cast<const size_t*>(given);
  if (size == 0 || size > kLargest || size % sizeof(size_t) != 0) {
    Fail(ErrorCode::kInvalidArgument, "the struct_size of {} is {}; set it to the sizeof of the struct", what,
         size);
  }
  for (size_t offset = known_size; offset < size; ++offset) {
    if (static_cast<const std::byte*>(given)[offset] != std::byte{0}) {
      Fail(ErrorCode::kUnsupported, "{} sets a field at byte {}, which plait {} does not know", what, offset,
           Version());
    }
  }
  std::memcpy(known, given, std::min(size, known_size));
}

IRuntime& RuntimeOf(const plait_runtime* runtime) {
  return *Required(runtime, "runtime").runtime;
}

IWorkingMemHandle& HandleOf(const plait_handle* handle) {
  return *Required(handle, "handle").handle;
}

std::optional<Clock::duration> ToDuration(int64_t nanoseconds) {
  if (nanoseconds == 0) {
    return std::nullopt;
  }
  return Clock::duration(std::max<int64_t>(nanoseconds, 0));
}

int64_t ToNanoseconds(Clock::time_point time) noexcept {
  return time.time_since_epoch().count();
}

RunOptions ToRunOptions(const plait_run_options* options) {
  RunOptions run;
  if (options == nullptr) {
    return run;
  }
  const plait_run_options given = Versioned(options, "plait_run_options");
  if (given.deadline_ns != 0) {
    // The clock's times are positive, and one long past must not overflow a difference.
    run.deadline = Clock::time_point(Clock::duration(std::max<int64_t>(given.deadline_ns, 0)));
  }
  if (given.stop != nullptr) {
    run.stop = given.stop->source.get_token();
  }
  run.memory_timeout = ToDuration(given.memory_timeout_ns);
  return run;
}

InputShapes ToInputShapes(const plait_input_shape* shapes, size_t count, const char* what) {
  InputShapes converted(Array(shapes, count, what).size());
  for (size_t index = 0; index < count; ++index) {
    converted[index].name = Text(shapes[index].name);
    converted[index].shape = ToShape(shapes[index].shape);
  }
  return converted;
}

}  // namespace plait::c

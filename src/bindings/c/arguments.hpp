/// Checks what a C caller gives, and turns it into what C++ takes. `what` names it in a refusal.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "bindings/c/objects.hpp"

namespace plait::c {

/// Throws ErrorCode::kInvalidArgument with "`what` `trouble`".
[[noreturn]] void RefuseArgument(const char* what, const char* trouble);
void CheckArray(const void* items, size_t count, size_t item_bytes, const char* what);
void CheckRange(int64_t value, int64_t lowest, int64_t highest, const char* what);
void CheckReserved(uint32_t reserved, const char* what);

template <class T>
T& Required(T* pointer, const char* what) {
  if (pointer == nullptr) {
    RefuseArgument(what, "is null");
  }
  return *pointer;
}

/// Clears an out-parameter. Call it first, so that any failure leaves it so.
template <class T>
T& Out(T* pointer, const char* what) {
  return Required(pointer, what) = {};
}

template <class T>
std::span<T> Array(T* items, size_t count, const char* what) {
  CheckArray(items, count, sizeof(T), what);
  return {items, count};
}

inline std::span<const std::byte> Bytes(const void* bytes, size_t count, const char* what) {
  return Array(static_cast<const std::byte*>(bytes), count, what);
}

inline std::string_view Text(const char* text) {
  return text != nullptr ? text : std::string_view();
}

inline std::string_view RequiredText(const char* text, const char* what) {
  return &Required(text, what);
}

/// For the enums whose values C and C++ number alike, from 0 to `last`.
template <class Enum>
Enum ToEnum(int32_t value, Enum last, const char* what) {
  CheckRange(value, 0, static_cast<int64_t>(last), what);
  return static_cast<Enum>(value);
}

template <class Enum>
consteval bool AreAlike(int32_t constant, Enum value) {
  return constant == static_cast<int32_t>(value);
}

void CopyVersioned(const void* given, void* known, size_t known_size, const char* what);

/// A struct that begins with its size, as this version knows it. Null gives the defaults.
template <class T>
T Versioned(const T* given, const char* what) {
  static_assert(std::has_unique_object_representations_v<T>,
                "padding may hold anything, so a field that took its place could not count on a zero");
  T known{};
  if (given != nullptr) {
    CopyVersioned(given, &known, sizeof(T), what);
  }
  return known;
}

IRuntime& RuntimeOf(const plait_runtime* runtime);
IWorkingMemHandle& HandleOf(const plait_handle* handle);

/// Empty for the default.
std::optional<Clock::duration> ToDuration(int64_t nanoseconds);
int64_t ToNanoseconds(Clock::time_point time) noexcept;
RunOptions ToRunOptions(const plait_run_options* options);
InputShapes ToInputShapes(const plait_input_shape* shapes, size_t count, const char* what);

}  // namespace plait::c

/// Messages and the errors that carry them.
#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

#include <plait/error.hpp>

namespace plait {

/// Out of line, so that the formatting code is compiled once.
std::string VFormat(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string Format(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return VFormat(pattern, fmt::make_format_args(arguments...));
}

[[noreturn]] void VFail(ErrorCode code, fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void Fail(ErrorCode code, fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  VFail(code, pattern, fmt::make_format_args(arguments...));
}

/// Throws `error` again, with "`where`: " before its message.
[[noreturn]] void Rethrow(const Error& error, std::string_view where);

/// A name from a model or a caller, in quotes, Printable() and with its length bounded.
std::string Quote(std::string_view name);

/// "a, b, c".
template <class Range, class ToText>
std::string Join(const Range& items, ToText to_text, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += first ? std::string_view() : separator;
    text += to_text(item);
    first = false;
  }
  return text;
}

/// For our own invariants, never for input. It throws, since the library may not abort its host.
#define PLAIT_ASSERT(condition)                                                                        \
  ((condition) ? void()                                                                                \
               : ::plait::Fail(::plait::ErrorCode::kInternal, "{}:{}: broken invariant: {}", __FILE__, \
                               __LINE__, #condition))

}  // namespace plait

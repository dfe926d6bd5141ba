#include "core/fail.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <plait/printable.hpp>

namespace plait {

Error::Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

Error::~Error() = default;

std::string_view ToString(ErrorCode code) noexcept {
  constexpr std::array kNames = {
      "ok",          "malformed model", "unsupported", "invalid argument", "handle in use", "out of memory",
      "budget busy", "never fits",      "queue full",  "cancelled",        "deadline",      "device lost",
      "file access", "over limit",      "internal"};
  static_assert(kNames.size() == static_cast<size_t>(ErrorCode::kInternal) + 1);
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string VFormat(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void VFail(ErrorCode code, fmt::string_view pattern, fmt::format_args arguments) {
  throw Error(code, VFormat(pattern, arguments));
}

void Rethrow(const Error& error, std::string_view where) {
  Fail(error.Code(), "{}: {}", where, error.what());
}

std::string Quote(std::string_view name) {
  constexpr size_t kLongestName = 200;
  constexpr size_t kLongestCharacter = 4;
  size_t end = std::min(name.size(), kLongestName);
  // Not in the middle of a character.
  while (end < name.size() && end > kLongestName - kLongestCharacter && (name[end] & 0xc0) == 0x80) {
    --end;
  }
  return Format("\"{}{}\"", Printable(name.substr(0, end)), end < name.size() ? "..." : "");
}

}  // namespace plait

#include "core/fail.hpp"

#include <array>

#include <fmt/format.h>

namespace plait {

Error::Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

Error::~Error() = default;

std::string_view ToString(ErrorCode code) noexcept {
  constexpr std::array kNames = {
      "ok",          "malformed model", "unsupported", "invalid argument", "handle in use", "out of memory",
      "budget busy", "never fits",      "queue full",  "cancelled",        "deadline",      "device lost",
      "file access", "internal"};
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
  std::string text = "\"";
  for (const char letter : name.substr(0, kLongestName)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      text += Format("\\x{:02x}", byte);
    } else {
      text += letter;
    }
  }
  return text + (name.size() > kLongestName ? "...\"" : "\"");
}

}  // namespace plait

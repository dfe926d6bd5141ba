#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include <plait/printable.hpp>

#include "core/fail.hpp"

namespace plait {
namespace {

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  ///< Zero if the text does not start with UTF-8.
};

bool IsContinuation(char byte) {
  return (byte & 0xc0) == 0x80;
}

Character FirstCharacter(std::string_view text) {
  constexpr std::array<char32_t, 5> kSmallestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) {
    return {lead, 1};
  }
  if (length == 1 || length > 4 || length > text.size()) {
    return {};
  }
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!IsContinuation(byte)) {
      return {};
    }
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kSmallestOfLength[length] || code > 0x10ffff || is_surrogate ? Character()
                                                                             : Character{code, length};
}

bool IsControl(char32_t code) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool steers_direction =
      code == 0x61c || within(0x200e, 0x200f) || within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return within(0, 0x1f) || within(0x7f, 0x9f) || within(0xfffe, 0xffff) || steers_direction;
}

}  // namespace

std::string Printable(std::string_view text, Newlines newlines) {
  std::string shown;
  while (!text.empty()) {
    const Character next = FirstCharacter(text);
    if (next.bytes > 0 && (!IsControl(next.code) || (newlines == Newlines::kKeep && next.code == '\n'))) {
      shown += text.substr(0, next.bytes);
    } else if (next.bytes > 1) {
      shown += Format("\\u{:04x}", static_cast<uint32_t>(next.code));
    } else {
      shown += Format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(next.bytes, 1));
  }
  return shown;
}

}  // namespace plait

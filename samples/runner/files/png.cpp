#include "files/png.hpp"

#include <array>
#include <cstdint>

#include "errors.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";
/// A chunk has three such fields: its length and type before the data, and a checksum after.
constexpr size_t kField = 4;

constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  constexpr uint32_t kPolynomial = 0xedb88320;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) {
      crc = (crc >> 1) ^ ((crc & 1) != 0 ? kPolynomial : 0);
    }
    table[byte] = crc;
  }
  return table;
}();

uint32_t Crc32(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kCrcOfByte[(crc ^ static_cast<uint8_t>(byte)) & 0xff];
  }
  return ~crc;
}

uint32_t FieldAt(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  for (const char byte : bytes.substr(offset, kField)) {
    number = number << 8 | static_cast<uint8_t>(byte);
  }
  return number;
}

}  // namespace

void CheckPngChunks(std::string_view png) {
  if (!kSignature.starts_with(png.substr(0, kSignature.size()))) {
    FailInput("the picture is damaged: its signature is wrong, as after a transfer as text");
  }
  std::string_view type;
  for (size_t at = kSignature.size(); type != "IEND";) {
    if (at + 3 * kField > png.size() || FieldAt(png, at) > png.size() - at - 3 * kField) {
      FailInput("the picture is cut short: the chunk at byte {} ends past its {} bytes", at, png.size());
    }
    const std::string_view sealed = png.substr(at + kField, kField + FieldAt(png, at));
    type = sealed.substr(0, kField);
    if (Crc32(sealed) != FieldAt(png, at + kField + sealed.size())) {
      FailInput("the picture is damaged: the chunk {} at byte {} has a wrong checksum", Quoted(type), at);
    }
    at += sealed.size() + 2 * kField;
  }
}

}  // namespace plait::runner

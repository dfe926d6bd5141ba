#include "files/exif.hpp"

#include <cstdint>

namespace plait::runner {
namespace {

constexpr std::string_view kJpegMagic = "\xff\xd8\xff";

/// An unsigned number of `width` bytes, or 0 if it lies past the end.
size_t NumberAt(std::string_view bytes, size_t offset, size_t width, bool big_endian) {
  size_t number = 0;
  for (size_t i = 0; i < width && offset + width <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : width - 1 - i)]);
  }
  return number;
}

/// The TIFF structure in a JPEG's Exif segment, if it has one.
std::string_view ExifOf(std::string_view jpeg) {
  constexpr size_t kExifMarker = 0xffe1;
  constexpr size_t kScanMarker = 0xffda;
  constexpr std::string_view kSignature("Exif\0\0", 6);
  for (size_t at = 2; at + 4 <= jpeg.size(); at += 2 + NumberAt(jpeg, at + 2, 2, true)) {
    const size_t marker = NumberAt(jpeg, at, 2, true);
    if (marker == kExifMarker && jpeg.substr(at + 4).starts_with(kSignature)) {
      return jpeg.substr(at + 4 + kSignature.size());
    }
    if (marker == kScanMarker) {
      break;
    }
  }
  return {};
}

}  // namespace

size_t OrientationOf(std::string_view bytes) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  constexpr size_t kValueOffset = 8;
  const std::string_view tiff = bytes.starts_with(kJpegMagic) ? ExifOf(bytes) : std::string_view();
  const auto number = [&](size_t offset, size_t width) {
    return NumberAt(tiff, offset, width, tiff.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) {
      return number(entry + kValueOffset, 2);
    }
  }
  return 1;
}

}  // namespace plait::runner

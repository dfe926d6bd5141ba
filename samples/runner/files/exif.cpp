#include "files/exif.hpp"

#include <cstdint>

namespace plait::runner {
namespace {

constexpr std::string_view kSignature("Exif\0\0", 6);

/// An unsigned number of `width` bytes, or 0 if it lies past the end.
size_t NumberAt(std::string_view bytes, size_t offset, size_t width, bool big_endian = true) {
  size_t number = 0;
  for (size_t i = 0; i < width && offset + width <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : width - 1 - i)]);
  }
  return number;
}

std::string_view ExifOfJpeg(std::string_view jpeg) {
  constexpr size_t kExifMarker = 0xffe1;
  constexpr size_t kScanMarker = 0xffda;
  constexpr size_t kPadding = 0xffff;
  for (size_t at = 2; at + 4 <= jpeg.size() && NumberAt(jpeg, at, 2) != kScanMarker;) {
    const size_t marker = NumberAt(jpeg, at, 2);
    const size_t length = NumberAt(jpeg, at + 2, 2);  // With its own two bytes.
    if (marker == kExifMarker && length > 2 && jpeg.substr(at + 4).starts_with(kSignature)) {
      return jpeg.substr(at + 4, length - 2);
    }
    at += marker == kPadding || jpeg[at] != '\xff' ? 1 : 2 + length;
  }
  return {};
}

std::string_view ExifOfPng(std::string_view png) {
  constexpr size_t kChunkBytes = 12;  // Its length and type before the data, and a checksum after.
  for (size_t at = 8; at + kChunkBytes <= png.size(); at += kChunkBytes + NumberAt(png, at, 4)) {
    if (png.substr(at + 4, 4) == "eXIf") {
      return png.substr(at + 8, NumberAt(png, at, 4));
    }
  }
  return {};
}

}  // namespace

size_t OrientationOf(std::string_view bytes) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kLongType = 4;  // The standard asks for a short, but not every writer obeys.
  constexpr size_t kEntryBytes = 12;
  constexpr size_t kValueOffset = 8;
  std::string_view tiff = bytes.starts_with("\xff\xd8\xff") ? ExifOfJpeg(bytes)
                          : bytes.starts_with("\x89PNG")    ? ExifOfPng(bytes)
                                                            : std::string_view();
  tiff.remove_prefix(tiff.starts_with(kSignature) ? kSignature.size() : 0);
  const auto number = [&](size_t offset, size_t width) {
    return NumberAt(tiff, offset, width, tiff.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) {
      const size_t orientation = number(entry + kValueOffset, number(entry + 2, 2) == kLongType ? 4 : 2);
      return orientation >= 1 && orientation <= 8 ? orientation : 1;
    }
  }
  return 1;
}

}  // namespace plait::runner

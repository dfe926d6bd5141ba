/// The bytes around the graph of a `.plait` file: the header, the digest and the place of the weights.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/digest.hpp"
#include "formats/file_pieces.hpp"

namespace plait::native {

using Bytes = std::span<const std::byte>;

inline constexpr std::string_view kIdentifier = "PLAT";
inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kBufferAlignment = 64;

/// A flatbuffer starts with the first two fields, and never looks at the gap that the rest fills. So the file
/// is an ordinary flatbuffer to other tools, and still has its version and size at fixed places.
struct Header {
  uint32_t root_offset;
  std::array<char, 4> identifier;
  uint32_t format_version;
  uint32_t graph_end;
  uint64_t file_size;
  Digest digest;  ///< Of the whole file, with these bytes left out.
};

struct Sections {
  size_t graph_end;  ///< Of a flatbuffer that starts with the file, and is yet to be verified.
  size_t weights_begin;
};

/// What the header says, if that is possible for a file of this size.
std::optional<Sections> SectionsOf(const Header& header, size_t file_size);

/// Checks the version, the size and the digest.
Sections OpenContainer(const FilePieces& file);

/// Each buffer goes to the next multiple of kBufferAlignment.
void WriteContainer(const std::filesystem::path& path, Bytes flatbuffer, const std::vector<Bytes>& buffers);

}  // namespace plait::native

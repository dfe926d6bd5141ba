/// The framing of a PNG file.
#pragma once

#include <string_view>

namespace plait::runner {

/// Throws unless each chunk up to the closing one is whole and has the right checksum. stb_image checks
/// none, and would decode a damaged file to wrong pixels.
void CheckPngChunks(std::string_view png);

}  // namespace plait::runner

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plait {

using Digest = std::array<uint8_t, 16>;

/// XXH3-128 of the pieces end to end, in its canonical byte order. It finds accidents, not forgeries.
Digest DigestOf(std::span<const std::span<const std::byte>> pieces);
inline Digest DigestOf(std::span<const std::byte> bytes) {
  return DigestOf({&bytes, 1});
}

}  // namespace plait

#include "core/digest.hpp"

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace plait {

Digest DigestOf(std::span<const std::span<const std::byte>> pieces) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (const std::span<const std::byte> piece : pieces) {
    XXH3_128bits_update(&state, piece.data(), piece.size());
  }
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
  return std::bit_cast<Digest>(canonical);
}

}  // namespace plait

#include "core/digest.hpp"

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/digest_avx2.hpp"
#include "os/host.hpp"

namespace plait {
namespace {

using Pieces = std::span<const std::span<const std::byte>>;

/// False, with nothing done, unless the processor has AVX2 and the pieces are worth asking it, which is slow
/// in a virtual machine.
bool UpdateWithAvx2([[maybe_unused]] XXH3_state_t& state, [[maybe_unused]] Pieces pieces) {
#if defined(__x86_64__)
  constexpr size_t kManyBytes = size_t{8} << 20;
  size_t bytes = 0;
  for (const std::span<const std::byte> piece : pieces) {
    bytes += piece.size();
  }
  if (bytes >= kManyBytes && os::DetectCpuFeatures().avx2) {
    for (const std::span<const std::byte> piece : pieces) {
      UpdateDigestWithAvx2(&state, piece.data(), piece.size());
    }
    return true;
  }
#endif
  return false;
}

}  // namespace

Digest DigestOf(Pieces pieces) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  if (!UpdateWithAvx2(state, pieces)) {
    for (const std::span<const std::byte> piece : pieces) {
      XXH3_128bits_update(&state, piece.data(), piece.size());
    }
  }
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
  return std::bit_cast<Digest>(canonical);
}

}  // namespace plait

#include "core/digest_avx2.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace plait {

void UpdateDigestWithAvx2(void* state, const void* data, size_t bytes) {
  XXH3_128bits_update(static_cast<XXH3_state_t*>(state), data, bytes);
}

}  // namespace plait

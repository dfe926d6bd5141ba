#pragma once

#include <cstddef>

namespace plait {

/// XXH3_128bits_update(), compiled for AVX2. Digests are most of a load with cached weights, and this is 1.7
/// times as fast. Its file may use no inline function that others do.
void UpdateDigestWithAvx2(void* state, const void* data, size_t bytes);

}  // namespace plait

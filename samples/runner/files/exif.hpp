#pragma once

#include <cstddef>
#include <string_view>

namespace plait::runner {

/// Cameras store the sensor's rows as they came, and say in a tag from 1 to 8 which way is up. This is that
/// of a JPEG or PNG file, and 1, for upright, if it has none that can be read.
size_t OrientationOf(std::string_view bytes);

}  // namespace plait::runner

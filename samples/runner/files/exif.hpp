#pragma once

#include <cstddef>
#include <string_view>

namespace plait::runner {

/// Cameras store the sensor's rows as they came, and say in a tag from 1 to 8 which way is up.
size_t OrientationOf(std::string_view bytes);

}  // namespace plait::runner

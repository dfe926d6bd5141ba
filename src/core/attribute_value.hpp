#pragma once

#include <plait/attributes.hpp>

namespace plait {

/// Use it in place of the copy constructor. When that runs out of memory, libstdc++ 12 destroys a value that
/// it never made.
AttributeValue CopyOf(const AttributeValue& value);

}  // namespace plait

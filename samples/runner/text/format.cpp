#include "text/format.hpp"

#include <fmt/format.h>

namespace plait::runner {

std::string VFormat(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace plait::runner

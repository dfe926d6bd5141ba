#pragma once

#include <string>

#include <fmt/core.h>

namespace plait::runner {

/// Out of line, so that the formatting code is compiled once.
std::string VFormat(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string Format(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return VFormat(pattern, fmt::make_format_args(arguments...));
}

}  // namespace plait::runner

#pragma once

#include <string>
#include <string_view>

#include <plait/error.hpp>

namespace plait {

enum class Newlines { kEscape, kKeep };

/// A name from a model may hold any bytes. This is `text` with escapes for all that a terminal would obey
/// instead of show, or that JSON or XML forbid: control characters, changes of direction, and bytes that are
/// not UTF-8.
PLAIT_API std::string Printable(std::string_view text, Newlines newlines = Newlines::kEscape);

}  // namespace plait

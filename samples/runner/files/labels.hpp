/// The names of a model's classes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "errors.hpp"

namespace plait::runner {

/// The lines of a text, trimmed, without the empty ones at its end.
std::vector<std::string> LabelLines(std::string_view text);
/// The same for a file, which must be text in UTF-8 or UTF-16, and not empty.
std::vector<std::string> DecodeLabelLines(std::string_view bytes);

/// A name for each class, if the lines can be read so: one to a line, beside their numbers, or all in one
/// row, and maybe below a header. A count that is off by one would name every class wrongly, so a line is
/// left out only if something other than the count says that it is no label.
std::optional<std::vector<std::string>> LabelsFor(const std::vector<std::string>& lines, size_t classes,
                                                  const Notify& notify);

}  // namespace plait::runner

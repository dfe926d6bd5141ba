/// The numbers that may stand beside the names in a file of labels.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "files/label_headings.hpp"

namespace plait::runner {

/// Rows that each have a number, down to the last.
struct Numbering {
  enum class Kind {
    kClasses,  ///< By the header, or since no name is written so.
    kUnsure,   ///< They may be parts of the names, as in "1 star", "class 1" and "0,5".
    kOther,    ///< By the header. They may be counts.
  };

  Kind kind = Kind::kUnsure;
  char separator = ',';
  size_t headings = 0;  ///< The rows above the first number.
  std::vector<int64_t> numbers;
  Labels names;
};

/// Each way in which the rows can be read as numbered.
std::vector<Numbering> FindNumberings(Lines rows);
/// The names in the order of their numbers, if those are the numbers of the classes.
std::optional<Labels> ByNumber(const Numbering& numbering, size_t classes);
/// For the last `count` rows, which are about to be taken in their own order.
void CheckNumbers(const std::vector<Numbering>& numberings, Lines rows, size_t count, size_t classes,
                  const Notify& notify);

}  // namespace plait::runner

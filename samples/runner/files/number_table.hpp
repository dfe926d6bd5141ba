/// Rows of numbers in a text, such as a CSV file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace plait::runner {

/// One way to read a text. It has at least one cell.
struct NumberTable {
  char separator = ' ';
  size_t columns = 0;
  std::vector<std::string> cells;  ///< Row by row, as they are written. None is empty.
  std::vector<size_t> lines;       ///< Of each row, from 1.
  std::vector<std::string> notes;  ///< What was left out.
  std::string doubt;               ///< What this reading takes for granted, and the first does not.

  size_t LineOf(size_t cell) const { return lines[cell / columns]; }
};

/// Each way in which the text can be read. "1,5" is two numbers or, if `may_have_fractions`, one.
std::vector<NumberTable> ReadNumberTables(std::string_view text, bool may_have_fractions);

}  // namespace plait::runner

/// Text files as editors and spreadsheets save them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::runner {

/// Without a byte-order mark, and as UTF-8 if the mark is that of UTF-16. Throws for what is not text, and
/// for what a failed download leaves in a file's place.
std::string DecodeText(std::string_view bytes);
bool IsUtf8(std::string_view text);

/// Removes the first line from `text`, with its end of any system's kind, and returns it without that.
std::string_view TakeLine(std::string_view& text);

/// Whether it has nothing but separators, as the empty row of a spreadsheet does.
bool IsEmptyRow(std::string_view line);

/// The cells of a row, trimmed, with their quotes. A space as the separator stands for any run of blanks.
std::vector<std::string_view> SplitCells(std::string_view line, char separator);
/// What a cell in quotes holds. Any other is returned as it is.
std::string Unquoted(std::string_view cell);

}  // namespace plait::runner

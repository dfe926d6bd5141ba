/// The titles, comments and headers in a file of labels, and the column of names that a header points to.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "errors.hpp"

namespace plait::runner {

using Labels = std::vector<std::string>;
using Lines = std::span<const std::string>;

inline constexpr std::string_view kSeparators = "\t;,|";
/// These may stand between a number and a name, but within a name too.
inline constexpr std::string_view kWeakSeparators = ": ";
inline constexpr size_t kMostHeadings = 10;

bool IsWeak(char separator);
bool IsComment(std::string_view row);
bool StartsWithDigit(std::string_view text);
/// "classname" for "Class Name" and "# class_name".
std::string HeaderWord(std::string_view cell);

/// Where a header says that the names are.
struct NameColumn {
  char separator = ',';
  size_t column = 0;
  size_t columns = 0;
};

std::optional<NameColumn> FindNameColumn(std::string_view header);
/// The line's cell in that column. A name with a separator in it and no quotes makes one cell too many.
std::optional<std::string> NameIn(std::string_view line, const std::optional<NameColumn>& names);

/// Whether the first `count` rows stand apart from the labels: as comments, above a header or an empty row,
/// or as the header itself.
bool AreHeadings(Lines lines, Lines rows, size_t count);
/// For rows that are about to be taken in their own order, all as labels.
void CheckHeadings(Lines rows, size_t classes, const Notify& notify);
void NoteHeadings(Lines rows, size_t count, const Notify& notify);
[[noreturn]] void FailHeading(std::string_view row, size_t below, size_t classes);

}  // namespace plait::runner

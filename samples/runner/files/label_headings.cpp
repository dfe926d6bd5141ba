#include "files/label_headings.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "text/format.hpp"
#include "text/lines.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

/// "# pets" is one, while "#", "#pets" and "##ing" may be labels.
bool IsPlainComment(std::string_view row) {
  const size_t text = row.find_first_not_of("#/");
  return IsComment(row) && text != std::string_view::npos && row[text] == ' ';
}

}  // namespace

bool IsWeak(char separator) {
  return kWeakSeparators.find(separator) != std::string_view::npos;
}

bool IsComment(std::string_view row) {
  return row.starts_with('#') || row.starts_with("//");
}

bool StartsWithDigit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

std::string HeaderWord(std::string_view cell) {
  std::string letters = LowerCase(Unquoted(cell));
  std::erase_if(letters, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return letters;
}

std::optional<NameColumn> FindNameColumn(std::string_view header) {
  // The best first, for a header that has several.
  constexpr auto kWords =
      std::to_array<std::string_view>({"displayname", "classname", "labelname", "name", "names", "label",
                                       "labels", "class", "classes", "category", "categories"});
  for (const std::string_view word : kWords) {
    for (const char separator : kSeparators) {
      const std::vector<std::string_view> cells = SplitCells(header, separator);
      const auto found = std::ranges::find(cells, word, HeaderWord);
      if (found != cells.end()) {
        return NameColumn{separator, static_cast<size_t>(found - cells.begin()), cells.size()};
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> NameIn(std::string_view line, const std::optional<NameColumn>& names) {
  if (!names || names->columns == 1) {
    return std::nullopt;
  }
  const std::vector<std::string_view> cells = SplitCells(line, names->separator);
  return cells.size() == names->columns ? std::optional(Unquoted(cells[names->column])) : std::nullopt;
}

bool AreHeadings(Lines lines, Lines rows, size_t count) {
  if (FindNameColumn(rows[count - 1]) ||
      (std::ranges::all_of(rows.first(count), IsComment) && !IsComment(rows[count]))) {
    return true;
  }
  // One empty row among many says nothing.
  const Lines below = lines.last(rows.size() - count + 1);
  return count < below.size() && IsEmptyRow(below[0]) && std::ranges::none_of(below.subspan(1), IsEmptyRow);
}

void CheckHeadings(Lines rows, size_t classes, const Notify& notify) {
  if (rows.size() < 2) {
    return;
  }
  const std::string& first = rows[0];
  const Lines below = rows.subspan(1);
  const std::optional<NameColumn> names = FindNameColumn(first);
  const auto fills_columns = [&](const std::string& row) { return NameIn(row, names).has_value(); };
  const bool all_are_marked = std::ranges::all_of(rows, IsComment);
  if ((IsPlainComment(first) && !all_are_marked) || std::ranges::all_of(below, fills_columns)) {
    FailHeading(first, below.size(), classes);
  }
  // A form has a field called "name".
  if (names || (IsComment(first) && !all_are_marked) || (first.size() > 1 && first.ends_with(':'))) {
    notify(
        Format("{} was taken for class 0; if it is a header or a comment, a label is missing and all "
               "are shifted",
               Excerpt(first)));
  }
  if (const auto comment = std::ranges::find_if(below, IsPlainComment);
      comment != below.end() && !all_are_marked) {
    notify(Format("{} was taken for a label, though it looks like a comment", Excerpt(*comment)));
  }
}

void NoteHeadings(Lines rows, size_t count, const Notify& notify) {
  if (count > 0) {
    notify(Format("{} line(s), from {}, were taken for a title or a header", count, Excerpt(rows[0])));
  }
}

void FailHeading(std::string_view row, size_t below, size_t classes) {
  FailInput("{} is a header or a comment, and the {} row(s) below it are too few for {} classes",
            Excerpt(row), below, classes);
}

}  // namespace plait::runner

#include "files/labels.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "text/lines.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Labels = std::vector<std::string>;
using Lines = std::span<const std::string>;

constexpr std::string_view kSeparators = "\t;,|";

/// Where a header says that the names are.
struct NameColumn {
  char separator = ',';
  size_t column = 0;
  size_t columns = 0;
};

std::optional<NameColumn> FindNameColumn(std::string_view header) {
  // The best first, for a header that has several.
  constexpr auto kWords =
      std::to_array<std::string_view>({"displayname", "classname", "labelname", "name", "names", "label",
                                       "labels", "class", "classes", "category", "categories"});
  for (const std::string_view word : kWords) {
    for (const char separator : kSeparators) {
      const std::vector<std::string_view> cells = SplitCells(header, separator);
      const auto found = std::ranges::find(cells, word, [](std::string_view cell) {
        std::string letters = LowerCase(Unquoted(cell));
        std::erase_if(letters, [](char c) { return c == ' ' || c == '_' || c == '-'; });
        return letters;
      });
      if (found != cells.end()) {
        return NameColumn{separator, static_cast<size_t>(found - cells.begin()), cells.size()};
      }
    }
  }
  return std::nullopt;
}

/// The line's cell in that column. A name with a separator in it and no quotes makes one cell too many.
std::optional<std::string> NameIn(std::string_view line, const std::optional<NameColumn>& names) {
  if (!names || names->columns == 1) {
    return std::nullopt;
  }
  const std::vector<std::string_view> cells = SplitCells(line, names->separator);
  return cells.size() == names->columns ? std::optional(Unquoted(cells[names->column])) : std::nullopt;
}

Labels WithoutEmptyRows(Lines lines) {
  Labels rows;
  std::ranges::remove_copy_if(lines, std::back_inserter(rows), IsEmptyRow);
  return rows;
}

/// Without the empty columns that a spreadsheet leaves on either side of all its rows.
Labels WithoutMargins(Labels lines) {
  for (const char separator : kSeparators) {
    for (const bool is_left : {true, false}) {
      const auto has_margin = [&](const std::string& line) {
        return line.empty() || (is_left ? line.front() : line.back()) == separator;
      };
      if (!std::ranges::all_of(lines, has_margin)) {
        continue;
      }
      for (std::string& line : lines) {
        line = is_left ? line.substr(std::min(line.find_first_not_of(separator), line.size()))
                       : line.substr(0, line.find_last_not_of(separator) + 1);
      }
    }
  }
  return lines;
}

/// The number in the first or the last cell of a line, and all beside it.
std::optional<std::pair<int64_t, std::string>> SplitNumber(std::string_view line, char separator,
                                                           bool is_first) {
  std::vector<std::string_view> cells = SplitCells(line, separator);
  std::erase(cells, "");
  const std::optional<int64_t> number =
      cells.size() > 1 ? ParseInteger(Unquoted(is_first ? cells.front() : cells.back())) : std::nullopt;
  if (!number) {
    return std::nullopt;
  }
  cells.erase(is_first ? cells.begin() : cells.end() - 1);
  return std::pair(*number, Unquoted({cells.front().begin(), cells.back().end()}));
}

/// In the order of their numbers, which count from 0 or 1 with no gap. The rows above the first number are a
/// header.
std::optional<Labels> ByNumber(Lines rows, size_t classes, char separator, bool is_first) {
  std::map<int64_t, std::string> numbered;
  std::optional<NameColumn> names;
  for (const std::string& row : rows) {
    const auto split = SplitNumber(row, separator, is_first);
    if (!split && numbered.empty()) {
      names = FindNameColumn(row);
    } else if (!split || split->first < 0 ||
               !numbered.emplace(split->first, NameIn(row, names).value_or(split->second)).second) {
      return std::nullopt;
    }
  }
  const int64_t first = numbered.empty() ? 0 : numbered.begin()->first;
  if (numbered.size() != classes || first > 1 ||
      numbered.rbegin()->first - first != std::ssize(numbered) - 1) {
    return std::nullopt;
  }
  Labels labels;
  for (const auto& entry : numbered) {
    labels.push_back(entry.second);
  }
  // In "1 star", "class 1" and "0,5" the number is a part of the name.
  const auto is_number = [](const std::string& label) { return ParseInteger(label).has_value(); };
  const bool are_names =
      !std::ranges::all_of(labels, is_number) &&
      (separator != ' ' || (first == 0 && std::set(labels.begin(), labels.end()).size() == classes));
  return are_names ? std::optional(labels) : std::nullopt;
}

std::optional<Labels> ByNumber(Lines rows, size_t classes) {
  for (const char separator : std::string(kSeparators) + ": ") {
    for (const bool is_first : {true, false}) {
      if (std::optional<Labels> labels = ByNumber(rows, classes, separator, is_first)) {
        return labels;
      }
    }
  }
  return std::nullopt;
}

Labels Unquote(Lines lines, const std::optional<NameColumn>& names = {}) {
  Labels labels;
  for (const std::string& line : lines) {
    labels.push_back(NameIn(line, names).value_or(Unquoted(line)));
  }
  return labels;
}

std::optional<Labels> InOneRow(std::string_view row, size_t classes) {
  for (const char separator : std::string(kSeparators) + " ") {
    const std::vector<std::string_view> cells = SplitCells(row, separator);
    // The first separator that it has is the one, so "a b,c" is not cut at its space.
    if (cells.size() > 1) {
      return cells.size() == classes ? std::optional(Unquote(Labels(cells.begin(), cells.end())))
                                     : std::nullopt;
    }
  }
  return std::nullopt;
}

/// Whether the first `count` rows stand apart from the labels: as comments, above a header or an empty row,
/// or as the header itself.
bool AreHeadings(Lines lines, Lines rows, size_t count) {
  const auto is_comment = [](const std::string& row) { return row.starts_with('#'); };
  if (FindNameColumn(rows[count - 1]) ||
      (std::ranges::all_of(rows.first(count), is_comment) && !is_comment(rows[count]))) {
    return true;
  }
  // One empty row among many says nothing.
  const Lines below = lines.last(rows.size() - count + 1);
  return count < below.size() && IsEmptyRow(below[0]) && std::ranges::none_of(below.subspan(1), IsEmptyRow);
}

std::optional<Labels> BelowHeadings(Lines lines, Lines rows, size_t classes, const Notify& notify) {
  constexpr size_t kMostHeadings = 10;
  std::optional<Labels> labels = InOneRow(rows.back(), classes);
  const size_t count = rows.size() - (rows.size() > classes ? classes : 1);
  if (rows.size() > classes) {
    labels = Unquote(rows.last(classes), FindNameColumn(rows[count - 1]));
  }
  if (!labels || count > kMostHeadings || (count > 0 && !AreHeadings(lines, rows, count))) {
    return std::nullopt;
  }
  if (count > 0) {
    notify(fmt::format("{} line(s), from {}, were taken for a title or a header", count, Excerpt(rows[0])));
  }
  return labels;
}

}  // namespace

std::vector<std::string> LabelLines(std::string_view text) {
  Labels lines;
  while (!text.empty()) {
    lines.emplace_back(Trim(TakeLine(text)));
  }
  while (!lines.empty() && lines.back().empty()) {
    lines.pop_back();
  }
  return lines;
}

std::vector<std::string> DecodeLabelLines(std::string_view bytes) {
  Labels lines = LabelLines(DecodeText(bytes));
  if (lines.empty()) {
    FailInput("it has no labels");
  }
  if (const auto bad = std::ranges::find_if_not(lines, IsUtf8); bad != lines.end()) {
    FailInput("line {}: {} is not UTF-8; save the file as that", bad - lines.begin() + 1, Excerpt(*bad));
  }
  return lines;
}

std::optional<Labels> LabelsFor(const std::vector<std::string>& lines, size_t classes, const Notify& notify) {
  Labels trimmed = WithoutMargins(lines);
  const Labels rows = WithoutEmptyRows(trimmed);
  if (classes == 0 || (rows.empty() && lines.size() != classes)) {
    return std::nullopt;
  }
  if (std::optional<Labels> numbered = ByNumber(rows, classes)) {
    notify("its labels were taken in the order of the numbers beside them");
    return numbered;
  }
  // The alphabet of a text recogniser has a comma, a quote and a space among its labels.
  if (lines.size() == classes) {
    return Unquote(trimmed);
  }
  if (rows.size() == classes) {
    notify(fmt::format("its {} empty row(s) were left out", lines.size() - rows.size()));
    return Unquote(rows);
  }
  while (IsEmptyRow(trimmed.back())) {
    trimmed.pop_back();
  }
  return BelowHeadings(trimmed, rows, classes, notify);
}

}  // namespace plait::runner

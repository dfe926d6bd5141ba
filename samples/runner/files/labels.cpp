#include "files/labels.hpp"

#include <algorithm>

#include "files/label_headings.hpp"
#include "files/label_numbering.hpp"
#include "text/format.hpp"
#include "text/lines.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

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

/// Its lines would be taken for names, with their brackets, and an object has no order.
void RefuseJson(Lines rows) {
  if (rows.empty() || (!rows[0].starts_with('{') && !rows[0].starts_with('[')) ||
      (!rows.back().ends_with('}') && !rows.back().ends_with(']'))) {
    return;
  }
  // In an alphabet, a bracket and a quote are labels.
  const std::string start = rows[0].size() == 1 && rows.size() > 1 ? rows[0] + rows[1] : rows[0];
  const std::string_view key =
      Trim(std::string_view(start).substr(std::min(start.find_first_not_of("[{ "), start.size())));
  if (key.size() > 2 &&
      (key[0] == '"' || key[0] == '\'' ||
       (StartsWithDigit(key) && start[0] == '{' && key.find(':') != std::string_view::npos))) {
    FailInput("it is JSON or the like, from {}; write one name to a line", Excerpt(rows[0]));
  }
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

std::optional<Labels> BelowHeadings(Lines lines, Lines rows, size_t classes, const Notify& notify) {
  std::optional<Labels> labels = InOneRow(rows.back(), classes);
  const size_t count = rows.size() - (rows.size() > classes ? classes : 1);
  if (rows.size() > classes) {
    labels = Unquote(rows.last(classes), FindNameColumn(rows[count - 1]));
  }
  if (!labels || count > kMostHeadings || (count > 0 && !AreHeadings(lines, rows, count))) {
    return std::nullopt;
  }
  // Below a title there may yet be a header, but below a header all is data.
  if (count == 0 || IsComment(rows[count - 1]) || !FindNameColumn(rows[count - 1])) {
    CheckHeadings(rows.size() > classes ? rows.last(classes) : Lines(*labels), classes, notify);
  }
  NoteHeadings(rows, count, notify);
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
  RefuseJson(rows);
  const std::vector<Numbering> numberings = FindNumberings(rows);
  for (const Numbering& numbering : numberings) {
    if (std::optional<Labels> numbered = ByNumber(numbering, classes)) {
      NoteHeadings(rows, numbering.headings, notify);
      notify("its labels were taken in the order of the numbers beside them");
      return numbered;
    }
  }
  while (!trimmed.empty() && lines.size() != classes && IsEmptyRow(trimmed.back())) {
    trimmed.pop_back();
  }
  if (lines.size() != classes && rows.size() != classes) {
    std::optional<Labels> labels = BelowHeadings(trimmed, rows, classes, notify);
    // A header with no column of names still says which one numbers the classes.
    const bool is_numbered = !numberings.empty() && numberings[0].kind == Numbering::Kind::kClasses &&
                             numberings[0].numbers.size() == classes;
    if (rows.size() > classes && (labels || is_numbered)) {
      CheckNumbers(numberings, rows, classes, classes, notify);
    }
    return labels;
  }
  CheckHeadings(rows, classes, notify);
  CheckNumbers(numberings, rows, rows.size(), classes, notify);
  if (rows.size() > 2 && trimmed[1].empty() && AreHeadings(trimmed, rows, 1)) {
    notify(Format("{} was taken for class 0, though it stands apart like a title", Excerpt(rows[0])));
  }
  // The alphabet of a text recogniser has a comma, a quote and a space among its labels.
  if (lines.size() == classes) {
    return Unquote(trimmed);
  }
  notify(Format("its {} empty row(s) were left out", lines.size() - rows.size()));
  return Unquote(rows);
}

}  // namespace plait::runner

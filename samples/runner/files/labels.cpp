#include "files/labels.hpp"

#include <algorithm>
#include <array>
#include <cctype>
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
/// These may stand between a number and a name, but within a name too.
constexpr std::string_view kWeakSeparators = ": ";
constexpr size_t kMostHeadings = 10;

bool IsWeak(char separator) {
  return kWeakSeparators.find(separator) != std::string_view::npos;
}

bool IsComment(std::string_view row) {
  return row.starts_with('#') || row.starts_with("//");
}

/// "# pets" is one, while "#", "#pets" and "##ing" may be labels.
bool IsPlainComment(std::string_view row) {
  const size_t text = row.find_first_not_of("#/");
  return IsComment(row) && text != std::string_view::npos && row[text] == ' ';
}

bool StartsWithDigit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

/// "classname" for "Class Name" and "# class_name".
std::string HeaderWord(std::string_view cell) {
  std::string letters = LowerCase(Unquoted(cell));
  std::erase_if(letters, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return letters;
}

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
      const auto found = std::ranges::find(cells, word, HeaderWord);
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

bool AreNumbers(const Labels& names) {
  return std::ranges::all_of(names, [](const std::string& name) { return ParseInteger(name).has_value(); });
}

std::optional<Numbering> NumberingInColumn(Lines rows, size_t headings, char separator, size_t column) {
  const size_t columns = SplitCells(rows[headings - 1], separator).size();
  std::optional<NameColumn> names = FindNameColumn(rows[headings - 1]);
  if (names && names->column == column) {
    names.reset();
  }
  Numbering numbering;
  for (const std::string& row : rows.subspan(headings)) {
    std::optional<std::pair<int64_t, std::string>> split;
    if (column == 0 || column == columns - 1) {
      split = SplitNumber(row, separator, column == 0);
    } else if (const auto cells = SplitCells(row, separator); cells.size() == columns) {
      if (const std::optional<int64_t> number = ParseInteger(Unquoted(cells[column]))) {
        split.emplace(*number, row);
      }
    }
    if (!split) {
      return std::nullopt;
    }
    numbering.numbers.push_back(split->first);
    numbering.names.push_back(NameIn(row, names).value_or(split->second));
  }
  numbering.kind = Numbering::Kind::kClasses;
  numbering.separator = separator;
  numbering.headings = headings;
  // Under "label,count", the labels are numbers themselves.
  return names || !AreNumbers(numbering.names) ? std::optional(std::move(numbering)) : std::nullopt;
}

/// By a column whose header says that it numbers the classes.
std::optional<Numbering> NamedNumbering(Lines rows) {
  // The best first. pandas leaves the header of its index empty.
  constexpr auto kWords = std::to_array<std::string_view>(
      {"classid", "classindex", "classidx", "classnumber", "labelid", "labelindex", "labelidx", "categoryid",
       "index", "idx", "id", "no", "no.", "nr", "label", "class", "category", ""});
  for (size_t headings = 1; headings < rows.size() && headings <= kMostHeadings; ++headings) {
    for (const std::string_view word : kWords) {
      for (const char separator : std::string(kSeparators) + std::string(kWeakSeparators)) {
        const std::vector<std::string_view> cells = SplitCells(rows[headings - 1], separator);
        const auto column = static_cast<size_t>(std::ranges::find(cells, word, HeaderWord) - cells.begin());
        // "class 0" is no header.
        const bool is_header = IsWeak(separator)
                                   ? cells.size() == 2 && !word.empty() && !StartsWithDigit(cells[0]) &&
                                         !StartsWithDigit(cells[1])
                                   : cells.size() > 1;
        if (!is_header || column == cells.size()) {
          continue;
        }
        if (std::optional<Numbering> numbering = NumberingInColumn(rows, headings, separator, column)) {
          return numbering;
        }
      }
    }
  }
  return std::nullopt;
}

/// Whether it names the columns of the row below it, which a title does not.
bool HeadsColumns(std::string_view heading, std::string_view row, char separator) {
  const std::vector<std::string_view> cells = SplitCells(heading, separator);
  if (IsWeak(separator)) {
    return cells.size() == 2 && !cells[1].empty() && !IsComment(heading);
  }
  const std::optional<NameColumn> names = FindNameColumn(heading);
  return (names && names->columns > 1) ||
         (!IsComment(heading) && !cells.back().empty() && cells.size() == SplitCells(row, separator).size());
}

std::optional<Numbering> NumberingAtEdge(Lines rows, char separator, bool is_first) {
  Numbering numbering;
  numbering.separator = separator;
  std::optional<NameColumn> names;
  for (const std::string& row : rows) {
    if (const auto split = SplitNumber(row, separator, is_first)) {
      numbering.numbers.push_back(split->first);
      numbering.names.push_back(NameIn(row, names).value_or(split->second));
    } else if (numbering.numbers.empty()) {
      names = FindNameColumn(row);
      ++numbering.headings;
    } else {
      return std::nullopt;
    }
  }
  if (numbering.numbers.empty()) {
    return std::nullopt;
  }
  const std::string& first = rows[numbering.headings];
  // The last of several cells may well be a part of a colour.
  const bool stands_apart = separator != ' ' && (is_first || SplitCells(first, separator).size() == 2);
  if (numbering.headings > 0 && HeadsColumns(rows[numbering.headings - 1], first, separator)) {
    numbering.kind = Numbering::Kind::kOther;
  } else if (stands_apart && !std::ranges::all_of(numbering.names, StartsWithDigit)) {
    numbering.kind = Numbering::Kind::kClasses;
  }
  return numbering;
}

std::vector<Numbering> FindNumberings(Lines rows) {
  if (std::optional<Numbering> named = NamedNumbering(rows)) {
    return {std::move(*named)};
  }
  std::vector<Numbering> numberings;
  for (const char separator : std::string(kSeparators) + std::string(kWeakSeparators)) {
    for (const bool is_first : {true, false}) {
      if (std::optional<Numbering> numbering = NumberingAtEdge(rows, separator, is_first)) {
        numberings.push_back(std::move(*numbering));
      }
    }
  }
  return numberings;
}

/// Why they are not the numbers of the classes, which count from 0 or 1 in any order. Empty if they are.
std::string Misfit(std::vector<int64_t> numbers, size_t classes) {
  std::ranges::sort(numbers);
  if (numbers[0] != 0 && numbers[0] != 1) {
    return fmt::format("the least is {}", numbers[0]);
  }
  for (size_t i = 1; i < numbers.size(); ++i) {
    if (numbers[i] == numbers[i - 1]) {
      return fmt::format("{} comes twice", numbers[i]);
    }
    if (numbers[i] != numbers[i - 1] + 1) {
      return fmt::format("{} is missing", numbers[i - 1] + 1);
    }
  }
  return numbers.size() == classes ? "" : fmt::format("there are {}", numbers.size());
}

bool FollowsLines(const Numbering& numbering, size_t classes) {
  return Misfit(numbering.numbers, classes).empty() && std::ranges::is_sorted(numbering.numbers);
}

std::optional<Labels> ByNumber(const Numbering& numbering, size_t classes) {
  if (!Misfit(numbering.numbers, classes).empty() ||
      (numbering.kind == Numbering::Kind::kOther && !FollowsLines(numbering, classes))) {
    return std::nullopt;
  }
  const int64_t first = std::ranges::min(numbering.numbers);
  Labels labels(classes);
  for (size_t row = 0; row < classes; ++row) {
    labels[static_cast<size_t>(numbering.numbers[row] - first)] = numbering.names[row];
  }
  const bool are_names =
      numbering.kind == Numbering::Kind::kClasses ||
      (!AreNumbers(labels) && (numbering.separator != ' ' ||
                               (first == 0 && std::set(labels.begin(), labels.end()).size() == classes)));
  return are_names ? std::optional(labels) : std::nullopt;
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

[[noreturn]] void FailHeading(std::string_view row, size_t below, size_t classes) {
  FailInput("{} is a header or a comment, and the {} row(s) below it are too few for {} classes",
            Excerpt(row), below, classes);
}

/// For rows that are about to be taken in their own order, all as labels.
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
        fmt::format("{} was taken for class 0; if it is a header or a comment, a label is missing and all "
                    "are shifted",
                    Excerpt(first)));
  }
  if (const auto comment = std::ranges::find_if(below, IsPlainComment);
      comment != below.end() && !all_are_marked) {
    notify(fmt::format("{} was taken for a label, though it looks like a comment", Excerpt(*comment)));
  }
}

/// For the last `count` rows, which are about to be taken in their own order.
void CheckNumbers(const std::vector<Numbering>& numberings, Lines rows, size_t count, size_t classes,
                  const Notify& notify) {
  std::string note;
  for (const Numbering& numbering : numberings) {
    const size_t numbered = numbering.numbers.size();
    const bool is_sure = numbering.kind == Numbering::Kind::kClasses;
    // A few at the end of a list are chance.
    if (numbered < 2 || numbered < count / 2 || numbered > count) {
      continue;
    }
    if (numbered < count) {
      const std::string& heading = rows[numbering.headings - 1];
      if (is_sure || (numbering.kind == Numbering::Kind::kOther && !IsWeak(numbering.separator) &&
                      !AreNumbers(numbering.names))) {
        FailHeading(heading, numbered, classes);
      }
      note = fmt::format("{} was taken for a label, though only the rows below it have numbers",
                         Excerpt(heading));
    } else if (is_sure) {
      FailInput("its rows are numbered, but not from 0 or 1 for {} classes: {}", classes,
                Misfit(numbering.numbers, classes));
    } else if (numbering.kind == Numbering::Kind::kOther) {
      note = "its labels were taken in the order of their lines, since no column is called id or index";
    } else if (!FollowsLines(numbering, classes)) {
      note = fmt::format(
          "its labels were taken in the order of their lines, and numbers as in {} for parts of "
          "the names; to number the classes, write 0,name",
          Excerpt(rows[numbering.headings]));
    }
  }
  if (!note.empty()) {
    notify(note);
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

/// Whether the first `count` rows stand apart from the labels: as comments, above a header or an empty row,
/// or as the header itself.
bool AreHeadings(Lines lines, Lines rows, size_t count) {
  if (FindNameColumn(rows[count - 1]) ||
      (std::ranges::all_of(rows.first(count), IsComment) && !IsComment(rows[count]))) {
    return true;
  }
  // One empty row among many says nothing.
  const Lines below = lines.last(rows.size() - count + 1);
  return count < below.size() && IsEmptyRow(below[0]) && std::ranges::none_of(below.subspan(1), IsEmptyRow);
}

void NoteHeadings(Lines rows, size_t count, const Notify& notify) {
  if (count > 0) {
    notify(fmt::format("{} line(s), from {}, were taken for a title or a header", count, Excerpt(rows[0])));
  }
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
    notify(fmt::format("{} was taken for class 0, though it stands apart like a title", Excerpt(rows[0])));
  }
  // The alphabet of a text recogniser has a comma, a quote and a space among its labels.
  if (lines.size() == classes) {
    return Unquote(trimmed);
  }
  notify(fmt::format("its {} empty row(s) were left out", lines.size() - rows.size()));
  return Unquote(rows);
}

}  // namespace plait::runner

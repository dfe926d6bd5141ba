#include "files/label_numbering.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "text/format.hpp"
#include "text/lines.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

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

/// Why they are not the numbers of the classes, which count from 0 or 1 in any order. Empty if they are.
std::string Misfit(std::vector<int64_t> numbers, size_t classes) {
  std::ranges::sort(numbers);
  if (numbers[0] != 0 && numbers[0] != 1) {
    return Format("the least is {}", numbers[0]);
  }
  for (size_t i = 1; i < numbers.size(); ++i) {
    if (numbers[i] == numbers[i - 1]) {
      return Format("{} comes twice", numbers[i]);
    }
    if (numbers[i] != numbers[i - 1] + 1) {
      return Format("{} is missing", numbers[i - 1] + 1);
    }
  }
  return numbers.size() == classes ? "" : Format("there are {}", numbers.size());
}

bool FollowsLines(const Numbering& numbering, size_t classes) {
  return Misfit(numbering.numbers, classes).empty() && std::ranges::is_sorted(numbering.numbers);
}

}  // namespace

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
      note = Format("{} was taken for a label, though only the rows below it have numbers", Excerpt(heading));
    } else if (is_sure) {
      FailInput("its rows are numbered, but not from 0 or 1 for {} classes: {}", classes,
                Misfit(numbering.numbers, classes));
    } else if (numbering.kind == Numbering::Kind::kOther) {
      note = "its labels were taken in the order of their lines, since no column is called id or index";
    } else if (!FollowsLines(numbering, classes)) {
      note = Format(
          "its labels were taken in the order of their lines, and numbers as in {} for parts of "
          "the names; to number the classes, write 0,name",
          Excerpt(rows[numbering.headings]));
    }
  }
  if (!note.empty()) {
    notify(note);
  }
}

}  // namespace plait::runner

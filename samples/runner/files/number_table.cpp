#include "files/number_table.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <span>
#include <utility>

#include "errors.hpp"
#include "text/format.hpp"
#include "text/lines.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Cells = std::vector<std::string>;

struct Line {
  size_t number = 0;
  std::string_view text;
  /// The rows of missing values, such as ",,", between this line and its neighbours.
  size_t missing_above = 0;
  size_t missing_below = 0;
};

/// Between numbers. A space stands for any blanks.
constexpr std::string_view kSeparators = ";|\t, ";

/// "0.1" for "<0.1", and likewise for the other marks of a bound, an estimate or a sign.
std::string_view WithoutQualifier(std::string_view cell) {
  constexpr auto kQualifiers = std::to_array<std::string_view>(
      {"<=", ">=", "+/-", "<", ">", "~", "\u00b1", "\u2264", "\u2265", "\u2248", "\u2013"});
  const auto* found = std::ranges::find_if(kQualifiers, [&](auto mark) { return cell.starts_with(mark); });
  return cell.substr(found != kQualifiers.end() ? found->size() : 0);
}

/// With a decimal point or a decimal comma.
bool IsPlainNumber(std::string_view cell) {
  std::string word = LowerCase(std::string(cell));
  std::ranges::replace(word, ',', '.');
  return ParseFloat(word) || word == "true" || word == "false";
}

/// Even a number that cannot be read, such as "12%", so that its row is not taken for a header.
bool LooksLikeNumber(std::string_view cell) {
  cell = WithoutQualifier(cell);
  // With the bytes of a euro sign, a pound sign, a typographic minus and a space that does not break.
  const size_t first = cell.find_first_not_of("+-.,([{$'\" \xe2\x82\xac\xc2\xa3\x88\x92\xa0");
  return (first != std::string_view::npos && std::isdigit(static_cast<unsigned char>(cell[first])) != 0) ||
         IsPlainNumber(cell);
}

bool MarksMissingValue(std::string_view cell) {
  constexpr auto kMarks =
      std::to_array<std::string_view>({"na", "n/a", "<na>", "null", "none", "-", "?", "#n/a", "#div/0!",
                                       "#value!", "#ref!", "#num!", "#name?", "#null!"});
  return std::ranges::count(kMarks, LowerCase(std::string(cell))) > 0;
}

bool IsComment(std::string_view line) {
  line = Trim(line);
  return line.starts_with('#') && !MarksMissingValue(line.substr(0, line.find_first_of(kSeparators)));
}

/// Those that are neither empty nor comments.
std::vector<Line> FilledLines(std::string_view text) {
  std::vector<Line> lines;
  size_t missing = 0;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = TakeLine(text);
    if (LowerCase(std::string(line)).find("%matrixmarket") != std::string::npos) {
      FailInput("line {}: %%MatrixMarket must be the first thing in the file", number);
    }
    if (!IsEmptyRow(line) && !IsComment(line)) {
      lines.push_back({number, line, std::exchange(missing, 0)});
    } else if (!line.empty() && IsEmptyRow(line)) {
      ++missing;
    }
  }
  if (!lines.empty()) {
    lines.back().missing_below = missing;
  }
  return lines;
}

/// A title may be written in any way, so the last row of numbers decides.
std::string_view SampleRow(const std::vector<Line>& lines) {
  const auto found = std::find_if(lines.rbegin(), lines.rend(), [](const Line& line) {
    const std::string_view text = line.text.substr(line.text.find_first_not_of(kSeparators));
    return LooksLikeNumber(text.substr(0, text.find_first_of(kSeparators)));
  });
  return found != lines.rend() ? found->text : lines.back().text;
}

Cells CellsOf(std::string_view line, char separator) {
  Cells cells;
  for (const std::string_view cell : SplitCells(line, separator)) {
    cells.emplace_back(Trim(Unquoted(cell)));
  }
  while (!cells.empty() && cells.back().empty()) {
    cells.pop_back();
  }
  return cells;
}

char SeparatorOf(std::string_view row) {
  const auto splits = [&](char separator) { return SplitCells(row, separator).size() > 1; };
  for (const char separator : {';', '|'}) {
    if (splits(separator)) {
      return separator;
    }
  }
  // In "1,5 2,5" the commas lie inside the numbers, and in "1, 5" they do not.
  const auto has_blank = [](std::string_view cell) { return cell.find_first_of(" \t") != std::string::npos; };
  if (splits(',') && std::ranges::none_of(SplitCells(row, ','), has_blank)) {
    return ',';
  }
  return Trim(row).find('\t') != std::string_view::npos ? '\t' : ' ';
}

size_t CountFilled(const Cells& cells) {
  return cells.size() - static_cast<size_t>(std::ranges::count(cells, ""));
}

/// A row of the table's width with any number in it is data, however bad its other cells are.
bool IsHeading(const Cells& cells, size_t width) {
  if (std::ranges::none_of(cells, LooksLikeNumber)) {
    return CountFilled(cells) > static_cast<size_t>(std::ranges::count_if(cells, MarksMissingValue));
  }
  const auto first = std::ranges::find_if_not(cells, &std::string::empty);
  // A blank splits "< 0.1" in two.
  if (CountFilled(cells) == width + 1 && first + 1 != cells.end() && LooksLikeNumber(first[0] + first[1])) {
    return false;
  }
  return CountFilled(cells) != width && !LooksLikeNumber(*first) && !MarksMissingValue(*first);
}

/// pandas heads the columns that have no names with their numbers.
bool CountsFromZero(std::span<const std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i)) {
      return false;
    }
  }
  return !cells.empty();
}

/// pandas and R write the name of each row before it, and leave the cell above those names empty.
bool HeadsRowNames(const Cells& heading, const Cells& row) {
  return heading.size() == row.size() && row.size() > 1 && heading[0].empty() && !row[0].empty() &&
         CountFilled(heading) == heading.size() - 1 &&
         (CountsFromZero(std::span(heading).subspan(1)) || std::ranges::none_of(heading, LooksLikeNumber));
}

size_t LeadingDigits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

std::string_view WithoutSign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

/// Whether the separator between them may lie within one number, as in "1,234.5".
bool MayBeGroups(std::string_view left, std::string_view right) {
  constexpr size_t kGroup = 3;
  left = WithoutSign(left);
  return !left.empty() && LeadingDigits(left) == left.size() && LeadingDigits(right) == kGroup;
}

class TableReader {
 public:
  TableReader(const std::vector<Line>& lines, char separator)
      : lines_(lines), separator_(separator), width_(CountFilled(CellsOf(SampleRow(lines), separator))) {}

  NumberTable Read() {
    SkipHeadings();
    const Cells first = CellsAt(headings_);
    const auto margin = static_cast<size_t>(
        has_row_names_ ? 1 : std::ranges::find_if_not(first, &std::string::empty) - first.begin());
    table_.separator = separator_;
    table_.columns = first.size() - margin;
    CheckLastColumn(first.size());
    if ((separator_ == ',' || separator_ == ' ') && (first.size() == 1 || !HasNamedColumns(first.size()))) {
      CheckThousands();
    }
    CheckFirstRow(first, margin);
    for (size_t row = headings_; row < lines_.size(); ++row) {
      Within(Format("line {}", lines_[row].number), [&] { AddRow(CellsAt(row), margin); });
      table_.lines.push_back(lines_[row].number);
    }
    const size_t gaps = table_.lines.back() - table_.lines.front() + 1 - table_.lines.size() +
                        lines_[headings_].missing_above + lines_.back().missing_below;
    if (gaps > 0) {
      table_.notes.push_back(Format("{} empty or comment line(s) among its rows were left out", gaps));
    }
    return std::move(table_);
  }

  /// Whether the line above the numbers has a name for each column.
  bool HasNamedColumns(size_t columns) const {
    return headings_ > 0 && CellsAt(headings_ - 1).size() == columns;
  }

 private:
  Cells CellsAt(size_t row) const { return CellsOf(lines_[row].text, separator_); }

  void SkipHeadings() {
    while (headings_ < lines_.size() && !has_row_names_) {
      const Cells cells = CellsAt(headings_);
      has_row_names_ = headings_ + 1 < lines_.size() && HeadsRowNames(cells, CellsAt(headings_ + 1));
      if (!has_row_names_ && !IsHeading(cells, width_)) {
        break;
      }
      ++headings_;
    }
    if (headings_ == lines_.size()) {
      FailInput("it has no row of numbers; line {} is {}", lines_[0].number, Excerpt(lines_[0].text));
    }
    if (headings_ > 0) {
      table_.notes.push_back(Format("all above line {}, from {}, was taken for a title or a header",
                                    lines_[headings_].number, Excerpt(lines_[0].text)));
    }
    if (has_row_names_) {
      table_.notes.emplace_back("its first column has no header, and was taken for the names of the rows");
    }
  }

  /// Empty cells at the ends of the rows are a spreadsheet's margin, unless they have a header.
  void CheckLastColumn(size_t filled) const {
    const size_t cells = SplitCells(lines_[headings_].text, separator_).size();
    if (cells > filled && HasNamedColumns(cells)) {
      FailInput("line {}: column {} is empty", lines_[headings_].number, cells);
    }
  }

  /// Nobody writes 50 as "050", unless all numbers are padded so.
  void CheckThousands() {
    constexpr size_t kMostGroups = 5;
    const std::span<const Line> rows = std::span(lines_).subspan(headings_);
    const auto is_padded = [](const Line& line) {
      const std::string_view text = WithoutSign(Trim(line.text));
      return text.starts_with('0') && LeadingDigits(text) > 1;
    };
    if (std::ranges::any_of(rows, is_padded)) {
      return;
    }
    bool may_be_column = table_.columns > 1 && table_.columns <= kMostGroups;
    for (const Line& line : rows) {
      // Not trimmed, since "1, 000" is two numbers.
      const std::vector<std::string_view> parts = Split(Trim(line.text), {&separator_, 1});
      may_be_column = may_be_column && parts.size() > 1 && !parts[0].starts_with('0');
      for (size_t i = 1; i < parts.size(); ++i) {
        const bool may_be_groups = MayBeGroups(parts[i - 1], parts[i]);
        if (may_be_groups && parts[i].starts_with('0')) {
          FailInput(
              "line {}: {} is ambiguous; write nothing between thousands, or semicolons between numbers",
              line.number, Excerpt(Format("{}{}{}", parts[i - 1], separator_, parts[i])));
        }
        may_be_column = may_be_column && may_be_groups;
      }
    }
    if (may_be_column) {
      table_.notes.push_back(Format("{} was read as {} numbers, not as one with its thousands marked",
                                    Excerpt(rows[0].text), table_.columns));
    }
  }

  /// A title that starts with a digit cannot be told from a bad row of numbers. It would set the width, and
  /// a good row would get the blame.
  void CheckFirstRow(const Cells& first, size_t margin) const {
    constexpr std::string_view kTitleAdvice = "; if the line is a title, put # before it";
    const size_t rows = lines_.size() - headings_;
    if (rows == 1) {
      return;
    }
    const size_t line = lines_[headings_].number;
    for (const std::string& cell : std::span(first).subspan(margin)) {
      // A number with its thousands marked gets advice of its own later.
      const bool has_groups = cell.find(',') != std::string::npos &&
                              cell.find_first_not_of("+-0123456789., ") == std::string::npos;
      if (!cell.empty() && !has_groups && !IsPlainNumber(cell)) {
        FailInput("line {}: {} is not a {}{}", line, Excerpt(cell),
                  LooksLikeNumber(cell) ? "plain number" : "number", kTitleAdvice);
      }
    }
    const size_t next = CellsAt(headings_ + 1).size();
    if (next > margin && next != first.size() && next == CellsAt(lines_.size() - 1).size() &&
        (rows > 2 || table_.columns == 1)) {
      FailInput("line {}: it has {} value(s), but line {} has {}{}", line, table_.columns,
                lines_[headings_ + 1].number, next - margin, kTitleAdvice);
    }
  }

  void AddRow(Cells cells, size_t margin) {
    if (cells.size() <= margin) {
      FailInput("it has no values");
    }
    for (size_t column = has_row_names_ ? 1 : 0; column < cells.size(); ++column) {
      if (column >= margin && cells[column].empty()) {
        FailInput("column {} is empty", column + 1);
      }
      if (column < margin && !cells[column].empty()) {
        FailInput("column {} has a value, but is empty in line {}", column + 1, lines_[headings_].number);
      }
      if (column >= margin && !LooksLikeNumber(cells[column])) {
        FailInput("{} is not a number", Excerpt(cells[column]));
      }
    }
    if (cells.size() - margin != table_.columns) {
      FailInput("it has {} value(s), but line {} has {}", cells.size() - margin, lines_[headings_].number,
                table_.columns);
    }
    std::ranges::move(std::span(cells).subspan(margin), std::back_inserter(table_.cells));
  }

  const std::vector<Line>& lines_;
  char separator_;
  size_t width_;
  size_t headings_ = 0;
  bool has_row_names_ = false;
  NumberTable table_;
};

/// The text as one number to a line, if each can be one with a decimal comma.
std::optional<NumberTable> AsOneColumn(const std::vector<Line>& lines) {
  const auto is_number = [](std::string cell) {
    const bool has_point = cell.find('.') != std::string::npos;
    std::ranges::replace(cell, ',', '.');
    return !has_point && !cell.starts_with('.') && !cell.ends_with('.') && ParseFloat(cell);
  };
  if (!is_number(std::string(Trim(lines.back().text)))) {
    return std::nullopt;
  }
  try {
    NumberTable table = TableReader(lines, ';').Read();
    // "NA,2" would pass for a header here, but is a bad row of two columns.
    const auto is_lost_row = [&](const Line& line) {
      const Cells cells = CellsOf(line.text, ',');
      return line.number < table.lines[0] && cells.size() > 1 && !IsHeading(cells, 2);
    };
    if (std::ranges::any_of(lines, is_lost_row)) {
      return std::nullopt;
    }
    table.doubt = Format("the comma in line {} is a decimal comma", lines.back().number);
    return table.columns == 1 && std::ranges::all_of(table.cells, is_number) ? std::optional(std::move(table))
                                                                             : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

NumberTable WithoutFirstRow(NumberTable table) {
  table.doubt = Format("line {} is a header that numbers the columns", table.lines[0]);
  table.cells.erase(table.cells.begin(), table.cells.begin() + static_cast<std::ptrdiff_t>(table.columns));
  table.lines.erase(table.lines.begin());
  return table;
}

}  // namespace

std::vector<NumberTable> ReadNumberTables(std::string_view text, bool may_have_fractions) {
  const std::vector<Line> lines = FilledLines(text);
  if (lines.empty()) {
    FailInput("it is empty");
  }
  const char separator = SeparatorOf(SampleRow(lines));
  std::optional<NumberTable> column =
      separator == ',' && may_have_fractions ? AsOneColumn(lines) : std::nullopt;
  TableReader reader(lines, separator);
  std::vector<NumberTable> tables;
  try {
    tables.push_back(reader.Read());
  } catch (const Error&) {
    // In such a column, whole numbers have no comma.
    if (!column || reader.HasNamedColumns(2)) {
      throw;
    }
    return {*column};
  }
  const size_t columns = tables[0].columns;
  if (reader.HasNamedColumns(columns)) {
    return tables;
  }
  if (column) {
    tables.push_back(std::move(*column));
  }
  // A lone 0 is far more often a value.
  if (columns > 1 && tables[0].lines.size() > 1 &&
      CountsFromZero(std::span(tables[0].cells).first(columns))) {
    tables.push_back(WithoutFirstRow(tables[0]));
  }
  return tables;
}

}  // namespace plait::runner

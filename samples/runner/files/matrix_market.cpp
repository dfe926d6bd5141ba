#include "files/matrix_market.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include <fmt/format.h>

#include "errors.hpp"
#include "tensors/elements.hpp"
#include "text/format.hpp"
#include "text/lines.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr std::string_view kBanner = "matrixmarket";
constexpr SparseLayout kCoordinates{SparseFormat::kCoo, DataType::kInt64};

/// The words of a text's lines, one line at a time.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  /// Moves to the next line that is not blank, and returns whether there is one.
  bool Next() {
    for (words_.clear(); words_.empty() && !rest_.empty(); ++number_) {
      SplitWords(TakeLine(rest_));
    }
    return !words_.empty();
  }

  /// The same, past comments too.
  bool NextData() {
    while (Next() && words_.front().starts_with('%')) {
    }
    return !words_.empty();
  }

  const std::vector<std::string_view>& Words() const { return words_; }
  size_t Number() const { return number_; }

 private:
  void SplitWords(std::string_view line) {
    const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
    for (auto end = line.begin(); end != line.end();) {
      const auto begin = std::find_if_not(end, line.end(), is_space);
      end = std::find_if(begin, line.end(), is_space);
      if (begin != end) {
        words_.emplace_back(begin, end);
      }
    }
  }

  std::string_view rest_;
  std::vector<std::string_view> words_;
  size_t number_ = 0;
};

struct Header {
  bool is_array = false;
  bool has_integers = false;
  bool is_pattern = false;
  int mirror = 0;  ///< What element (j, i) is, times (i, j). 0 if the file has both.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t entries = 0;  ///< In the file.
};

void RequireWords(const Lines& lines, size_t count, std::string_view what) {
  if (lines.Words().size() != count) {
    FailInput("it must have {}, separated by spaces, but has {} words", what, lines.Words().size());
  }
}

std::string Choice(std::string_view word, std::string_view what,
                   std::initializer_list<std::string_view> choices) {
  std::string choice = LowerCase(std::string(word));
  if (std::ranges::count(choices, choice) == 0) {
    FailInput("the {} {} is not supported; the choices are {}", what, Excerpt(word),
              fmt::to_string(fmt::join(choices, ", ")));
  }
  return choice;
}

Header ReadBanner(const Lines& lines) {
  RequireWords(lines, 5, "%%MatrixMarket, matrix, a format, a field and a symmetry");
  const std::vector<std::string_view>& words = lines.Words();
  Choice(words[1], "object", {"matrix"});
  const std::string format = Choice(words[2], "format", {"coordinate", "array"});
  const std::string field =
      Choice(words[3], "field", {"real", "double", "integer", "unsigned-integer", "pattern"});
  const std::string symmetry =
      Choice(words[4], "symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"});
  if (format == "array" && field == "pattern") {
    FailInput("an array cannot be a pattern");
  }
  return {.is_array = format == "array",
          .has_integers = field.ends_with("integer"),
          .is_pattern = field == "pattern",
          .mirror = symmetry == "general"          ? 0
                    : symmetry == "skew-symmetric" ? -1
                                                   : 1};
}

void ReadSizes(const Lines& lines, Header& header) {
  RequireWords(
      lines, header.is_array ? 2 : 3,
      header.is_array ? "the numbers of rows and columns" : "the numbers of rows, columns and entries");
  const auto size = [&](size_t word) {
    const int64_t number = ParseInteger(lines.Words()[word]).value_or(-1);
    if (number < 0) {
      FailInput("{} is not a size", Excerpt(lines.Words()[word]));
    }
    return number;
  };
  header.rows = size(0);
  header.columns = size(1);
  const int64_t elements = Shape{header.rows, header.columns}.Elements();
  if (header.mirror != 0 && header.rows != header.columns) {
    FailInput("a matrix of {} by {} cannot be symmetric", header.rows, header.columns);
  }
  const int64_t triangle = (elements - header.rows) / 2 + (header.mirror > 0 ? header.rows : 0);
  header.entries = !header.is_array ? size(2) : header.mirror != 0 ? triangle : elements;
}

/// From 0.
int64_t ReadIndex(std::string_view word, std::string_view what, int64_t count) {
  const int64_t index = ParseInteger(word).value_or(0);
  if (index < 1 || index > count) {
    FailInput("the {} must be from 1 to {}, but is {}", what, count, Excerpt(word));
  }
  return index - 1;
}

void ReadValue(std::string_view word, int64_t& value) {
  const std::optional<int64_t> integer = ParseInteger(word);
  if (!integer) {
    FailInput("{} is not an integer of 64 bits", Excerpt(word));
  }
  value = *integer;
}

void ReadValue(std::string_view word, double& value) {
  std::optional<double> real = ParseFloat(word);
  if (!real) {
    // Fortran writes 1.5D+03.
    std::string text = LowerCase(std::string(word));
    std::ranges::replace(text, 'd', 'e');
    real = ParseFloat(text);
  }
  if (!real) {
    FailInput("{} is not a number that f64 can hold", Excerpt(word));
  }
  value = *real;
}

template <class T>
Tensor ListOf(const std::vector<T>& elements) {
  return CopyOf(TensorView::Of({}, {std::ssize(elements)}, elements));
}

/// Nothing is allocated on the word of the header, so memory follows the size of the file.
template <class T>
class Entries {
 public:
  explicit Entries(const Header& header) : header_(header), next_row_(FirstRow(0)) {}

  void Read(const Lines& lines) {
    T value = 1;
    if (header_.is_array) {
      RequireWords(lines, 1, "one value");
      ReadValue(lines.Words()[0], value);
      Add(next_row_, next_column_, value);
      if (++next_row_ == header_.rows) {
        next_row_ = FirstRow(++next_column_);
      }
      return;
    }
    RequireWords(lines, header_.is_pattern ? 2 : 3,
                 header_.is_pattern ? "a row and a column" : "a row, a column and a value");
    const int64_t row = ReadIndex(lines.Words()[0], "row", header_.rows);
    const int64_t column = ReadIndex(lines.Words()[1], "column", header_.columns);
    if (!header_.is_pattern) {
      ReadValue(lines.Words()[2], value);
    }
    Add(row, column, value);
  }

  std::variant<SparseMatrix, Tensor> Finish() const {
    if (!header_.is_array) {
      CheckSums();
      return SparseMatrix{SparseFormat::kCoo, header_.rows,     header_.columns,
                          ListOf(values_),    ListOf(columns_), ListOf(rows_)};
    }
    Tensor dense({}, DataTypeOf<T>(), {header_.rows, header_.columns});
    const std::span<T> elements = dense.As<T>();
    for (size_t entry = 0; entry < values_.size(); ++entry) {
      elements[rows_[entry] * header_.columns + columns_[entry]] = values_[entry];
    }
    return dense;
  }

 private:
  /// Entries in one place are summed later, where integers would wrap around.
  void CheckSums() const {
    if constexpr (std::is_integral_v<T>) {
      const T safe = std::numeric_limits<T>::max() / std::max<T>(std::ssize(values_), 1);
      if (std::ranges::all_of(values_, [&](T value) { return value >= -safe && value <= safe; })) {
        return;
      }
      std::map<std::pair<int64_t, int64_t>, T> sums;
      for (size_t entry = 0; entry < values_.size(); ++entry) {
        T& sum = sums[{rows_[entry], columns_[entry]}];
        if (__builtin_add_overflow(sum, values_[entry], &sum)) {
          FailInput("the sum of the entries in row {}, column {} does not fit in 64 bits", rows_[entry] + 1,
                    columns_[entry] + 1);
        }
      }
    }
  }

  /// Of those that an array lists in this column.
  int64_t FirstRow(int64_t column) const {
    return header_.mirror == 0 ? 0 : column + (header_.mirror < 0 ? 1 : 0);
  }

  void Add(int64_t row, int64_t column, T value) {
    Append(row, column, value);
    if (header_.mirror < 0 && row == column && value != 0) {
      FailInput("the diagonal of a skew-symmetric matrix must be zero");
    }
    if (header_.mirror == 0 || row == column) {
      return;
    }
    // A file that has both halves would be read as twice its matrix.
    if (std::exchange(is_below_, row > column) == (row < column)) {
      FailInput("a symmetric matrix lists one side of its diagonal, but this has both; call it general");
    }
    if (header_.mirror < 0 && std::is_integral_v<T> && value == std::numeric_limits<T>::lowest()) {
      FailInput("the negative of {} does not fit in 64 bits", value);
    }
    Append(column, row, header_.mirror < 0 ? -value : value);
  }

  void Append(int64_t along, int64_t across, T value) {
    rows_.push_back(along);
    columns_.push_back(across);
    values_.push_back(value);
  }

  const Header& header_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  std::vector<T> values_;
  int64_t next_row_;
  int64_t next_column_ = 0;
  std::optional<bool> is_below_;
};

template <class T>
std::variant<SparseMatrix, Tensor> ReadEntries(Lines& lines, const Header& header) {
  Entries<T> entries(header);
  for (int64_t entry = 0; entry < header.entries; ++entry) {
    if (!lines.NextData()) {
      FailInput("the file ends after {} of its {} entries", entry, header.entries);
    }
    entries.Read(lines);
  }
  if (lines.NextData()) {
    FailInput("there are more than the {} entries that the sizes call for", header.entries);
  }
  return entries.Finish();
}

template <class T>
void AppendEntries(const SparseMatrix& matrix, std::string& text) {
  const Tensor wide = Cast(matrix.values.View(), DataTypeOf<T>());
  const std::span<const T> values = wide.As<T>();
  const std::span<const int64_t> rows = matrix.outer.As<int64_t>();
  const std::span<const int64_t> columns = matrix.inner.As<int64_t>();
  for (size_t entry = 0; entry < values.size(); ++entry) {
    fmt::format_to(std::back_inserter(text), "{} {} {}\n", rows[entry] + 1, columns[entry] + 1,
                   values[entry]);
  }
}

}  // namespace

bool IsMatrixMarket(std::string_view text) {
  text = Trim(text);
  const size_t marks = text.find_first_not_of('%');
  return (marks == 1 || marks == 2) && LowerCase(std::string(text.substr(marks, kBanner.size()))) == kBanner;
}

std::variant<SparseMatrix, Tensor> DecodeMatrixMarket(std::string_view text) {
  Lines lines(text);
  try {
    lines.Next();
    Header header = ReadBanner(lines);
    if (!lines.NextData()) {
      FailInput("the file ends before its sizes");
    }
    ReadSizes(lines, header);
    return header.has_integers ? ReadEntries<int64_t>(lines, header) : ReadEntries<double>(lines, header);
  } catch (const Error& error) {
    throw Error(error.Code(), Format("line {}: {}", lines.Number(), error.what()));
  }
}

std::string EncodeMatrixMarket(const SparseView& matrix) {
  const SparseMatrix sorted = ToSparse(matrix, kCoordinates);
  const DataType type = matrix.values.type;
  std::string text =
      Format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n", IsFloat(type) ? "real" : "integer",
             matrix.rows, matrix.columns, sorted.values.GetShape()[0]);
  if (IsFloat(type)) {
    (type == DataType::kFloat64 ? AppendEntries<double> : AppendEntries<float>)(sorted, text);
  } else {
    (type == DataType::kUInt64 ? AppendEntries<uint64_t> : AppendEntries<int64_t>)(sorted, text);
  }
  return text;
}

}  // namespace plait::runner

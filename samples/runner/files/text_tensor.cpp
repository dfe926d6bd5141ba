#include "files/text_tensor.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "files/number_table.hpp"
#include "tensors/elements.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

/// Gives the open ones of these sizes values that make the product `count`, if there is just one way to.
bool Distribute(std::span<int64_t> sizes, int64_t count) {
  for (const int64_t size : sizes) {
    if (size == 0 || (size != kDynamic && count % size != 0)) {
      return false;
    }
    count /= size != kDynamic ? size : 1;
  }
  const auto open = std::ranges::count(sizes, kDynamic);
  std::ranges::replace(sizes, kDynamic, count);
  return open == 1 || count == 1;
}

/// The axes before `split` are the rows, and the others the columns.
std::optional<Shape> FitAt(Shape shape, size_t split, int64_t rows, int64_t columns) {
  const std::span<int64_t> sizes(shape.begin(), shape.end());
  const bool is_flat = split == 0 || split == sizes.size();
  // The first axis is a batch of one where another can take its part. So it is in a single row or column,
  // which could be cut into a batch at any length, but more likely has the wrong length.
  if (sizes.size() > 1 && sizes[0] == kDynamic &&
      (is_flat || std::ranges::count(sizes.first(split), kDynamic) > 1)) {
    sizes[0] = 1;
  }
  return Distribute(sizes.first(split), rows) && Distribute(sizes.subspan(split), columns)
             ? std::optional(shape)
             : std::nullopt;
}

Shape OwnShape(const NumberTable& table) {
  return {std::ssize(table.lines), static_cast<int64_t>(table.columns)};
}

/// Rows end where axes do, so a table that is transposed does not fit.
std::optional<Shape> Fit(const NumberTable& table, const std::optional<Shape>& wanted) {
  const Shape own = OwnShape(table);
  if (!wanted) {
    return own;
  }
  for (size_t split = wanted->Rank(); split-- > 0;) {
    if (const std::optional<Shape> shape = FitAt(*wanted, split, own[0], own[1])) {
      return shape;
    }
  }
  return FitAt(*wanted, wanted->Rank(), own[0], own[1]);
}

std::string SizeText(const NumberTable& table) {
  return Format("{} row(s) of {} number(s)", table.lines.size(), table.columns);
}

std::pair<NumberTable, Shape> ChooseReading(std::vector<NumberTable> tables,
                                            const std::optional<Shape>& wanted) {
  std::optional<std::pair<NumberTable, Shape>> chosen;
  const std::string size = SizeText(tables[0]);
  for (NumberTable& table : tables) {
    const std::optional<Shape> shape = Fit(table, wanted);
    if (shape && chosen) {
      FailInput("it is ambiguous: its shape is {}, or {} if {}; say which with --shape",
                ToString(chosen->second), ToString(*shape), table.doubt);
    }
    if (shape) {
      chosen.emplace(std::move(table), *shape);
    }
  }
  if (!chosen) {
    const Shape shape = wanted.value_or(Shape());
    FailInput("it has {}, which do not make the shape {}{}", size, ToString(shape),
              std::ranges::count(shape, kDynamic) > 1 ? "; --shape gives the open sizes" : "");
  }
  return std::move(*chosen);
}

/// As "1,234" does.
bool MayGroupThousands(std::string_view cell, char mark) {
  constexpr std::string_view kDigits = "0123456789";
  cell.remove_prefix(cell.starts_with('-') || cell.starts_with('+') ? 1 : 0);
  const size_t digits = cell.find_first_not_of(kDigits);
  return digits >= 1 && digits <= 3 && cell[0] != '0' && cell[digits] == mark && cell.size() == digits + 4 &&
         cell.find_first_not_of(kDigits, digits + 1) == std::string_view::npos;
}

/// A point groups thousands only where semicolons stand between numbers.
void UseDecimalPoints(NumberTable& table, const Notify& notify) {
  std::vector<std::string>& cells = table.cells;
  const auto first_with = [&](char mark) {
    const auto has_mark = [&](const std::string& cell) { return cell.find(mark) != std::string::npos; };
    return static_cast<size_t>(std::ranges::find_if(cells, has_mark) - cells.begin());
  };
  const size_t comma = first_with(',');
  const size_t point = first_with('.');
  if (comma < cells.size() && point < cells.size()) {
    FailInput(
        "it has a comma in {} (line {}) and a point in {} (line {}); use one decimal mark, and none "
        "between thousands",
        Excerpt(cells[comma]), table.LineOf(comma), Excerpt(cells[point]), table.LineOf(point));
  }
  const size_t first = std::min(comma, point);
  const char mark = first == comma ? ',' : '.';
  const auto is_open = [&](const std::string& cell) {
    return cell.find(mark) == std::string::npos || MayGroupThousands(cell, mark);
  };
  if (first < cells.size() && (mark == ',' || table.separator == ';') &&
      std::ranges::all_of(cells, is_open)) {
    FailInput("line {}: {} is ambiguous; leave the mark out if it groups thousands, and write {}0 if not",
              table.LineOf(first), Excerpt(cells[first]), cells[first]);
  }
  if (comma < cells.size()) {
    notify("it was read with decimal commas");
  }
  for (size_t cell = comma; cell < cells.size(); ++cell) {
    if (std::ranges::count(cells[cell], ',') == 1) {
      std::ranges::replace(cells[cell], ',', '.');
    }
  }
}

std::optional<double> RealOf(const std::string& cell) {
  if (const std::optional<double> real = ParseFloat(cell)) {
    return real;
  }
  const std::string word = LowerCase(cell);
  return word == "true" || word == "false" ? std::optional<double>(word == "true") : std::nullopt;
}

template <class T>
std::optional<T> IntegerOf(const std::string& cell) {
  if (const std::optional<T> integer = ParseNumber<T>(cell)) {
    return integer;
  }
  const double real = RealOf(cell).value_or(NAN);
  const bool is_exact = std::abs(real) < kExactIntegers && real == std::trunc(real);
  return is_exact && (std::is_signed_v<T> || real >= 0) ? std::optional(static_cast<T>(real)) : std::nullopt;
}

template <class T>
Tensor ParseCells(const NumberTable& table, const Shape& shape, std::optional<T> (*parse)(const std::string&),
                  std::string_view kind) {
  Tensor tensor({}, DataTypeOf<T>(), shape);
  const std::span<T> values = tensor.As<T>();
  for (size_t cell = 0; cell < values.size(); ++cell) {
    const std::optional<T> value = parse(table.cells[cell]);
    if (!value) {
      FailInput("line {}: {} is not {}", table.LineOf(cell), Excerpt(table.cells[cell]), kind);
    }
    values[cell] = *value;
  }
  return tensor;
}

}  // namespace

Tensor DecodeTextTensor(std::string_view text, const std::optional<Shape>& wanted, TextElements elements,
                        const Notify& notify) {
  auto [table, shape] = ChooseReading(ReadNumberTables(text, elements != TextElements::kIntegers), wanted);
  std::ranges::for_each(table.notes, notify);
  if (shape != OwnShape(table) || !table.doubt.empty()) {
    notify(Format("its {} were read as {}{}", SizeText(table), ToString(shape),
                  table.doubt.empty() ? "" : ", which assumes that " + table.doubt));
  }
  UseDecimalPoints(table, notify);
  const auto is_integer = [](const std::string& cell) { return ParseInteger(cell).has_value(); };
  if (elements == TextElements::kReals ||
      (elements == TextElements::kAsWritten && !std::ranges::all_of(table.cells, is_integer))) {
    return ParseCells(table, shape, RealOf, "a plain number, such as -1.5e3, that f64 can hold");
  }
  const auto is_large = [](const std::string& cell) {
    return ParseNumber<uint64_t>(cell) > uint64_t{INT64_MAX};
  };
  return std::ranges::any_of(table.cells, is_large)
             ? ParseCells(table, shape, IntegerOf<uint64_t>, "an unsigned integer of 64 bits")
             : ParseCells(table, shape, IntegerOf<int64_t>, "an integer of 64 bits");
}

}  // namespace plait::runner

#include "text/print.hpp"

#include <algorithm>

#include "text/format.hpp"

namespace plait::runner {
namespace {

size_t Width(std::string_view text) {
  const auto is_continuation = [](char byte) { return (byte & 0xc0) == 0x80; };
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, is_continuation));
}

}  // namespace

std::string Quoted(std::string_view name) {
  return '"' + Printable(name) + '"';
}

std::string Excerpt(std::string_view text) {
  constexpr size_t kLongest = 40;
  return Quoted(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

std::string Counted(size_t count, std::string_view noun) {
  return Format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ReadableBytes(size_t bytes) {
  constexpr double kStep = 1024;
  auto size = static_cast<double>(bytes);
  std::string_view unit = "B";
  for (const std::string_view larger : {"KiB", "MiB", "GiB"}) {
    if (size >= kStep) {
      size /= kStep;
      unit = larger;
    }
  }
  return Format("{:.{}f} {}", size, unit == "B" ? 0 : size < 100 ? 2 : 1, unit);
}

std::string TypeAndShape(DataType type, const Shape& shape) {
  return std::string(ToString(type)) + ToString(shape);
}

void Table::Add(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back(alignment_.size());
  for (size_t column = 0; column < cells.size(); ++column) {
    row.at(column) = Printable(cells[column]);
  }
}

void Table::Print(std::ostream& out, std::string_view indent) const {
  constexpr size_t kWidest = 200;
  std::vector<size_t> widths(alignment_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], Width(row[column]) <= kWidest ? Width(row[column]) : 1);
    }
  }
  for (const std::vector<std::string>& row : rows_) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - std::min(Width(row[column]), widths[column]), ' ');
      line += alignment_[column] == 'r' ? padding + row[column] : row[column] + padding;
      line += widths[column] > 0 ? "  " : "";
    }
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace plait::runner

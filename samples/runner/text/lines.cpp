#include "text/lines.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include <iconv.h>

#include "errors.hpp"
#include "text/parse.hpp"

namespace plait::runner {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// Empty if the bytes are not in that encoding.
std::optional<std::string> ToUtf8(std::string bytes, const char* encoding) {
  std::string text(2 * bytes.size(), '\0');
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    FailInput("this system cannot convert {}; save the file as UTF-8", encoding);
  }
  char* from = bytes.data();
  char* to = text.data();
  size_t from_left = bytes.size();
  size_t to_left = text.size();
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  text.resize(text.size() - to_left);
  return from_left == 0 ? std::optional(std::move(text)) : std::nullopt;
}

/// The position of the quote that closes the one at the start, if there are both. Two in a row stand for one.
size_t ClosingQuote(std::string_view text) {
  size_t quote = text.starts_with('"') ? text.find('"', 1) : kNowhere;
  while (quote != kNowhere && text.substr(quote + 1).starts_with('"')) {
    quote = text.find('"', quote + 2);
  }
  return quote;
}

}  // namespace

std::string DecodeText(std::string_view bytes) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  const std::optional<std::string> text =
      bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")
          ? ToUtf8(std::string(bytes), "UTF-16")
          : std::string(bytes.substr(bytes.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0));
  if (!text || text->find('\0') != kNowhere) {
    FailInput("it is not text, or is UTF-16 that is damaged or has no byte-order mark");
  }
  const std::string start = LowerCase(std::string(Trim(*text).substr(0, 32)));
  if (start.starts_with("version https://git-lfs")) {
    FailInput("it is a Git LFS pointer, not the file itself; run \"git lfs pull\"");
  }
  if (start.starts_with("<!doctype") || start.starts_with("<html")) {
    FailInput("it is a web page; download the raw file instead");
  }
  return *text;
}

bool IsUtf8(std::string_view text) {
  return ToUtf8(std::string(text), "UTF-8").has_value();
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line(text.begin(),
                              std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  // Python's csv module on Windows doubles the carriage return, unless it is told not to.
  const size_t end = text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1;
  text.remove_prefix(std::min(end, text.size()));
  return line;
}

bool IsEmptyRow(std::string_view line) {
  return line.find_first_not_of(" \t,;|\"") == kNowhere;
}

std::vector<std::string_view> SplitCells(std::string_view line, char separator) {
  const std::string_view ends = separator == ' ' ? " \t" : std::string_view(&separator, 1);
  const std::string_view padding = separator == '\t' ? " " : " \t";
  line = separator == ' ' ? Trim(line) : line;
  std::vector<std::string_view> cells;
  for (size_t end = 0; end != kNowhere; line.remove_prefix(end + 1)) {
    line.remove_prefix(std::min(line.find_first_not_of(padding), line.size()));
    const size_t quote = ClosingQuote(line);
    end = line.find_first_of(ends, quote != kNowhere ? quote : 0);
    cells.push_back(Trim(line.substr(0, end)));
  }
  return cells;
}

std::string Unquoted(std::string_view cell) {
  if (cell.empty() || ClosingQuote(cell) != cell.size() - 1) {
    return std::string(cell);
  }
  std::string text;
  for (size_t i = 1; i + 1 < cell.size(); i += cell[i] == '"' ? 2 : 1) {
    text += cell[i];
  }
  return text;
}

}  // namespace plait::runner

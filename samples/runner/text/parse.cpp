#include "text/parse.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "errors.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

template <class T>
std::optional<T> Parse(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  T value{};
  const std::from_chars_result result = std::from_chars(text.data(), text.data() + text.size(), value);
  return result.ec == std::errc() && result.ptr == text.data() + text.size() ? std::optional(value)
                                                                             : std::nullopt;
}

}  // namespace

std::string LowerCase(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return text;
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find_first_of(separators);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::optional<double> ParseFloat(std::string_view text) {
  return Parse<double>(text);
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  return Parse<int64_t>(text);
}

Shape ParseShape(std::string_view text) {
  Shape shape;
  for (const std::string_view part : Split(text, "xX,")) {
    const std::optional<int64_t> size = ParseInteger(part);
    if (!size || *size < 0 || shape.Rank() == kMaxRank) {
      FailInput("{} is not a shape; write up to {} sizes, as in 1x3x224x224", Quoted(text), kMaxRank);
    }
    shape.Append(*size);
  }
  return shape;
}

std::vector<std::string> ParseLines(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    FailInput("it is UTF-16, or not text at all; save it as UTF-8");
  }
  text = WithoutByteOrderMark(text);
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, text.find('\n') != std::string_view::npos ? "\n" : "\r")) {
    lines.emplace_back(Trim(line));
  }
  while (!lines.empty() && lines.back().empty()) {
    lines.pop_back();
  }
  return lines;
}

}  // namespace plait::runner

#include "text/parse.hpp"

#include <algorithm>
#include <cctype>

#include "errors.hpp"
#include "text/print.hpp"

namespace plait::runner {

std::string LowerCase(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return text;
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
  return ParseNumber<double>(text);
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  return ParseNumber<int64_t>(text);
}

std::optional<size_t> ParseSize(std::string_view text) {
  constexpr std::string_view kUnits = "kmgt";
  const size_t unit = text.empty() ? std::string_view::npos : kUnits.find(LowerCase({text.back()}));
  const size_t shift = unit != std::string_view::npos ? 10 * (unit + 1) : 0;
  const std::optional<size_t> count = ParseNumber<size_t>(text.substr(0, text.size() - (shift > 0 ? 1 : 0)));
  return count && *count <= SIZE_MAX >> shift ? std::optional(*count << shift) : std::nullopt;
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

}  // namespace plait::runner

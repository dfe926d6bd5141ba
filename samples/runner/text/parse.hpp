/// Text from people.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <plait/tensor.hpp>

namespace plait::runner {

std::string LowerCase(std::string text);
std::string_view WithoutByteOrderMark(std::string_view text);
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, std::string_view separators);
/// The number that the whole of `text` is, if it is one.
std::optional<double> ParseFloat(std::string_view text);
std::optional<int64_t> ParseInteger(std::string_view text);
/// "1x3x224x224". Commas will do as well.
Shape ParseShape(std::string_view text);
/// The lines of a UTF-8 text from any system, trimmed, without the empty ones at its end.
std::vector<std::string> ParseLines(std::string_view text);

}  // namespace plait::runner

/// Text from people.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <plait/tensor.hpp>

namespace plait::runner {

std::string LowerCase(std::string text);
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, std::string_view separators);
/// The number that the whole of `text` is, if it is one that T can hold.
template <class T>
std::optional<T> ParseNumber(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  T value{};
  const std::from_chars_result result = std::from_chars(text.data(), text.data() + text.size(), value);
  return result.ec == std::errc() && result.ptr == text.data() + text.size() ? std::optional(value)
                                                                             : std::nullopt;
}
std::optional<double> ParseFloat(std::string_view text);
std::optional<int64_t> ParseInteger(std::string_view text);
/// A whole number, which K, M, G or T after it multiply by a power of 1024.
std::optional<size_t> ParseSize(std::string_view text);
/// "1x3x224x224". Commas will do as well.
Shape ParseShape(std::string_view text);

}  // namespace plait::runner

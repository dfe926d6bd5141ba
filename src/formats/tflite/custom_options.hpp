/// The options of custom operators, which are bytes in a format of the operator's choice.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait::tflite {

/// The numbers, lists of numbers and texts of a flexbuffer that is a map. One without a fallback is required.
class NamedOptions {
 public:
  explicit NamedOptions(std::span<const std::byte> bytes);

  bool Has(std::string_view name) const { return values_.contains(name); }
  std::vector<std::string> Names() const;
  const std::string& Text(std::string_view name) const;
  /// A finite one.
  double Float(std::string_view name, std::optional<double> fallback = {}) const;
  /// One from `least` up that fits 32 bits.
  int64_t Int(std::string_view name, int64_t least, std::optional<int64_t> fallback = {}) const;
  std::vector<int64_t> Ints(std::string_view name, int64_t least) const;

 private:
  const std::vector<double>& Find(std::string_view name) const;

  std::map<std::string, std::vector<double>, std::less<>> values_;
  std::map<std::string, std::string, std::less<>> texts_;
};

/// The first `count` fields of a C structure of 32-bit integers.
std::vector<int64_t> RawOptions(std::span<const std::byte> bytes, size_t count);

}  // namespace plait::tflite

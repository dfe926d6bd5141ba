// Otherwise the header needs a locale from the flatbuffers library, to read numbers from strings.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0

#include "formats/tflite/custom_options.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <flatbuffers/flexbuffers.h>

#include "formats/tflite/file.hpp"

namespace plait::tflite {
namespace {

// Offsets may point at one list many times over, so the verifier's time grows with the square of this.
constexpr size_t kLargestOptions = 1 << 14;

/// NaN for anything but a number.
double NumberOf(const flexbuffers::Reference& value) {
  return value.IsNumeric() || value.IsBool() ? value.AsDouble() : NAN;
}

template <class List>
std::vector<double> NumbersOf(const List& list) {
  std::vector<double> numbers(list.size());
  for (size_t index = 0; index < numbers.size(); ++index) {
    numbers[index] = NumberOf(list[index]);
  }
  return numbers;
}

int64_t ToInt(std::string_view name, double number, int64_t least) {
  if (std::floor(number) != number || number < static_cast<double>(least) || number > INT32_MAX) {
    Fail(kMalformed, "the option {} must be an integer from {} up, and is {}", name, least, number);
  }
  return static_cast<int64_t>(number);
}

}  // namespace

NamedOptions::NamedOptions(std::span<const std::byte> bytes) {
  if (bytes.size() > kLargestOptions) {
    Fail(kUnsupported, "its options take {} bytes, and the most is {}", bytes.size(), kLargestOptions);
  }
  // The copy is aligned. The zero after it ends any key, which some versions of the verifier do not check.
  std::vector<uint8_t> copy(bytes.size() + 1);
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(copy.data()));
  if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size()) ||
      !flexbuffers::GetRoot(copy.data(), bytes.size()).IsMap()) {
    Fail(kMalformed, "its options are not a valid flexbuffer of a map");
  }
  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  const flexbuffers::Vector values = map.Values();
  for (size_t index = 0; index < keys.size(); ++index) {
    const flexbuffers::Reference value = values[index];
    if (value.IsString()) {
      texts_[keys[index].AsKey()] = value.AsKey();
    }
    if (!value.IsNull()) {
      values_[keys[index].AsKey()] = value.IsTypedVector()        ? NumbersOf(value.AsTypedVector())
                                     : value.IsFixedTypedVector() ? NumbersOf(value.AsFixedTypedVector())
                                     : value.IsUntypedVector()    ? NumbersOf(value.AsVector())
                                                                  : std::vector{NumberOf(value)};
    }
  }
}

const std::vector<double>& NamedOptions::Find(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) {
    Fail(kMalformed, "the option {} is missing", name);
  }
  return found->second;
}

std::vector<std::string> NamedOptions::Names() const {
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const auto& [name, numbers] : values_) {
    names.push_back(name);
  }
  return names;
}

const std::string& NamedOptions::Text(std::string_view name) const {
  const auto found = texts_.find(name);
  if (found == texts_.end()) {
    Fail(kMalformed, "the option {} must be a text", name);
  }
  return found->second;
}

double NamedOptions::Float(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !Has(name)) {
    return *fallback;
  }
  const std::vector<double>& numbers = Find(name);
  if (numbers.size() != 1 || !std::isfinite(static_cast<float>(numbers[0]))) {
    Fail(kMalformed, "the option {} must be one finite number", name);
  }
  return numbers[0];
}

int64_t NamedOptions::Int(std::string_view name, int64_t least, std::optional<int64_t> fallback) const {
  return fallback && !Has(name) ? *fallback : ToInt(name, Float(name), least);
}

std::vector<int64_t> NamedOptions::Ints(std::string_view name, int64_t least) const {
  std::vector<int64_t> integers;
  for (const double number : Find(name)) {
    integers.push_back(ToInt(name, number, least));
  }
  return integers;
}

std::vector<int64_t> RawOptions(std::span<const std::byte> bytes, size_t count) {
  std::vector<int32_t> fields(count);
  if (bytes.size() < count * sizeof(int32_t)) {
    Fail(kMalformed, "its options must have {} bytes, and have {}", count * sizeof(int32_t), bytes.size());
  }
  std::memcpy(fields.data(), bytes.data(), count * sizeof(int32_t));
  return {fields.begin(), fields.end()};
}

}  // namespace plait::tflite

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <plait/error.hpp>

namespace plait {

/// Later versions may add alternatives.
using AttributeValue = std::variant<int64_t, double, std::string, std::vector<int64_t>>;

struct Attribute {
  std::string name;
  AttributeValue value;

  bool operator==(const Attribute&) const = default;
};

/// The settings of one node. Once in a graph, a node has every attribute that its operator declares.
class PLAIT_API Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);
  Attributes(const Attributes& other);
  Attributes(Attributes&&) noexcept = default;
  Attributes& operator=(const Attributes& other) { return *this = Attributes(other); }
  Attributes& operator=(Attributes&&) noexcept = default;

  void Set(std::string_view name, AttributeValue value);
  const AttributeValue* Find(std::string_view name) const;

  // These throw if the attribute is missing or of another type. They never allocate.
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const std::vector<int64_t>& Ints(std::string_view name) const;

  /// In order of name.
  const std::vector<Attribute>& All() const { return attributes_; }
  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Attribute> attributes_;
};

}  // namespace plait

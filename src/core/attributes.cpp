#include <algorithm>

#include <plait/attributes.hpp>

#include "core/attribute_value.hpp"
#include "core/fail.hpp"

namespace plait {
namespace {

template <class T>
const T& Get(const Attributes& attributes, std::string_view name) {
  const T* value = std::get_if<T>(attributes.Find(name));
  if (value == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "attribute {} is missing or of another type", Quote(name));
  }
  return *value;
}

}  // namespace

AttributeValue CopyOf(const AttributeValue& value) {
  return std::visit([](const auto& held) { return AttributeValue(held); }, value);
}

Attributes::Attributes(const Attributes& other) {
  attributes_.reserve(other.attributes_.size());
  for (const Attribute& attribute : other.attributes_) {
    attributes_.push_back({attribute.name, CopyOf(attribute.value)});
  }
}

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) {
    Set(attribute.name, CopyOf(attribute.value));
  }
}

void Attributes::Set(std::string_view name, AttributeValue value) {
  const auto place = std::ranges::lower_bound(attributes_, name, {}, &Attribute::name);
  if (place != attributes_.end() && place->name == name) {
    place->value = std::move(value);
  } else {
    attributes_.insert(place, {std::string(name), std::move(value)});
  }
}

const AttributeValue* Attributes::Find(std::string_view name) const {
  const auto place = std::ranges::find(attributes_, name, &Attribute::name);
  return place != attributes_.end() ? &place->value : nullptr;
}

int64_t Attributes::Int(std::string_view name) const {
  return Get<int64_t>(*this, name);
}

double Attributes::Float(std::string_view name) const {
  return Get<double>(*this, name);
}

const std::string& Attributes::String(std::string_view name) const {
  return Get<std::string>(*this, name);
}

const std::vector<int64_t>& Attributes::Ints(std::string_view name) const {
  return Get<std::vector<int64_t>>(*this, name);
}

}  // namespace plait

#include "backends/array.hpp"

#include <cmath>
#include <cstring>

#include "core/element.hpp"
#include "core/fail.hpp"

namespace plait::test {

double Array::operator[](int64_t index) const {
  return LoadFloat(type, bytes.data(), index);
}

Array Array::As(DataType other) const {
  Array array = Zeros(other, shape);
  for (int64_t i = 0; i < shape.Elements(); ++i) {
    StoreFloat(other, array.bytes.data(), i, (*this)[i]);
  }
  return array;
}

Array Zeros(DataType type, const Shape& shape) {
  return {type, shape, std::vector<std::byte>(ByteSize(type, shape))};
}

Array Of(DataType type, const Shape& shape, const std::vector<double>& values) {
  PLAIT_ASSERT(shape.Elements() == std::ssize(values));
  Array array = Zeros(type, shape);
  int64_t index = 0;
  for (const double value : values) {
    StoreFloat(type, array.bytes.data(), index++, value);
  }
  return array;
}

Array Integers(DataType type, const Shape& shape, const std::vector<int64_t>& values) {
  PLAIT_ASSERT(shape.Elements() == std::ssize(values));
  Array array = Zeros(type, shape);
  int64_t index = 0;
  for (const int64_t value : values) {
    StoreInt(type, array.bytes.data(), index++, value);
  }
  return array;
}

Array F32(const Shape& shape, const std::vector<double>& values) {
  return Of(DataType::kFloat32, shape, values);
}

Array Bools(const Shape& shape, const std::vector<double>& values) {
  return Of(DataType::kBool, shape, values);
}

Array Row(const std::vector<double>& values) {
  return F32({std::ssize(values)}, values);
}

Array List(const std::vector<int64_t>& values) {
  return Integers(DataType::kInt64, {std::ssize(values)}, values);
}

Array Count(const Shape& shape, double first, double step) {
  std::vector<double> values(shape.Elements());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = first + static_cast<double>(i) * step;
  }
  return F32(shape, values);
}

std::string Difference(const Array& actual, const Array& expected, Tolerance tolerance) {
  if (actual.type != expected.type || actual.shape != expected.shape) {
    return Format("the result is {}{}, not {}{}", ToString(actual.type), ToString(actual.shape),
                  ToString(expected.type), ToString(expected.shape));
  }
  // The standard library compares std::byte one at a time.
  if (actual.bytes.empty() ||
      std::memcmp(actual.bytes.data(), expected.bytes.data(), actual.bytes.size()) == 0) {
    return "";
  }
  const int64_t count = actual.shape.Elements();
  for (int64_t i = 0; i < count; ++i) {
    const double got = actual[i];
    const double want = expected[i];
    bool agree = got == want || (std::isnan(got) && std::isnan(want));
    if (!IsFloat(actual.type)) {
      agree = LoadInt(actual.type, actual.bytes.data(), i) == LoadInt(actual.type, expected.bytes.data(), i);
    } else if (std::isfinite(want)) {
      agree = std::abs(got - want) <= tolerance.absolute + tolerance.relative * std::abs(want);
    }
    if (!agree) {
      return Format("element {} of {} is {}, not {}", i, ToString(actual.shape), got, want);
    }
  }
  return actual.type == DataType::kBool ? "a bool is neither 0 nor 1" : "";
}

}  // namespace plait::test

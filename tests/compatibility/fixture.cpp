#include "compatibility/fixture.hpp"

#include <sstream>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/files.hpp"

namespace plait::test {
namespace {

template <class T>
T Next(std::istream& words) {
  T value{};
  PLAIT_ASSERT(static_cast<bool>(words >> value));
  return value;
}

DataType TypeNamed(const std::string& name) {
  for (int number = 0;; ++number) {
    const auto type = static_cast<DataType>(number);
    if (ToString(type) == name) {
      return type;
    }
    PLAIT_ASSERT(type != kLastDataType);
  }
}

Tensor NextTensor(std::istream& words) {
  auto name = Next<std::string>(words);
  const DataType type = TypeNamed(Next<std::string>(words));
  Shape shape;
  for (int axes = Next<int>(words); axes > 0; --axes) {
    shape.Append(Next<int64_t>(words));
  }
  Tensor tensor(std::move(name), type, shape);
  for (int64_t index = 0; index < shape.Elements(); ++index) {
    StoreFloat(type, tensor.Data(), index, Next<double>(words));
  }
  return tensor;
}

}  // namespace

Fixture::Fixture(const std::string& name) {
  const std::string stem = PLAIT_FIXTURES "/" + name;
  model = stem + ".plait";
  state = ContentOf(stem + ".state");
  std::istringstream words(ContentOf(stem + ".txt"));
  for (std::string side; words >> side;) {
    (side == "input" ? inputs : outputs).push_back(NextTensor(words));
  }
  PLAIT_ASSERT(!outputs.empty());
}

}  // namespace plait::test

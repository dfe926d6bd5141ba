#include "commands.hpp"

namespace plait::runner {

Json DescribeTensor(std::string_view name, DataType type, const Shape& shape) {
  return {
      {"name", name}, {"type", ToString(type)}, {"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
}

std::string TypeText(const Json& tensor) {
  return tensor["type"].get<std::string>() + tensor["shape"].dump();
}

}  // namespace plait::runner

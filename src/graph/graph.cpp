#include "graph/graph.hpp"

#include "core/bytes.hpp"

namespace plait {

PlannedTensor GraphValue::AsTensor() const {
  // A planned tensor serves for inputs and outputs alike. Nothing writes through this one.
  return PlannedTensor::Dense(type.element, type.StaticShape().value(), const_cast<std::byte*>(data.get()));
}

ValueId Graph::AddValue(GraphValue value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::AddConstant(DataType type, const Shape& shape, std::shared_ptr<const std::byte> data) {
  return AddValue({.type = ValueType::Of(type, shape), .data = std::move(data)});
}

ValueId Graph::AddInts(const std::vector<int64_t>& elements) {
  return AddConstant(DataType::kInt64, {std::ssize(elements)},
                     SharedBytes::CopyOf(std::as_bytes(std::span(elements))).data);
}

}  // namespace plait

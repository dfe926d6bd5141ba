#include "commands/report.hpp"

#include <cmath>

#include "tensors/matrices.hpp"

namespace plait::runner {

Json Number(double value) {
  if (std::isfinite(value)) {
    return value;
  }
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

Json DescribeTensor(std::string_view name, DataType type, const Shape& shape) {
  return {
      {"name", name}, {"type", ToString(type)}, {"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
}

Json DescribeTensor(const TensorInfo& port, const Shape& shape) {
  Json json = DescribeTensor(port.name, port.type.element, shape);
  if (const std::optional<SparseFormat> format = SparseFormatOf(port.role)) {
    json["shape"] = {shape[0], shape[1]};
    json["format"] = ToString(*format);
    json["entries"] = shape[2] != kDynamic ? Json(shape[2]) : Json();
  }
  if (const std::optional<Quantization>& known = port.quantization) {
    json["quantization"] = {
        {"scales", known->scales}, {"zero_points", known->zero_points}, {"axis", known->axis}};
  }
  return json;
}

Json DescribeInputs(const NetworkInfo& network, std::span<const Tensor> inputs) {
  Json described = Json::array();
  for (const size_t index : WholePorts(network.inputs)) {
    const TensorInfo& port = network.inputs[index];
    described.push_back(DescribeTensor(port, WholeShape(port, inputs.subspan(index))));
  }
  return described;
}

std::string ShapeText(const Json& tensor) {
  const Json entries = tensor.value("entries", Json());
  const char* noun = entries == 1 ? " entry" : " entries";
  return tensor["shape"].dump() + (entries.is_null() ? "" : " with " + entries.dump() + noun);
}

std::string TypeText(const Json& tensor) {
  const std::string format = tensor.contains("format") ? tensor["format"].get<std::string>() + " " : "";
  return format + tensor["type"].get<std::string>() + ShapeText(tensor);
}

}  // namespace plait::runner

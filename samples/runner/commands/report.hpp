/// The parts that several commands' reports have.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <plait/runtime.hpp>

namespace plait::runner {

using Json = nlohmann::ordered_json;

/// JSON has no numbers for NaN and the infinities, and its null would not say which it was.
Json Number(double value);

/// The name, type and shape.
Json DescribeTensor(std::string_view name, DataType type, const Shape& shape);
/// The same, and any quantisation. A sparse matrix, of [rows, columns, entries], has its format and entries
/// too.
Json DescribeTensor(const TensorInfo& port, const Shape& shape);
/// One for each input, with a sparse matrix as one.
Json DescribeInputs(const NetworkInfo& network, std::span<const Tensor> inputs);
/// "[1,3]", or "[4,4] with 5 entries", from such a description.
std::string ShapeText(const Json& tensor);
/// "f32[1,3]", or "csr f32[4,4] with 5 entries".
std::string TypeText(const Json& tensor);

}  // namespace plait::runner

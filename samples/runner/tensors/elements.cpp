#include "tensors/elements.hpp"

#include <algorithm>
#include <cmath>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

#include "errors.hpp"

namespace plait::runner {

bool IsFloat(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat64 || type == DataType::kFloat16 ||
         type == DataType::kBFloat16;
}

Tensor CopyOf(const TensorView& tensor) {
  Tensor copy(std::string(tensor.name), tensor.type, tensor.shape);
  std::copy_n(static_cast<const std::byte*>(tensor.data), copy.Bytes(), static_cast<std::byte*>(copy.Data()));
  return copy;
}

// The engine converts between all its types already, so this is a network of one node.
Tensor Cast(const TensorView& tensor, DataType type) {
  // As a list, since the sizes beside a 0 may be more than a graph allows.
  const Shape flat{tensor.shape.Elements()};
  GraphBuilder builder("conversion");
  const Value from = builder.Input("from", ValueType::Of(tensor.type, flat));
  builder.Output("to", builder.Op("Cast", {from}, {{"to", static_cast<int64_t>(type)}}));
  const std::unique_ptr<IRuntime> runtime = IRuntime::Create();
  const NetworkId network = runtime->LoadNetwork(builder.Build(), {.backends = {"ref"}});
  Tensor result(std::string(tensor.name), type, tensor.shape);
  const TensorView input{"from", tensor.type, flat, tensor.data, tensor.byte_size};
  OutputBuffer output{"to", type, result.Data(), result.Bytes()};
  runtime->Execute(*runtime->CreateWorkingMemHandle(network), {&input, 1}, {&output, 1});
  return result;
}

Tensor CastExactly(const TensorView& tensor, DataType type) {
  Tensor result = Cast(tensor, type);
  const std::vector<double> before = ToDoubles(tensor);
  const std::vector<double> after = ToDoubles(result.View());
  for (size_t i = 0; i < before.size(); ++i) {
    // Such a float may be another integer that was rounded, and one past the type's end looks like the end.
    const bool is_inexact = IsFloat(tensor.type) && std::abs(before[i]) >= kExactIntegers;
    if (IsFloat(type) ? std::isfinite(before[i]) != std::isfinite(after[i])
                      : before[i] != after[i] || is_inexact) {
      FailInput("the value {} at position {} does not fit in {}", before[i], i, ToString(type));
    }
  }
  return result;
}

std::vector<double> ToDoubles(const TensorView& tensor) {
  const Tensor wide = Cast(tensor, DataType::kFloat64);
  const std::span<const double> values = wide.As<double>();
  return {values.begin(), values.end()};
}

}  // namespace plait::runner

#include "formats/run.hpp"

#include <cmath>

#include "core/element.hpp"
#include "formats/files.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

Tensor ToTensor(const Array& array) {
  Tensor tensor("", array.type, array.shape);
  REQUIRE(std::ssize(array.values) == array.shape.Elements());
  for (int64_t index = 0; index < array.shape.Elements(); ++index) {
    StoreFloat(array.type, tensor.Data(), index, array.values[index]);
  }
  return tensor;
}

Array ToArray(const Tensor& tensor) {
  Array array{.shape = tensor.GetShape(), .type = tensor.Type()};
  for (int64_t index = 0; index < array.shape.Elements(); ++index) {
    array.values.push_back(LoadFloat(array.type, tensor.Data(), index));
  }
  return array;
}

void CheckValues(const std::vector<double>& actual, const std::vector<double>& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  double largest = 0;
  for (const double value : expected) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  const auto [ours, theirs] = std::ranges::mismatch(actual, expected, [&](double a, double b) {
    return a == b || std::abs(a - b) <= tolerance * largest || (std::isnan(a) && std::isnan(b));
  });
  if (ours != actual.end()) {
    FAIL_CHECK("element " << ours - actual.begin() << " is " << *ours << ", not " << *theirs);
  }
}

}  // namespace

LoadOptions PlainOptions() {
  return {.backends = {"ref"}, .disabled_passes = {"all"}};
}

Arrays Run(const Model& model, const Arrays& inputs, const LoadOptions& options) {
  std::vector<Tensor> tensors;
  std::vector<TensorView> views;
  tensors.reserve(inputs.size());
  for (const Array& input : inputs) {
    views.push_back(tensors.emplace_back(ToTensor(input)).View());
  }
  const auto runtime = IRuntime::Create();
  const auto handle = runtime->CreateWorkingMemHandle(runtime->LoadNetwork(model, options));
  Arrays outputs;
  for (const Tensor& output : runtime->Execute(*handle, views)) {
    outputs.push_back(ToArray(output));
  }
  return outputs;
}

void CheckClose(const Arrays& actual, const Arrays& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t output = 0; output < actual.size(); ++output) {
    CAPTURE(output);
    REQUIRE(ToString(ValueType::Of(actual[output].type, actual[output].shape)) ==
            ToString(ValueType::Of(expected[output].type, expected[output].shape)));
    CheckValues(actual[output].values, expected[output].values, tolerance);
  }
}

void CheckOutputs(const Model& model, const Arrays& inputs, const Arrays& expected) {
  // The expected values are written to six figures.
  constexpr double kTolerance = 1e-5;
  const auto check = [&](const char* path, const Model& variant, const LoadOptions& options) {
    INFO(path);
    CheckClose(Run(variant, inputs, options), expected, kTolerance);
  };
  check("as imported", model, PlainOptions());
  check("optimised", model, {});
  check("converted", ReadBytes(Serialize(model.Optimize())), {});
}

}  // namespace plait::test

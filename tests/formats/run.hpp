/// Runs imported models, with the elements of every tensor as doubles.
#pragma once

#include <vector>

#include <plait/runtime.hpp>

namespace plait::test {

struct Array {
  Shape shape;
  std::vector<double> values;
  DataType type = DataType::kFloat32;
};

using Arrays = std::vector<Array>;

/// The reference backend, with no pass run.
LoadOptions PlainOptions();

/// Inputs and outputs are in the model's order.
Arrays Run(const Model& model, const Arrays& inputs, const LoadOptions& options = {});

/// Checks types and shapes, and that each element is within `tolerance` times the largest finite one
/// expected.
void CheckClose(const Arrays& actual, const Arrays& expected, double tolerance);

/// Checks the model as it is imported, as the default options run it, and after a round trip through a file.
void CheckOutputs(const Model& model, const Arrays& inputs, const Arrays& expected);

}  // namespace plait::test

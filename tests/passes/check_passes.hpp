#pragma once

#include <functional>
#include <string>

#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {

/// Builds an output from an input of this shape, whose first size is left dynamic. Checks the operators that
/// the passes leave, and that values stay as they are without passes.
inline void CheckPasses(const Shape& shape, const std::string& expected,
                        const std::function<Value(GraphBuilder&, Value)>& build) {
  GraphBuilder b;
  Dims dims(shape.begin(), shape.end());
  dims[0] = kAny;
  b.Output("y", build(b, b.Input("x", kF32, dims)));
  const Model model = b.Build();
  INFO(model.Print());
  const Network optimized(model);
  CHECK(optimized.Ops() == expected);
  CHECK(Network(model.Optimize()).Ops() == expected);
  const Tensors inputs = Inputs(RandomTensor(shape));
  CHECK(Distance(optimized.Run(inputs), Network(model, Plainly()).Run(inputs)) < 1e-5);
}

}  // namespace plait::test

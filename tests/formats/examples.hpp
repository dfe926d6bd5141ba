#pragma once

#include <string>

#include "formats/onnx_writer.hpp"

namespace plait::test {

/// A small ONNX file with some of everything: each type of attribute, nested graphs, dynamic sizes, metadata.
inline std::string ExampleOnnx() {
  using namespace onnx;
  GraphProto then_branch;
  then_branch.Node("LeakyRelu", {"conv"}, {"leaky"}, {{"alpha", 0.25}}).Output("leaky");
  GraphProto else_branch;
  else_branch.Node("Pad", {"conv", "pads"}, {"padded"}, {{"mode", "edge"}}).Output("padded");
  GraphProto body;
  body.Input("i", Ints{}, kInt64).Input("on", Ints{}, kBool).Output("on").Output("i");
  return GraphProto()
      .Input("x", Ints{-1, 1, 4})
      .Input("flag", std::nullopt, kBool)
      .Initializer("w", FloatTensor({2, 1, 2}, {1, 2, 3, 4}))
      .Initializer("trips", IntTensor({}, {2}))
      .List("pads", {0, 0, 1, 0, 0, 1})
      .Node("Conv", {"x", "w"}, {"conv"}, {{"strides", Ints{2}}, {"group", 1}})
      .Node("If", {"flag"}, {"y"}, {{"then_branch", then_branch}, {"else_branch", else_branch}})
      .Node("Loop", {"trips", ""}, {"steps"}, {{"body", body}})
      .Output("y")
      .Output("steps")
      .File(18, {{"labels", "cat\ndog"}});
}

}  // namespace plait::test

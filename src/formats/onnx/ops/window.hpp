/// What the operators that slide a window have in common.
#pragma once

#include <string>

#include "formats/onnx/node.hpp"

namespace plait::onnx {

/// Moves the channels of a tensor between ONNX's place for them and the primitives'.
class Layout {
 public:
  Layout(Node& node, int64_t rank);

  Value ChannelsLast(Value x) const { return Rotate(x, 2); }
  Value ChannelsFirst(Value x) const { return Rotate(x, axes_.size() - 1); }

 private:
  Value Rotate(Value x, size_t new_second) const;

  Node& node_;
  IntList axes_;
};

std::string AutoPad(Node& node);
/// The node's strides, dilations and padding, as the primitives take them.
Attributes WindowAttributes(Node& node);
/// The rank of a convolution's tensors.
int64_t ConvRank(Node& node, Value x, Value weights);
/// `x`, or an error if `kernel_shape` contradicts the weights.
Value CheckKernelShape(Node& node, Value x, Value weights);

/// An attribute that lists `count` sizes, none below `least`, which is also their default.
IntList PerAxis(Node& node, std::string_view name, int64_t count, int64_t least);
/// The same for strides and dilations.
inline IntList Steps(Node& node, std::string_view name, int64_t count) {
  return PerAxis(node, name, count, 1);
}
/// i64[axes]: the sizes that follow the batch and the channels.
Value SpatialSizes(Node& node, Value x, int64_t axes);
/// i64[1]: the product of a list of sizes.
Value ProductOf(Node& node, Value sizes);

}  // namespace plait::onnx

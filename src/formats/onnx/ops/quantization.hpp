/// What the standard's quantised operators share with those of com.microsoft.
#pragma once

#include "formats/onnx/node.hpp"
#include "formats/onnx/ops/window.hpp"

namespace plait::onnx {

/// Integers that stand for (values - zero_point) * scale. The other two broadcast to the values.
struct Quantized {
  Value values;
  Value scale;  ///< f32.
  Value zero_point;
};

/// From the node's inputs at these positions. A zero point that is left out is 0.
Quantized ReadQuantized(Node& node, size_t values, size_t scale, size_t zero_point);
/// The same, from three inputs in a row.
Quantized ReadQuantized(Node& node, size_t first);

Value Dequantize(Node& node, const Quantized& x);
/// By the node's input `scale` and the zero point after it, which is otherwise a 0 of this type.
Value Quantize(Node& node, Value x, size_t scale, DataType type);
/// As u8, over the range of `x` and 0.
Quantized QuantizeDynamically(Node& node, Value x);

/// The exact matrix product. A vector of scales or zero points has one for each row of `a` or column of `b`.
Quantized Multiply(Node& node, const Quantized& a, const Quantized& b);

/// `x` as reals, where each `block` elements along `axis` share one element of the scale and the zero point.
Value DequantizeBlocks(Node& node, const Quantized& x, int64_t axis, int64_t block);

/// For an `x` that is channels-last already, as the result is.
Value QuantizedConv(Node& node, const Layout& layout, const Quantized& x);

Values QuantizeLinear(Node& node);
Values DequantizeLinear(Node& node);

}  // namespace plait::onnx

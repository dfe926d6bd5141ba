/// Convolution and its relatives.
#pragma once

#include "formats/onnx/node.hpp"

namespace plait::onnx {

Values Conv(Node& node);
Values ConvTranspose(Node& node);
Values DeformConv(Node& node);
Values Col2Im(Node& node);

}  // namespace plait::onnx

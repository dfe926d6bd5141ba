#pragma once

#include "formats/onnx/node.hpp"

namespace plait::onnx {

Values Unique(Node& node);

}  // namespace plait::onnx

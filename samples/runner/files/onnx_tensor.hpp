/// The .pb files of ONNX's test data, each of which holds one TensorProto.
#pragma once

#include <string_view>

#include <plait/tensor.hpp>

namespace plait::runner {

/// The format has no signature, so this goes by the first fields.
bool IsOnnxTensor(std::string_view bytes);

Tensor DecodeOnnxTensor(std::string_view bytes, std::string_view name);

}  // namespace plait::runner

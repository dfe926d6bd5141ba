/// One small model in each format: y = relu(x w), from [rows, 4] to [rows, 4].
#pragma once

#include "formats/files.hpp"
#include "support/network.hpp"

namespace plait::test {

/// `name` is "model.onnx", "external.onnx", "model.tflite" or "model.plait".
std::filesystem::path WriteModel(const TemporaryFolder& folder, const std::string& name);

Tensors ModelInputs();
/// Worked out by hand.
Tensors ModelOutputs();

}  // namespace plait::test

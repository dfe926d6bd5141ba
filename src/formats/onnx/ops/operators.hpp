/// The ONNX operators that plait imports. To add one, add an entry to the table of its family.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/onnx/node.hpp"

namespace plait::onnx {

struct Operator {
  std::string_view name;
  /// Adds primitives that compute the node, at any supported opset, and returns its outputs.
  Values (*translate)(Node& node);
};

using Operators = std::span<const Operator>;

/// For a node that Importer::FindCustom() knows.
Values TranslateCustom(Node& node);

/// For an operator that means the same as the primitive of its name, and has no attributes.
template <size_t kInputs>
Values Same(Node& node) {
  Values inputs;
  for (size_t index = 0; index < kInputs; ++index) {
    inputs.push_back(node.Input(index));
  }
  return {node.Op(node.OpType(), inputs)};
}

Values Split(Node& node);

Operators AttentionOperators();
Operators ControlOperators();
Operators EinsumOperators();
Operators ElementwiseOperators();
Operators IndexingOperators();
Operators LossOperators();
Operators MovementOperators();
Operators NormalizationOperators();
Operators PoolOperators();
Operators ProductOperators();
Operators QuantizationOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators SamplingOperators();
Operators SequenceOperators();
Operators ShapeOperators();
Operators SignalOperators();

/// The families of the domain com.microsoft.
std::vector<Operators> MicrosoftOperators();

}  // namespace plait::onnx

/// The operators of the domain com.microsoft, which ONNX Runtime's optimiser and quantiser write.
#pragma once

#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx::microsoft {

Operators AttentionOperators();
Operators FusedOperators();
Operators QuantizedOperators();
Operators WeightOnlyOperators();

Values GroupQueryAttention(Node& node);

/// Translates the node as the standard's operator of this name, whose inputs and attributes it extends.
Values AsStandard(Node& node, std::string_view name);
/// `x` itself if `addend` is left out.
Value Plus(Node& node, Value x, Value addend);

}  // namespace plait::onnx::microsoft

/// Between reals and the integers of a quantised input or output.
#pragma once

#include <span>
#include <string>
#include <utility>

#include <plait/value_type.hpp>

#include "errors.hpp"

namespace plait::runner {

/// The least and the greatest value of an integer type, as far as a double holds them.
std::pair<double, double> RangeOf(DataType type);

/// "scale 0.5, zero point -3".
std::string QuantizationText(const Quantization& quantization);

/// For a port that has quantisation. Says how many of the reals lie outside what it can hold, if any do.
Tensor Quantize(std::span<const double> reals, const Shape& shape, const TensorInfo& port,
                const Notify& notify);

/// f32 if the port has quantisation, and otherwise a copy.
Tensor Dequantize(const Tensor& tensor, const TensorInfo& port);

}  // namespace plait::runner

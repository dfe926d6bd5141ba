/// Converting tensors between element types.
#pragma once

#include <string>
#include <vector>

#include <plait/tensor.hpp>

namespace plait::runner {

/// Below this, a double holds every integer.
inline constexpr double kExactIntegers = 0x1p53;

bool IsFloat(DataType type);

/// With its name.
Tensor CopyOf(const TensorView& tensor);

/// As the Cast operator converts. The result keeps the name.
Tensor Cast(const TensorView& tensor, DataType type);
/// The same, but it is an error if a value changes by more than a float type's rounding.
Tensor CastExactly(const TensorView& tensor, DataType type);

std::vector<double> ToDoubles(const TensorView& tensor);

}  // namespace plait::runner

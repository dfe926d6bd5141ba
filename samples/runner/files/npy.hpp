/// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>

#include <plait/tensor.hpp>

namespace plait::runner {

bool IsNpy(std::string_view bytes);

/// Reads versions 1 to 3, in either byte order and either order of axes.
Tensor DecodeNpy(std::string_view bytes, std::string name);

/// `type`, or a wider one that holds its values if NumPy lacks it.
DataType NpyTypeFor(DataType type);
/// The tensor's type is one that NumPy has.
std::string EncodeNpy(const TensorView& tensor);

}  // namespace plait::runner

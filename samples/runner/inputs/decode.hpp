/// From the bytes of a file to what the model takes.
#pragma once

#include <string_view>

#include "errors.hpp"
#include "inputs/slot.hpp"

namespace plait::runner {

/// One tensor, or the parts of a sparse matrix. A file is known by its content.
std::vector<Tensor> DecodeInput(std::string_view bytes, const Slot& slot, const PictureOptions& options,
                                const std::map<std::string, std::string>& metadata, const Notify& notify);

}  // namespace plait::runner

#pragma once

#include <string>

#include "formats/import.hpp"

namespace plait::native {

/// Trusts nothing in `file`, which is aligned to kMemoryAlignment. The model's constants share it, except
/// for masked ones, which are expanded into new memory.
Model Read(const std::string& name, const SharedBytes& file, const ReadSettings& settings);

}  // namespace plait::native

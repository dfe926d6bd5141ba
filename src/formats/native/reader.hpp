#pragma once

#include <string>

#include <plait/model.hpp>

#include "core/bytes.hpp"

namespace plait::native {

/// Trusts nothing in `file`, which is aligned to kMemoryAlignment. The model's constants share it.
Model Read(const std::string& name, const SharedBytes& file);

}  // namespace plait::native

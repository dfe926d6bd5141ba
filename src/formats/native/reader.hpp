#pragma once

#include <string>
#include <vector>

#include "formats/import.hpp"

namespace plait::native {

/// Around each large buffer. There are none unless it is a `.plait` file whose graph and buffers are sound.
std::vector<Cut> CutsOf(const StoredFile& file, const ReadSettings& settings);

/// Trusts nothing in `file`, which is aligned to kMemoryAlignment. The model's constants share it, except
/// for masked ones, which are expanded into new memory.
Model Read(const std::string& name, const FilePieces& file, const ReadSettings& settings);

}  // namespace plait::native

#pragma once

#include <filesystem>

#include <plait/model.hpp>

namespace plait::native {

/// Equal models give equal bytes.
void Write(const ModelData& model, const std::filesystem::path& path);

}  // namespace plait::native

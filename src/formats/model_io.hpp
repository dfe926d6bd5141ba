/// Model::Read(), with all its settings.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include <plait/model.hpp>

#include "core/digest.hpp"
#include "formats/import.hpp"

namespace plait {

// The model keeps the memory that it got from their source, but not the source itself.
Model ReadModel(const std::filesystem::path& path, ReadSettings settings);
Model ReadModel(std::span<const std::byte> bytes, const ReadSettings& settings);

struct MappedModel {
  Model model;
  Digest digest;  ///< Of its file.
};

/// A `.plait` file, which stays mapped for as long as the model has constants in it.
MappedModel MapModel(const std::filesystem::path& path, const ReadSettings& settings);

}  // namespace plait

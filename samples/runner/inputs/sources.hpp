/// The files that a command reads, which none that it writes may replace.
#pragma once

#include <filesystem>
#include <vector>

#include "options.hpp"

namespace plait::runner {

/// Throws if one of `outputs` is, under any name, the model, its external weights, an input or the labels.
void CheckSourcesAreKept(const Options& options, const std::vector<std::filesystem::path>& outputs);

}  // namespace plait::runner

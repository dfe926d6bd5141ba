#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace plait::runner {

// These throw ErrorCode::kFileAccess.
std::string ReadFile(const std::filesystem::path& path);
/// A failure leaves an older file of that name whole.
void WriteFile(const std::filesystem::path& path, std::string_view bytes);
void CreateFolder(const std::filesystem::path& path);

/// A file name, without an extension, for each name from a model. None leaves its folder, hides, or equals
/// another, even on a file system that ignores case.
std::vector<std::string> SafeFileNames(const std::vector<std::string>& names);

}  // namespace plait::runner

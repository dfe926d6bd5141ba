#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace plait::runner {

// These throw ErrorCode::kFileAccess.
std::string ReadFile(const std::filesystem::path& path);
/// A failure leaves an older file of that name whole.
void WriteFile(const std::filesystem::path& path, std::string_view bytes);
void CreateFolder(const std::filesystem::path& path);

}  // namespace plait::runner

#pragma once

#include <string>
#include <vector>

namespace plait::runner {

/// A file name, without an extension, for each name from a model. None leaves its folder, hides, or equals
/// another, even on a file system that ignores case.
std::vector<std::string> SafeFileNames(const std::vector<std::string>& names);

}  // namespace plait::runner

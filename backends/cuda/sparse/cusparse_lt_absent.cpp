/// In place of cusparse_lt.cpp, for a build without cuSPARSELt's header.
#include "backends/cuda/sparse/cusparse_lt.hpp"

namespace plait::cuda {

std::unique_ptr<const ICusparseLt> TryLoadCusparseLt(const Device& /*device*/,
                                                     const std::filesystem::path& /*toolkit*/) {
  return nullptr;
}

}  // namespace plait::cuda

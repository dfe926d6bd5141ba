#include "backends/cases.hpp"
#include "backends/sweeps.hpp"

namespace plait::test {

std::vector<Case> IndexingCases() {
  return {};
}

std::vector<ErrorCase> IndexingErrorCases() {
  return {};
}

std::span<const Sweep> IndexingSweeps() {
  return {};
}

}  // namespace plait::test

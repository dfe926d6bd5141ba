#include "backends/cases.hpp"
#include "backends/sweeps.hpp"

namespace plait::test {

std::vector<Case> SamplingCases() {
  return {};
}

std::vector<ErrorCase> SamplingErrorCases() {
  return {};
}

std::span<const Sweep> SamplingSweeps() {
  return {};
}

}  // namespace plait::test

#include "backends/cases.hpp"
#include "backends/sweeps.hpp"

namespace plait::test {

std::vector<Case> QuantizationCases() {
  return {};
}

std::vector<ErrorCase> QuantizationErrorCases() {
  return {};
}

std::span<const Sweep> QuantizationSweeps() {
  return {};
}

}  // namespace plait::test

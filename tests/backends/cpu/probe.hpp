/// Runs nodes on every table of cpu kernels, and looks at what the operator suite does not.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/subjects.hpp"

namespace plait::test {

inline constexpr Variant kRunTimeWeights{.name = "run-time weights", .in_place = true};
inline constexpr Variant kConstantWeights{.name = "constant weights", .constants = Constants::kAllButFirst};

/// The cpu subjects that this machine can run.
const std::vector<Subject>& Tables();

/// Small whole numbers. Their sums of products are exact in any order, so one wrong term shows.
Array Wholes(const Shape& shape);

struct Observation {
  std::vector<Array> outputs;
  std::string kernel;
  size_t scratch_bytes = 0;
  size_t state_bytes = 0;
  bool ran_in_place = false;
  std::vector<bool> read_strided;  ///< For each input.
};

/// Runs the node through the harness, with each of the variant's workers on a thread of its own.
Observation Observe(const Subject& subject, const Node& node, const Variant& variant);

/// Checks that every table picks `kernel` and agrees with `ref`.
void CheckKernel(std::string_view kernel, const Node& node, const Variant& variant = kConstantWeights,
                 Tolerance tolerance = {});

}  // namespace plait::test

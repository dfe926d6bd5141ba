/// The cpu backend on each table of kernels.
#pragma once

#include <vector>

#include "backends/subjects.hpp"

namespace plait::test {

/// One for each instruction set, and a stand-in: the kernels with AVX-512's vector width and tiles, compiled
/// for the baseline, so that their indexing runs on every machine.
std::vector<Subject> CpuSubjects();

}  // namespace plait::test

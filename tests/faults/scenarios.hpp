/// Uses of a runtime for Sweep(), on any backend. Each compares its bits with those of an undisturbed run.
#pragma once

#include <filesystem>

#include "faults/sweep.hpp"

namespace plait::test {

using Scenario = std::function<void(Trial&)>;

/// A model's file, with inputs for it. It must outlive the scenarios, and so must the runtime.
struct Subject {
  std::filesystem::path file;
  Tensors inputs;
  LoadOptions options{};
};

Scenario Loading(IRuntime& runtime, const Subject& subject);
/// All the calls on a handle, with runs in a row, and a run on a borrowed one.
Scenario Running(IRuntime& runtime, const Subject& subject);
/// Requests that wait for each other, on a handle and on a borrowed one.
Scenario Scheduling(IRuntime& runtime, const Subject& subject);
/// Allocations, and chains of them, directly and in a pool. The model's one output must fit its one input.
Scenario Chaining(IRuntime& runtime, const Subject& subject);

}  // namespace plait::test

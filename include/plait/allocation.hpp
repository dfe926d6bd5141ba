/// Tensors that stay on a backend between runs, and runs that pass them on. IRuntime has the calls.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <plait/working_mem_handle.hpp>

namespace plait {

/// Names an immutable tensor in a backend's memory, or a tuple of tensors and tuples. A runtime never reuses
/// an id, and refuses those of another.
struct AllocationId {
  uint64_t runtime = 0;
  uint64_t number = 0;

  auto operator<=>(const AllocationId&) const = default;
};

/// An allocation, or an element inside it: {tuple, {1, 0}} is the first element of its second.
struct AllocationRef {
  AllocationRef(AllocationId whole, std::vector<size_t> indices = {}) : id(whole), path(std::move(indices)) {}

  AllocationId id;
  std::vector<size_t> path;
};

struct AllocationInfo {
  bool is_tuple = false;
  size_t elements = 0;  ///< Of a tuple. The rest describes a tensor.
  DataType type = DataType::kFloat32;
  Shape shape;
  BackendId backend;        ///< "cpu" for the host's memory.
  bool is_swapped = false;  ///< It lies on the host until a run needs it.
};

/// An output of a step of a chain. A sparse one stands for its four parts.
struct StepOutput {
  size_t step = 0;
  std::string name{};  ///< It may be empty if the step has one output.
};

/// One input of a run: an allocation, a tensor on the host that is read where it is, or an earlier step's
/// output. A tuple without a name stands for its elements, by position, and one with the name of a sparse
/// input for that input's parts.
struct Argument {
  std::string name{};                                          ///< Empty to match by position.
  std::variant<AllocationRef, TensorView, StepOutput> source;  ///< Later versions may add alternatives.
};

struct ChainStep {
  NetworkId network{};
  std::vector<Argument> inputs{};
};

/// Runs that feed each other. What one passes on stays on its backend, and goes after its last use.
struct Chain {
  std::vector<ChainStep> steps{};
  std::vector<StepOutput> results{};  ///< If empty, all outputs of the last step.
};

struct ExecuteOptions {
  RunOptions run{};
  /// Releases every id among the inputs, and lets results take over memory that no other id shares. A call
  /// that ends before its first workload releases none, and nor does one that fails with
  /// ErrorCode::kBudgetBusy or kNeverFits. Any other releases all, whether it succeeds or not.
  bool release_inputs = false;
};

}  // namespace plait

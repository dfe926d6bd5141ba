/// Runs one node through IBackend, with no runtime but in every way that the runtime may.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <plait/backend.hpp>

#include "backends/array.hpp"

namespace plait::test {

/// An optional input that is left out.
inline constexpr std::nullopt_t kAbsent = std::nullopt;

/// Stands for the workload of IBackend::CreateCopy().
inline constexpr std::string_view kCopy = "Identity";

struct Node {
  std::string_view op;
  std::vector<std::optional<Array>> inputs;
  Attributes attributes;
};

/// `Conv(f32[1,5,5,3], f32[8,3,3,3]) strides=[2,2]`.
std::string Describe(const Node& node);

/// The inputs that are known at load.
enum class Constants { kNone, kAllButFirst, kFirst };

/// How the inputs that are not constants lie in memory.
enum class Layout {
  kDense,
  kSliced,      ///< Dense rows, with gaps between them and along every other axis.
  kTransposed,  ///< The first axis is the fastest.
  kSwapped,     ///< The last two axes change places.
  kBackwards,   ///< Every second element, from the end.
};

struct Variant {
  std::string_view name;
  Constants constants = Constants::kNone;
  Layout layout = Layout::kDense;
  bool dynamic_sizes = false;   ///< The sizes of the inputs that are not constants are unknown at load.
  bool in_place = false;        ///< The output lies on an input, if the workload allows it.
  bool flush_at_start = false;  ///< Which guard page the buffers touch.
  size_t workers = 1;
};

inline constexpr auto kVariants = std::to_array<Variant>({
    {.name = "run-time values"},
    {.name = "constant weights", .constants = Constants::kAllButFirst},
    {.name = "three workers", .constants = Constants::kAllButFirst, .flush_at_start = true, .workers = 3},
    {.name = "constant first input", .constants = Constants::kFirst, .in_place = true},
    {.name = "in place", .in_place = true, .flush_at_start = true},
    {.name = "sliced",
     .constants = Constants::kAllButFirst,
     .layout = Layout::kSliced,
     .dynamic_sizes = true},
    {.name = "transposed", .layout = Layout::kTransposed, .dynamic_sizes = true},
    {.name = "last axes swapped", .layout = Layout::kSwapped, .flush_at_start = true},
    {.name = "backwards", .layout = Layout::kBackwards},
});
inline constexpr size_t kOneWorker = 1;
inline constexpr size_t kThreeWorkers = 2;

/// The outputs, or nothing if the backend declines the node. What the workload throws passes through. A
/// breach of IWorkload's contract is an ErrorCode::kInternal, or a crash on a guard page.
std::optional<std::vector<Array>> Run(const IBackend& backend, const Node& node, const Variant& variant);

}  // namespace plait::test

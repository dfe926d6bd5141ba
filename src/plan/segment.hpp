/// A plan is a chain of segments. Each covers as much of a run as can be worked out without looking at data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "plan/program.hpp"

namespace plait {

/// A stretch of memory that tensors lie in.
struct Block {
  enum class Kind : uint8_t {
    kArena,
    kInput,   ///< The caller's.
    kOutput,  ///< The caller's.
    kKnown,   ///< Worked out by the plan, or read by the segment before.
  };

  Kind kind = Kind::kArena;
  SpaceId space = kHostSpace;
  size_t bytes = 0;
  size_t position = 0;  ///< The offset in the arena, or which input or output it is.
  std::vector<std::byte> contents;

  bool operator==(const Block&) const = default;
};

struct LiveValue {
  SlotId slot = kNoSlot;
  PlacedTensor tensor;  ///< Its block indexes Frontier::blocks.

  bool operator==(const LiveValue& other) const;
};

/// For an output that stays in the space that computes it.
inline constexpr SpaceId kAnySpace = UINT32_MAX;

/// The state of a run between two segments. A segment depends on nothing else, so this is its key in the
/// cache.
struct Frontier {
  size_t instruction = 0;
  std::vector<Block> blocks;
  std::vector<LiveValue> values;       ///< In the order of their slots.
  std::vector<SpaceId> output_spaces;  ///< Where each output of the network goes.

  bool operator==(const Frontier&) const = default;
};

/// One workload or copy with its tensors. Views and shape arithmetic have one too, which is never launched.
struct Call {
  std::unique_ptr<const PlannedTensor*[]> operands;  ///< What `tensors` points to.
  WorkingMemDescriptor tensors;
  std::pair<BackendId, ExecutionData> execution;
  uint32_t workload_index = 0;
  BlockId scratch = kNoBlock;
  bool is_copy = false;
};

struct Step {
  enum class Kind : uint8_t {
    kLaunch,      ///< `count` launches from `index` on, all in `space`.
    kTransfer,    ///< From `source` to `destination`, one of them on the host, for workload `index`.
    kJump,        ///< To step `index`.
    kJumpUnless,  ///< To step `index`, unless `source` is true.
    kGuard,       ///< Throws error `index` unless `source` is `expected`.
    kProbe,       ///< Reads `source` into block `index` of the exit.
  };

  Kind kind = Kind::kLaunch;
  bool expected = false;
  SpaceId space = kHostSpace;
  size_t index = 0;
  size_t count = 0;
  const PlacedTensor* source = nullptr;
  const PlacedTensor* destination = nullptr;
};

struct ArenaSize {
  size_t bytes = 0;
  size_t peak_live_bytes = 0;
  bool is_space_used = false;  ///< If only by the caller's tensors.
};

struct PlannedOutput {
  Shape shape;
  SpaceId space = kHostSpace;
  int64_t first_write = 0;  ///< The moment at which its memory is first written.
};

/// An input that is read for the last time as an output's memory is first written, and that in place.
struct Overwrite {
  size_t input = 0;
  size_t output = 0;

  auto operator<=>(const Overwrite&) const = default;
};

/// When a block of an arena is in use; see PlannedBlock.
struct Lifetime {
  BlockId block = kNoBlock;
  uint32_t first = 0;
  uint32_t last = 0;
};

/// An origin is the instruction that made a block, and then this many bits for its role there.
inline constexpr int kRoleBits = 24;
inline constexpr uint64_t kOriginOfEntry = UINT64_MAX;

/// It points into itself, so it stays where it was made.
struct Segment {
  Segment() = default;
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  Frontier entry;
  Frontier exit;                       ///< Unless it is the last. The probes fill in its known blocks.
  std::string_view waits_for;          ///< The node that ends it; empty if it is the last.
  std::vector<PlannedOutput> outputs;  ///< If it is the last.
  std::vector<Overwrite> overwrites;   ///< Likewise, and sorted.
  /// Likewise, the moment at which each input is last read. It is -1, or left out, if that was earlier.
  std::vector<int64_t> last_reads;

  std::vector<ArenaSize> arenas;  ///< One for each space.
  std::vector<Block> blocks;
  /// What each block is for, in terms that hold for any shapes, so that one plan can guide another.
  std::vector<uint64_t> origins;
  std::vector<Lifetime> lifetimes;  ///< Blocks that are merged in place have one together.
  std::deque<PlacedTensor> tensors;
  /// Those in the caller's memory, whose addresses each run sets.
  std::vector<PlacedTensor*> callers_tensors;
  std::deque<Call> calls;
  std::vector<Launch> launches;
  std::vector<Step> steps;
  std::vector<Error> errors;  ///< Of branches that cannot run with these shapes.

  bool IsLast() const { return waits_for.empty(); }
  /// The workload's own call, or null if the segment has none.
  Call* CallOf(size_t workload);
  /// The device that has all its outputs, if it uses no other.
  std::optional<SpaceId> OnlyDevice() const;
  /// For the last: whether the input is dead in time for an output of its size to be the same memory.
  bool IsDeadInTime(size_t input, size_t output) const;
  /// The heap memory that it holds, without the allocator's own overhead.
  size_t Bytes() const;
};

}  // namespace plait

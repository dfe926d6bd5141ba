/// A network after partitioning: one flat, immutable list of instructions, whatever the input shapes.
///
/// Nested graphs are laid out in line and share the slots of what they capture, so a place in a run is one
/// number:
///
///     If     c -> else          Yield  initial -> carried
///       ...                     Loop   carried[0] -> end
///     Yield  results -> end       ...
///       ...                     Yield  next -> carried, back to the Loop
///     Yield  results -> end
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <plait/backend.hpp>
#include <plait/limits.hpp>

#include "graph/op.hpp"

namespace plait {

/// Indexes Program::slots. A slot stands for a value of any of the network's graphs.
using SlotId = int32_t;
inline constexpr SlotId kNoSlot = -1;

/// Indexes Program::spaces.
using SpaceId = uint32_t;
inline constexpr SpaceId kHostSpace = 0;

/// A memory space, and the backend that copies within it.
struct Space {
  std::shared_ptr<const IBackend> backend;
  BackendId id;
  std::unique_ptr<IWorkload> copy;
  size_t alignment = kMemoryAlignment;
};

/// Indexes Segment::blocks.
using BlockId = int32_t;
/// A tensor in no block is a constant or a view of one, whose address never changes, or it is empty.
inline constexpr BlockId kNoBlock = -1;

struct PlacedTensor : PlannedTensor {
  BlockId block = kNoBlock;
  SpaceId space : 31 = kHostSpace;
  /// A view that may be dense with these shapes, but would not be with smaller ones. It is planned as if it
  /// were not, or the plan for the largest shapes would lack the copies that the others need.
  bool may_have_gaps : 1 = false;
  int64_t offset = 0;  ///< Bytes from the start of the block.

  bool CountsAsDense() const { return !may_have_gaps && IsDense(); }
};

struct Slot {
  /// For a constant, one for each space. The address is null where no workload reads it unpacked.
  std::vector<PlacedTensor> constant;
  SlotId viewed = kNoSlot;  ///< For a view of a constant, at any remove: that constant.
  int64_t defined_at = -1;  ///< Instructions, counting a use inside a Loop as one at the Loop's end.
  int64_t last_use = -1;
  bool is_read_on_host = false;  ///< For a constant: it or a view of it, by more than another view.
  bool is_carried = false;       ///< Each round of a Loop sets it anew.
};

struct Instruction {
  enum class Kind : uint8_t { kCompute, kView, kReadShape, kIf, kLoop, kYield };

  Kind kind = Kind::kCompute;
  const OpDef* op = nullptr;
  std::string name;
  std::string label;  ///< `node "up3" (Resize)`.
  Attributes attributes;
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  size_t workload_index = 0;  ///< Into NetworkInfo::workloads. A Yield has that of its If or Loop.
  /// If: the second branch. Loop: the instruction after it. Yield: the next instruction.
  size_t target = 0;

  std::unique_ptr<IWorkload> workload;
  BackendId backend;
  SpaceId space = kHostSpace;
  /// Set if it depends on input shapes and constants alone, so that a plan computes it if it turns out small.
  std::unique_ptr<IWorkload> evaluator;
  /// The inputs that are broadcast for some shapes within the network's bounds. They are planned as if for
  /// all.
  std::vector<bool> may_stretch;
  /// For a custom operator: the types that its inputs and then its outputs had at load.
  std::vector<ValueType> load_types;
  bool may_leave_gaps = false;  ///< For a view; see PlacedTensor::may_have_gaps.
};

struct Program {
  CustomOpDefs custom_ops;
  Limits limits;
  std::vector<Space> spaces;
  std::vector<Slot> slots;
  std::vector<Instruction> instructions;
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  size_t workload_count = 0;
  size_t workers = 1;

  /// The space of a tensor that names this device, or of this backend. Nothing if the network has none such.
  std::optional<SpaceId> SpaceNamed(std::string_view device) const {
    device.remove_suffix(device.ends_with(":0") ? 2 : 0);
    for (SpaceId space = 0; space < spaces.size(); ++space) {
      if (device.empty() || device == "cpu" || spaces[space].id == device) {
        return space;
      }
    }
    return std::nullopt;
  }
};

}  // namespace plait

/// Appends tensors, copies and steps to a segment. The planner decides what to append.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "plan/arena_layout.hpp"
#include "plan/segment.hpp"
#include "plan/slot_table.hpp"

namespace plait {

using TensorList = std::vector<const PlacedTensor*>;

class SegmentWriter {
 public:
  SegmentWriter(const Program& program, Segment& segment)
      : program_(program), segment_(segment), layout_(segment) {}

  /// What follows is for this instruction; the count of instructions stands for the network's outputs.
  void BeginInstruction(size_t index);

  /// Takes over the values of the segment's entry, and sets their slots.
  void Enter(SlotTable& slots);

  /// Whether its elements can be read now.
  bool IsKnown(const PlacedTensor& tensor) const;
  const PlacedTensor* NewTensor(DataType type, const Shape& shape, SpaceId space);
  /// Dense and zeroed, for the planner to fill.
  const PlacedTensor* NewKnown(DataType type, const Shape& shape);
  const PlacedTensor* NewView(const PlacedTensor& base, const Shape& shape, const ViewLayout& layout,
                              bool may_leave_gaps = false);

  /// The same view of a constant, of its copy in `space`. `constant` is its Slot's.
  const PlacedTensor* ViewIn(const PlacedTensor& view, std::span<const PlacedTensor> constant, SpaceId space);
  /// The same elements in another space, dense or not.
  const PlacedTensor* In(const PlacedTensor* tensor, SpaceId space);
  /// The same elements, dense and in `space`. A copy is made only if none is at hand.
  const PlacedTensor* DenseIn(const PlacedTensor* tensor, SpaceId space);
  /// `to` is dense and has the shape of `from`.
  void Copy(const PlacedTensor* from, const PlacedTensor* to);

  /// Records the tensors of a workload that needs no launch.
  Call& Describe(std::span<const PlacedTensor* const> inputs, std::span<const PlacedTensor* const> outputs,
                 std::string_view kernel);
  /// Plans the current instruction's workload, and returns its new outputs.
  TensorList Compute(const TensorList& inputs, std::span<const ValueType> outputs);

  /// Returns the step's index.
  size_t AddStep(const Step& step);
  /// The index of the next step, as a target for jumps.
  size_t Label();
  void SetTarget(size_t jump, size_t target) { segment_.steps[jump].index = target; }
  void AddGuard(const PlacedTensor* condition, bool expected, const Error& error);
  int64_t BeginLoop();
  void EndLoop(int64_t start);

  struct Mark {
    size_t blocks, tensors, calls, launches, steps, errors, copies;
  };
  Mark Save();
  /// Undoes all since the mark.
  void Restore(const Mark& mark);
  /// Copies since the mark were made on a path that a run may skip, so later steps must not rely on them.
  void ForgetCopies(const Mark& mark);

  /// Ends the segment before `instruction`. The `probed` slots are known to the next one.
  void Suspend(size_t instruction, std::span<const std::pair<SlotId, const PlacedTensor*>> live,
               std::span<const SlotId> probed);
  /// Ends the run, with these tensors as the network's outputs.
  void Return(const TensorList& outputs);
  void Finish(const Segment* guide);

 private:
  using CopyKey = std::pair<const PlacedTensor*, SpaceId>;

  BlockId NewBlock(Block block);
  const PlacedTensor* Store(const PlacedTensor& tensor) { return &segment_.tensors.emplace_back(tensor); }
  /// The dense tensor that a view transposes or broadcasts; null if it has gaps or runs backwards.
  const PlacedTensor* Unpermuted(const PlacedTensor& view);
  /// Gives them an address that is not null, since a kernel may add offsets to it that it never follows.
  void AddressEmptyOperands(Call& call);
  void Launch(Call& call, const IWorkload& workload, SpaceId space);
  void AllowInPlace(const IWorkload& workload, const TensorList& inputs, const PlacedTensor& output);
  /// Whether it is dense and covers the whole of a block of this kind.
  bool FillsBlock(const PlacedTensor& tensor, Block::Kind kind) const;

  const Program& program_;
  Segment& segment_;
  ArenaLayout layout_;
  size_t instruction_ = 0;
  size_t workload_index_ = 0;
  uint64_t role_ = 0;
  size_t last_label_ = 0;
  std::map<CopyKey, const PlacedTensor*> copies_;
  std::vector<CopyKey> copy_order_;
  std::map<BlockId, size_t> exit_blocks_;  ///< From the blocks of the segment to those of its exit.
};

}  // namespace plait

/// Walks a program as a run would, with shapes in place of data, and settles its control flow.
#include "plan/planner.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "core/strides.hpp"
#include "graph/evaluate.hpp"
#include "graph/infer.hpp"
#include "graph/limits.hpp"
#include "plan/node_planner.hpp"
#include "plan/segment_writer.hpp"

namespace plait {
namespace {

/// How an attempt at a nested graph went. If it is neither planned nor in error, it depends on data.
struct Attempt {
  bool is_planned = false;
  std::optional<Error> error;
  bool branch = false;  ///< The branch of an If that is in error.
};

class Planner {
 public:
  Planner(const Program& program, Segment& segment)
      : program_(program),
        segment_(segment),
        writer_(program, segment),
        slots_(program.slots.size()),
        nodes_(program, writer_, slots_),
        at_(segment.entry.instruction) {}

  void Run(const Segment* guide) {
    writer_.Enter(slots_);
    if (PlanUntil(program_.instructions.size())) {
      writer_.BeginInstruction(at_);
      writer_.Return(TensorsOf(program_.outputs));
    } else {
      Suspend();
    }
    writer_.Finish(guide);
  }

 private:
  TensorList TensorsOf(const std::vector<SlotId>& slots) const {
    TensorList tensors(slots.size());
    std::ranges::transform(slots, tensors.begin(), [&](SlotId slot) { return nodes_.TensorOf(slot); });
    return tensors;
  }

  void Assign(const std::vector<SlotId>& slots, const TensorList& tensors) {
    for (size_t i = 0; i < slots.size(); ++i) {
      slots_.Set(slots[i], tensors[i]);
    }
  }

  /// These return false where the segment must end. `at_` is then where the next begins, and `probed_` what
  /// it needs to know.
  bool PlanUntil(size_t end) {
    while (at_ != end) {
      writer_.BeginInstruction(at_);
      if (!PlanInstruction(program_.instructions[at_])) {
        return false;
      }
    }
    return true;
  }

  bool PlanInstruction(const Instruction& instruction) {
    switch (instruction.kind) {
      case Instruction::Kind::kIf:
        return PlanIf(instruction);
      case Instruction::Kind::kLoop:
        return PlanLoop(instruction);
      case Instruction::Kind::kYield:
        return PlanYield(instruction);
      default:
        break;
    }
    probed_ = nodes_.UnknownShapeInputs(instruction);
    if (!probed_.empty()) {
      return false;
    }
    nodes_.Plan(instruction);
    ++at_;
    return true;
  }

  /// The condition's value, if the plan knows it.
  std::optional<bool> ReadCondition(const Instruction& instruction) {
    const PlacedTensor* condition = nodes_.TensorOf(instruction.inputs[0]);
    try {
      CheckCondition(ValueType::Of(condition->type, condition->shape));
    } catch (const Error& error) {
      Rethrow(error, instruction.label);
    }
    writer_.Describe({&condition, 1}, {}, "control");
    return writer_.IsKnown(*condition) ? std::optional(IntAt(*condition, 0) != 0) : std::nullopt;
  }

  bool WaitForCondition(size_t index) {
    at_ = index;
    probed_ = {program_.instructions[index].inputs[0]};
    return false;
  }

  /// Reached where the path is settled, so results need no copy. A Loop that goes round this way has a
  /// segment for each round, which keeps plans bounded.
  bool PlanYield(const Instruction& yield) {
    const TensorList results = TensorsOf(yield.inputs);
    const bool goes_back = yield.target <= at_;
    for (size_t i = 1; goes_back && i < results.size(); ++i) {
      const Shape& before = slots_[yield.outputs[i]]->shape;
      Require(results[i]->shape.Rank() == before.Rank(),
              "{}: carried value {} changes its rank, from {} to {}", yield.label, i - 1, ToString(before),
              ToString(results[i]->shape));
    }
    Assign(yield.outputs, results);
    at_ = yield.target;
    probed_.clear();
    if (goes_back && results[0]->shape.Elements() == 1 && !writer_.IsKnown(*results[0])) {
      probed_.push_back(yield.outputs[0]);
    }
    return !goes_back;
  }

  /// Plans a nested graph that a run may not enter, up to its Yield.
  Attempt TryBody(size_t first, size_t yield) {
    at_ = first;
    try {
      const bool is_planned = PlanUntil(yield);
      writer_.BeginInstruction(yield);
      return {is_planned};
    } catch (const Error& error) {
      if (!IsRefusal(error)) {
        throw;
      }
      return {false, error};
    }
  }

  /// Empties the slots that the nested graphs of an If or a Loop define.
  void ClearSlotsOf(size_t index) {
    const Instruction& control = program_.instructions[index];
    const bool is_if = control.kind == Instruction::Kind::kIf;
    const size_t end = is_if ? program_.instructions[control.target - 1].target : control.target;
    for (size_t inner = index; inner < end; ++inner) {
      for (const SlotId slot : program_.instructions[inner].outputs) {
        slots_.Set(slot, nullptr);
      }
    }
  }

  /// Undoes `attempt` if it fails, and remembers that, or nested control flow would take exponential time.
  template <class Action>
  Attempt Speculate(size_t index, const Action& attempt) {
    if (const auto found = failed_.find(index); found != failed_.end()) {
      return found->second;
    }
    const SegmentWriter::Mark mark = writer_.Save();
    Attempt outcome = attempt();
    if (!outcome.is_planned) {
      writer_.Restore(mark);
      writer_.BeginInstruction(index);
      ClearSlotsOf(index);
      failed_.emplace(index, outcome);
    }
    return outcome;
  }

  TensorList NewLike(const TensorList& tensors) {
    TensorList fresh;
    for (const PlacedTensor* tensor : tensors) {
      fresh.push_back(writer_.NewTensor(tensor->type, tensor->shape, tensor->space));
    }
    return fresh;
  }

  /// Copies each of `from` into its fellow in `to`, as if all at once. Returns false if their shapes differ.
  bool CopyAll(TensorList from, const TensorList& to) {
    if (!std::ranges::equal(from, to, {}, &PlacedTensor::shape, &PlacedTensor::shape)) {
      return false;
    }
    std::vector<BlockId> written(to.size());
    std::ranges::transform(to, written.begin(), &PlacedTensor::block);
    std::ranges::sort(written);
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] != to[i] && std::ranges::binary_search(written, from[i]->block)) {
        const PlacedTensor* saved = NewLike({from[i]}).front();
        writer_.Copy(std::exchange(from[i], saved), saved);
      }
    }
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] != to[i]) {
        writer_.Copy(from[i], to[i]);
      }
    }
    return true;
  }

  bool PlanIf(const Instruction& instruction) {
    const size_t index = at_;
    std::optional<bool> taken = ReadCondition(instruction);
    if (!taken) {
      const Attempt both = Speculate(index, [&] { return PlanBothBranches(index); });
      if (both.is_planned) {
        return true;
      }
      if (!both.error) {
        return WaitForCondition(index);
      }
      // One branch cannot run with these shapes, so a run either takes the other or fails.
      taken = !both.branch;
      writer_.AddGuard(writer_.DenseIn(nodes_.TensorOf(instruction.inputs[0]), kHostSpace), *taken,
                       *both.error);
    }
    at_ = *taken ? index + 1 : instruction.target;
    return true;
  }

  /// Both branches go into this segment if their results have the same shapes.
  Attempt PlanBothBranches(size_t index) {
    const Instruction& instruction = program_.instructions[index];
    const Instruction& first_yield = program_.instructions[instruction.target - 1];
    const size_t end = first_yield.target;
    const PlacedTensor* condition = writer_.DenseIn(nodes_.TensorOf(instruction.inputs[0]), kHostSpace);
    const size_t skip_first = writer_.AddStep({.kind = Step::Kind::kJumpUnless, .source = condition});
    const SegmentWriter::Mark fork = writer_.Save();

    if (Attempt first = TryBody(index + 1, instruction.target - 1); !first.is_planned) {
      first.branch = true;
      return first;
    }
    const TensorList joined = NewLike(TensorsOf(first_yield.inputs));
    CopyAll(TensorsOf(first_yield.inputs), joined);
    const size_t skip_second = writer_.AddStep({.kind = Step::Kind::kJump});
    writer_.ForgetCopies(fork);

    writer_.SetTarget(skip_first, writer_.Label());
    if (Attempt second = TryBody(instruction.target, end - 1); !second.is_planned) {
      return second;
    }
    if (!CopyAll(TensorsOf(program_.instructions[end - 1].inputs), joined)) {
      return {};
    }
    writer_.ForgetCopies(fork);
    writer_.SetTarget(skip_second, writer_.Label());
    Assign(first_yield.outputs, joined);
    at_ = end;
    return {true};
  }

  bool PlanLoop(const Instruction& instruction) {
    const size_t index = at_;
    const std::optional<bool> goes_on = ReadCondition(instruction);
    if (!goes_on.value_or(true)) {
      at_ = instruction.target;
      return true;
    }
    const TensorList carried = TensorsOf(instruction.inputs);
    if (Speculate(index, [&] { return PlanSteadyLoop(index, carried); }).is_planned) {
      return true;
    }
    Assign(instruction.inputs, carried);
    at_ = index + 1;
    return goes_on ? true : WaitForCondition(index);
  }

  /// Where a workload leaves the slot, if one writes it.
  std::optional<SpaceId> SpaceOfResult(SlotId slot) const {
    const int64_t at = program_.slots[slot].defined_at;
    const bool is_computed = at >= 0 && program_.instructions[at].kind == Instruction::Kind::kCompute;
    return is_computed ? std::optional(program_.instructions[at].space) : std::nullopt;
  }

  /// Takes what a Loop reads from another memory space across once, instead of in each round.
  void MoveCapturesAhead(size_t loop) {
    for (size_t inner = loop + 1; inner < program_.instructions[loop].target; ++inner) {
      const Instruction& reader = program_.instructions[inner];
      for (size_t input = 0;
           reader.workload != nullptr && reader.evaluator == nullptr && input < reader.inputs.size();
           ++input) {
        const SlotId slot = reader.inputs[input];
        // The instruction before a Loop defines what it carries.
        const bool is_capture = slot != kNoSlot && slots_[slot] != nullptr &&
                                program_.slots[slot].defined_at + 1 < static_cast<int64_t>(loop);
        // A view of a constant is there already.
        if (is_capture && slots_[slot]->space != reader.space && slots_[slot]->block != kNoBlock &&
            !reader.op->shape_inputs.Contains(input)) {
          writer_.In(slots_[slot], reader.space);
        }
      }
    }
  }

  /// All rounds go into this segment if the body keeps the shapes of what it carries.
  Attempt PlanSteadyLoop(size_t index, const TensorList& initial) {
    const Instruction& instruction = program_.instructions[index];
    const size_t yield = instruction.target - 1;
    TensorList carried = {writer_.NewTensor(DataType::kBool, {}, kHostSpace)};
    for (size_t i = 1; i < initial.size(); ++i) {
      const SpaceId space = SpaceOfResult(program_.instructions[yield].inputs[i]).value_or(initial[i]->space);
      carried.push_back(writer_.NewTensor(initial[i]->type, initial[i]->shape, space));
    }
    const auto carry = [&](TensorList next) {
      if (next[0]->shape.Elements() == 1 && next[0] != carried[0]) {
        next[0] = writer_.NewView(*next[0], {}, {});
      }
      return CopyAll(std::move(next), carried);
    };
    carry(initial);
    Assign(instruction.inputs, carried);

    MoveCapturesAhead(index);

    const SegmentWriter::Mark top = writer_.Save();
    const int64_t start = writer_.BeginLoop();
    const size_t leave = writer_.AddStep({.kind = Step::Kind::kJumpUnless, .source = carried[0]});
    if (!TryBody(index + 1, yield).is_planned || !carry(TensorsOf(program_.instructions[yield].inputs))) {
      return {};
    }
    writer_.AddStep({.kind = Step::Kind::kJump, .index = top.steps});
    writer_.EndLoop(start);
    writer_.ForgetCopies(top);
    writer_.SetTarget(leave, writer_.Label());
    at_ = instruction.target;
    return {true};
  }

  void Suspend() {
    writer_.BeginInstruction(at_);
    const auto at = static_cast<int64_t>(at_);
    std::vector<std::pair<SlotId, const PlacedTensor*>> live;
    slots_.ForEach([&](SlotId slot, const PlacedTensor* tensor) {
      if (program_.slots[slot].defined_at < at && program_.slots[slot].last_use >= at) {
        live.emplace_back(slot, tensor);
      }
    });
    writer_.Suspend(at_, live, probed_);
    segment_.waits_for = program_.instructions[at_].label;
  }

  const Program& program_;
  Segment& segment_;
  SegmentWriter writer_;
  SlotTable slots_;
  NodePlanner nodes_;
  size_t at_;
  std::vector<SlotId> probed_;
  std::map<size_t, Attempt> failed_;
};

}  // namespace

Frontier StartOf(const Program& program) {
  Frontier start{.output_spaces = std::vector(program.outputs.size(), kHostSpace)};
  for (size_t input = 0; input < program.inputs.size(); ++input) {
    start.blocks.push_back({.kind = Block::Kind::kInput, .position = input});
    start.values.push_back({program.inputs[input], {{}, static_cast<BlockId>(input)}});
  }
  return start;
}

void SetInput(Frontier& start, size_t input, DataType type, const Shape& shape, SpaceId space) {
  start.blocks[input].bytes = ByteSize(type, shape);
  start.blocks[input].space = start.values[input].tensor.space = space;
  static_cast<PlannedTensor&>(start.values[input].tensor) = PlannedTensor::Dense(type, shape);
}

std::unique_ptr<Segment> PlanSegment(const Program& program, const Frontier& entry, const Segment* guide) {
  for (const auto& value : entry.values) {
    CheckTensor(ValueType::Of(value.tensor.type, value.tensor.shape), program.limits);
  }
  auto segment = std::make_unique<Segment>();
  segment->entry = entry;
  Planner(program, *segment).Run(guide);
  return segment;
}

}  // namespace plait

#include "plan/segment_writer.hpp"

#include <algorithm>
#include <utility>

#include "core/foreign_code.hpp"
#include "core/strides.hpp"

namespace plait {
namespace {

// The low bits of a block's origin. Which copies an instruction needs depends on the shapes, so its outputs
// and its scratch are numbered apart from them.
constexpr uint64_t kScratchRole = 0;
constexpr uint64_t kFirstOutputRole = 1;
constexpr uint64_t kFirstCopyRole = 16;

size_t BytesOf(const PlannedTensor& tensor) {
  return ByteSize(tensor.type, tensor.shape);
}

}  // namespace

void SegmentWriter::BeginInstruction(size_t index) {
  instruction_ = index;
  const bool is_end = index == program_.instructions.size();
  workload_index_ = is_end ? program_.workload_count : program_.instructions[index].workload_index;
  role_ = kFirstCopyRole;
}

void SegmentWriter::Enter(SlotTable& slots) {
  for (const Block& block : segment_.entry.blocks) {
    layout_.Add(block, kOriginOfEntry, true);
  }
  for (const LiveValue& value : segment_.entry.values) {
    PlacedTensor tensor = value.tensor;
    if (tensor.block != kNoBlock && segment_.blocks[tensor.block].kind == Block::Kind::kKnown) {
      tensor.data = segment_.blocks[tensor.block].contents.data() + tensor.offset;
    }
    slots.Set(value.slot, Store(tensor));
  }
}

bool SegmentWriter::IsKnown(const PlacedTensor& tensor) const {
  return (tensor.space == kHostSpace && tensor.data != nullptr) || tensor.shape.Elements() == 0;
}

BlockId SegmentWriter::NewBlock(Block block) {
  return layout_.Add(std::move(block), (instruction_ << kRoleBits) + role_++);
}

const PlacedTensor* SegmentWriter::NewTensor(DataType type, const Shape& shape, SpaceId space) {
  const size_t bytes = ByteSize(type, shape);
  const BlockId block = bytes > 0 ? NewBlock({.space = space, .bytes = bytes}) : kNoBlock;
  return Store({PlannedTensor::Dense(type, shape), block, space});
}

const PlacedTensor* SegmentWriter::NewKnown(DataType type, const Shape& shape) {
  const size_t bytes = ByteSize(type, shape);
  const BlockId block =
      NewBlock({.kind = Block::Kind::kKnown, .bytes = bytes, .contents = std::vector<std::byte>(bytes)});
  return Store({PlannedTensor::Dense(type, shape, segment_.blocks[block].contents.data()), block});
}

const PlacedTensor* SegmentWriter::NewView(const PlacedTensor& base, const Shape& shape,
                                           const ViewLayout& layout, bool may_leave_gaps) {
  const int64_t offset = ByteOffset(base.type, layout.offset);
  void* data = base.data != nullptr ? base.As<std::byte>() + offset : nullptr;
  return Store({{base.type, shape, layout.strides, data},
                base.block,
                base.space,
                base.may_have_gaps || may_leave_gaps,
                base.offset + offset});
}

const PlacedTensor* SegmentWriter::ViewIn(const PlacedTensor& view, std::span<const PlacedTensor> constant,
                                          SpaceId space) {
  PlacedTensor moved = view;
  moved.space = space;
  moved.data =
      constant[space].As<std::byte>() + (view.As<std::byte>() - constant[kHostSpace].As<std::byte>());
  return Store(moved);
}

const PlacedTensor* SegmentWriter::Unpermuted(const PlacedTensor& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < view.shape.Rank(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != 0) {
      axes.emplace_back(view.strides[axis], view.shape[axis]);
    }
  }
  std::ranges::sort(axes);
  int64_t elements = 1;
  for (const auto& [stride, size] : axes) {
    if (stride != elements) {
      return nullptr;
    }
    elements *= size;
  }
  return NewView(view, {elements}, {{1}});
}

const PlacedTensor* SegmentWriter::In(const PlacedTensor* tensor, SpaceId space) {
  // A device rearranges faster than the host, often needs no copy to do it, and gets a broadcast only once.
  const bool may_cross_as_it_lies = space != kHostSpace && !tensor->IsDense() && !tensor->may_have_gaps &&
                                    tensor->shape.Elements() > 0 && !copies_.contains({tensor, space});
  if (const PlacedTensor* base = may_cross_as_it_lies ? Unpermuted(*tensor) : nullptr) {
    copies_[{tensor, space}] = NewView(*DenseIn(base, space), tensor->shape, {tensor->strides});
    copy_order_.emplace_back(tensor, space);
  }
  const auto found = copies_.find({tensor, space});
  return found != copies_.end() ? found->second : DenseIn(tensor, space);
}

const PlacedTensor* SegmentWriter::DenseIn(const PlacedTensor* tensor, SpaceId space) {
  if (tensor->space == space && tensor->CountsAsDense()) {
    return tensor;
  }
  const CopyKey key{tensor, space};
  if (const auto found = copies_.find(key); found != copies_.end()) {
    return DenseIn(found->second, space);
  }
  const PlacedTensor* copy = NewTensor(tensor->type, tensor->shape, space);
  Copy(tensor, copy);
  copies_.emplace(key, copy);
  copy_order_.push_back(key);
  return copy;
}

void SegmentWriter::Copy(const PlacedTensor* from, const PlacedTensor* to) {
  if (to->shape.Elements() == 0) {
    return;
  }
  if (from->space == to->space) {
    const Space& space = program_.spaces[to->space];
    Call& call = Describe({&from, 1}, {&to, 1}, {});
    call.is_copy = true;
    call.execution.first = space.id;
    Launch(call, *space.copy, to->space);
    return;
  }
  // Only dense memory crosses a border, and from one device to another it goes through the host.
  from = DenseIn(from, to->space == kHostSpace ? from->space : kHostSpace);
  AddStep({.kind = Step::Kind::kTransfer, .index = workload_index_, .source = from, .destination = to});
}

Call& SegmentWriter::Describe(std::span<const PlacedTensor* const> inputs,
                              std::span<const PlacedTensor* const> outputs, std::string_view kernel) {
  Call& call = segment_.calls.emplace_back();
  call.operands = std::make_unique<const PlannedTensor*[]>(inputs.size() + outputs.size());
  const PlannedTensor** first_output = std::ranges::copy(inputs, call.operands.get()).out;
  std::ranges::copy(outputs, first_output);
  call.tensors = {{call.operands.get(), inputs.size()}, {first_output, outputs.size()}};
  call.execution.second.kernel = kernel;
  call.workload_index = static_cast<uint32_t>(workload_index_);
  return call;
}

void SegmentWriter::Launch(Call& call, const IWorkload& workload, SpaceId space) {
  ExecutionData& data = call.execution.second;
  data = CallForeign([&] { return workload.Plan(call.tensors, program_.workers); });
  if (data.scratch_bytes > 0) {
    const uint64_t role = call.is_copy ? role_++ : kScratchRole;
    call.scratch =
        layout_.Add({.space = space, .bytes = data.scratch_bytes}, (instruction_ << kRoleBits) + role);
  }
  const std::span operands(call.operands.get(), call.tensors.inputs.size() + call.tensors.outputs.size());
  for (const PlannedTensor* operand : operands) {
    if (operand != nullptr) {
      layout_.Use(static_cast<const PlacedTensor*>(operand)->block);
    }
  }
  layout_.Tick();

  std::vector<Step>& steps = segment_.steps;
  if (steps.size() == last_label_ || steps.back().kind != Step::Kind::kLaunch ||
      steps.back().space != space) {
    steps.push_back({.kind = Step::Kind::kLaunch, .space = space, .index = segment_.launches.size()});
  }
  ++steps.back().count;
  const bool is_end = instruction_ == program_.instructions.size();
  segment_.launches.push_back(
      {&workload, &call.tensors, &data, workload_index_,
       is_end ? std::string_view("an output") : program_.instructions[instruction_].label});
}

bool SegmentWriter::FillsBlock(const PlacedTensor& tensor, Block::Kind kind) const {
  return tensor.block != kNoBlock && segment_.blocks[tensor.block].kind == kind && tensor.offset == 0 &&
         tensor.CountsAsDense() && segment_.blocks[tensor.block].bytes == BytesOf(tensor);
}

void SegmentWriter::AllowInPlace(const IWorkload& workload, const TensorList& inputs,
                                 const PlacedTensor& output) {
  const auto can_overwrite = [&](size_t index) {
    const PlacedTensor& input = *inputs[index];
    const bool is_whole = FillsBlock(input, Block::Kind::kArena) || FillsBlock(input, Block::Kind::kInput);
    return workload.CanOverwrite(index) && is_whole && input.shape == output.shape &&
           BitsOf(input.type) == BitsOf(output.type) && input.space == output.space;
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index] == nullptr || !can_overwrite(index)) {
      continue;
    }
    // Another input may be a different view of the same memory, as in x + transpose(x).
    bool is_safe = true;
    for (size_t other = 0; other < inputs.size() && is_safe; ++other) {
      is_safe =
          inputs[other] == nullptr || inputs[other]->block != inputs[index]->block || can_overwrite(other);
    }
    if (is_safe) {
      layout_.AllowInPlace(output.block, inputs[index]->block);
    }
  }
}

void SegmentWriter::AddressEmptyOperands(Call& call) {
  alignas(kMemoryAlignment) static constexpr std::byte kNowhere{};
  const size_t count = call.tensors.inputs.size() + call.tensors.outputs.size();
  for (const PlannedTensor*& operand : std::span(call.operands.get(), count)) {
    if (operand != nullptr && std::ranges::count(operand->shape, 0) != 0) {
      operand = Store({{operand->type, operand->shape, operand->strides, const_cast<std::byte*>(&kNowhere)}});
    }
  }
}

TensorList SegmentWriter::Compute(const TensorList& inputs, std::span<const ValueType> outputs) {
  const Instruction& instruction = program_.instructions[instruction_];
  const uint64_t next_copy_role = std::exchange(role_, kFirstOutputRole);
  TensorList results;
  for (const ValueType& type : outputs) {
    results.push_back(NewTensor(type.element, type.StaticShape().value(), instruction.space));
  }
  role_ = next_copy_role;
  Call& call = Describe(inputs, results, "empty");
  call.execution.first = instruction.backend;
  if (std::ranges::any_of(results, [](const PlacedTensor* result) { return result->block != kNoBlock; })) {
    AllowInPlace(*instruction.workload, inputs, *results.front());
    if (instruction.space == kHostSpace) {
      AddressEmptyOperands(call);
    }
    Launch(call, *instruction.workload, instruction.space);
  }
  return results;
}

size_t SegmentWriter::AddStep(const Step& step) {
  for (const PlacedTensor* tensor : {step.source, step.destination}) {
    if (tensor != nullptr) {
      layout_.Use(tensor->block);
    }
  }
  layout_.Tick();
  segment_.steps.push_back(step);
  return segment_.steps.size() - 1;
}

size_t SegmentWriter::Label() {
  return last_label_ = segment_.steps.size();
}

void SegmentWriter::AddGuard(const PlacedTensor* condition, bool expected, const Error& error) {
  AddStep({.kind = Step::Kind::kGuard,
           .expected = expected,
           .index = segment_.errors.size(),
           .source = condition});
  segment_.errors.push_back(error);
}

int64_t SegmentWriter::BeginLoop() {
  layout_.Tick();
  return layout_.Now();
}

void SegmentWriter::EndLoop(int64_t start) {
  layout_.CloseLoop(start);
  layout_.Tick();
}

SegmentWriter::Mark SegmentWriter::Save() {
  return {segment_.blocks.size(),
          segment_.tensors.size(),
          segment_.calls.size(),
          segment_.launches.size(),
          Label(),
          segment_.errors.size(),
          copy_order_.size()};
}

void SegmentWriter::Restore(const Mark& mark) {
  ForgetCopies(mark);
  layout_.Truncate(mark.blocks);
  segment_.tensors.resize(mark.tensors);
  segment_.calls.resize(mark.calls);
  segment_.launches.resize(mark.launches);
  segment_.steps.resize(mark.steps);
  segment_.errors.erase(segment_.errors.begin() + static_cast<ptrdiff_t>(mark.errors), segment_.errors.end());
  Label();
}

void SegmentWriter::ForgetCopies(const Mark& mark) {
  for (; copy_order_.size() > mark.copies; copy_order_.pop_back()) {
    copies_.erase(copy_order_.back());
  }
}

void SegmentWriter::Suspend(size_t instruction, std::span<const std::pair<SlotId, const PlacedTensor*>> live,
                            std::span<const SlotId> probed) {
  Frontier& exit = segment_.exit;
  exit.instruction = instruction;
  exit.output_spaces = segment_.entry.output_spaces;
  for (const auto& [slot, tensor] : live) {
    PlacedTensor& passed = exit.values.emplace_back(LiveValue{slot, *tensor}).tensor;
    if (std::ranges::count(probed, slot) != 0) {
      AddStep(
          {.kind = Step::Kind::kProbe, .index = exit.blocks.size(), .source = DenseIn(tensor, kHostSpace)});
      passed = {PlannedTensor::Dense(tensor->type, tensor->shape), static_cast<BlockId>(exit.blocks.size())};
      const size_t bytes = BytesOf(*tensor);
      exit.blocks.push_back(
          {.kind = Block::Kind::kKnown, .bytes = bytes, .contents = std::vector<std::byte>(bytes)});
    } else if (tensor->block != kNoBlock) {
      const auto [entry, is_new] = exit_blocks_.try_emplace(tensor->block, exit.blocks.size());
      exit.blocks.resize(exit.blocks.size() + (is_new ? 1 : 0));
      passed.block = static_cast<BlockId>(entry->second);
      passed.data = nullptr;
    }
  }
  for (const auto& [block, exit_block] : exit_blocks_) {
    layout_.Use(block);
  }
}

void SegmentWriter::Return(const TensorList& outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const PlacedTensor& result = *outputs[index];
    const SpaceId wanted = segment_.entry.output_spaces[index];
    const SpaceId space = wanted == kAnySpace ? result.space : wanted;
    segment_.outputs.push_back({result.shape, space});
    const Block callers{
        .kind = Block::Kind::kOutput, .space = space, .bytes = BytesOf(result), .position = index};
    if (result.space == space && FillsBlock(result, Block::Kind::kArena) && !layout_.IsFixed(result.block)) {
      segment_.blocks[result.block] = callers;
      layout_.Use(result.block);
    } else {
      Copy(&result, Store({PlannedTensor::Dense(result.type, result.shape), NewBlock(callers), space}));
    }
  }
}

void SegmentWriter::Finish(const Segment* guide) {
  layout_.Finish(program_.spaces, guide);
  for (const auto& [block, exit_block] : exit_blocks_) {
    segment_.exit.blocks[exit_block] = segment_.blocks[block];
  }
  for (PlacedTensor& tensor : segment_.tensors) {
    const Block::Kind kind =
        tensor.block != kNoBlock ? segment_.blocks[tensor.block].kind : Block::Kind::kKnown;
    if (kind == Block::Kind::kInput || kind == Block::Kind::kOutput) {
      segment_.callers_tensors.push_back(&tensor);
    }
  }
}

}  // namespace plait

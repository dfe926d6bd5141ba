#include "plan/node_planner.hpp"

#include <algorithm>
#include <utility>

#include "core/element.hpp"
#include "core/strides.hpp"
#include "graph/custom.hpp"
#include "graph/evaluate.hpp"
#include "graph/graph.hpp"
#include "graph/limits.hpp"

namespace plait {
namespace {

bool IsSmall(const Shape& shape) {
  return shape.Elements() <= kMaxTrackedElements;
}

std::vector<const PlannedTensor*> Unplaced(const TensorList& tensors) {
  return {tensors.begin(), tensors.end()};
}

/// Of those that are present.
std::vector<ValueType> TypesOf(const TensorList& inputs) {
  std::vector<ValueType> types;
  for (const PlacedTensor* input : inputs) {
    if (input != nullptr) {
      types.push_back(ValueType::Of(input->type, input->shape));
    }
  }
  return types;
}

}  // namespace

const PlacedTensor* NodePlanner::TensorOf(SlotId slot) const {
  if (slot == kNoSlot) {
    return nullptr;
  }
  const std::vector<PlacedTensor>& constant = program_.slots[slot].constant;
  return constant.empty() ? slots_[slot] : &constant[kHostSpace];
}

std::vector<SlotId> NodePlanner::UnknownShapeInputs(const Instruction& instruction) const {
  std::vector<SlotId> unknown;
  for (size_t input = 0; input < instruction.inputs.size(); ++input) {
    const PlacedTensor* tensor = TensorOf(instruction.inputs[input]);
    // The shape function refuses a large one without reading it.
    if (tensor != nullptr && instruction.op->shape_inputs.Contains(input) && !writer_.IsKnown(*tensor) &&
        IsSmall(tensor->shape)) {
      unknown.push_back(instruction.inputs[input]);
    }
  }
  return unknown;
}

void NodePlanner::Plan(const Instruction& instruction) {
  TensorList inputs(instruction.inputs.size());
  std::ranges::transform(instruction.inputs, inputs.begin(), [&](SlotId slot) { return TensorOf(slot); });
  TensorList outputs;
  try {
    const Inferred inferred = Infer(instruction, inputs);
    const Shape shape = inferred.outputs.front().StaticShape().value();
    if (instruction.kind == Instruction::Kind::kReadShape) {
      outputs = {PlanReadShape(inputs, inferred)};
    } else if (instruction.kind == Instruction::Kind::kView) {
      outputs = {PlanView(instruction, inputs, shape)};
    } else if (CanEvaluate(instruction, inputs, inferred)) {
      outputs = Evaluate(instruction, inputs, inferred);
    } else {
      TensorList adapted = inputs;
      for (size_t input = 0; input < inputs.size(); ++input) {
        adapted[input] = inputs[input] != nullptr ? Adapt(instruction, input, shape) : nullptr;
      }
      outputs = writer_.Compute(adapted, inferred.outputs);
    }
  } catch (const Error& error) {
    Rethrow(error, Describe(instruction.name, *instruction.op, TypesOf(inputs)));
  }
  for (size_t output = 0; output < outputs.size(); ++output) {
    slots_.Set(instruction.outputs[output], outputs[output]);
  }
}

Inferred NodePlanner::Infer(const Instruction& instruction, const TensorList& inputs) {
  types_.resize(std::max(types_.size(), inputs.size()));
  std::vector<InferInput> known(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (const PlacedTensor* input = inputs[index]) {
      ValueType& type = types_[index];
      type.element = input->type;
      (type.dims ? *type.dims : type.dims.emplace()).assign(input->shape.begin(), input->shape.end());
      known[index] = {
          &type, instruction.op->shape_inputs.Contains(index) && input->IsDense() ? input->data : nullptr};
    }
  }
  InferContext context(*instruction.op, instruction.attributes, known, symbols_);
  context.Run();
  for (const ValueType& output : context.Result().outputs) {
    PLAIT_ASSERT(output.StaticShape().has_value());
    CheckTensor(output, program_.limits);
  }
  if (instruction.op->custom != nullptr) {
    std::vector<ValueType> planned = TypesOf(inputs);
    std::ranges::copy(context.Result().outputs, std::back_inserter(planned));
    CheckAgainstLoad(planned, instruction.load_types, instruction.outputs.size());
  }
  return std::move(context.Result());
}

const PlacedTensor* NodePlanner::PlanReadShape(const TensorList& inputs, const Inferred& inferred) {
  const ValueType& type = inferred.outputs.front();
  const PlacedTensor* output = writer_.NewKnown(type.element, type.StaticShape().value());
  for (int64_t i = 0; i < output->shape.Elements(); ++i) {
    StoreInt(type.element, output->data, i, inferred.contents.value()[i].Size());
  }
  writer_.Describe(inputs, {&output, 1}, "shape");
  return output;
}

const PlacedTensor* NodePlanner::PlanView(const Instruction& instruction, TensorList inputs,
                                          const Shape& shape) {
  const DataType type = inputs[0]->type;
  const auto layout_of = [&] {
    return LayoutOfView(*instruction.op, instruction.attributes, Unplaced(inputs), shape);
  };
  const PlacedTensor* output = nullptr;
  if (shape.Elements() == 0) {
    output = writer_.NewTensor(type, shape, kHostSpace);
  } else {
    std::optional<ViewLayout> layout = layout_of();
    if (!layout || (inputs[0]->may_have_gaps && instruction.op->Is(kRegroupsAxes))) {
      inputs[0] = writer_.DenseIn(inputs[0], inputs[0]->space);
      layout = layout_of();
    }
    output = writer_.NewView(*inputs[0], shape, layout.value(), instruction.may_leave_gaps);
  }
  // Shape functions rely on it that a small known tensor is dense. A device reads its own copy of a constant.
  const SlotId viewed = program_.slots[instruction.outputs[0]].viewed;
  const bool is_for_devices = viewed != kNoSlot && !program_.slots[viewed].is_read_on_host;
  if (writer_.IsKnown(*output) && IsSmall(shape) && !output->CountsAsDense() && !is_for_devices) {
    const PlacedTensor* view = std::exchange(output, writer_.NewKnown(type, shape));
    CopyToDense(*view, output->data);
  }
  writer_.Describe(inputs, {&output, 1}, "view");
  return output;
}

bool NodePlanner::CanEvaluate(const Instruction& instruction, const TensorList& inputs,
                              const Inferred& inferred) const {
  const auto is_known = [&](const PlacedTensor* input) {
    return input == nullptr || writer_.IsKnown(*input);
  };
  const auto is_small = [](const ValueType& type) { return IsSmall(type.StaticShape().value()); };
  return instruction.evaluator != nullptr && std::ranges::all_of(inputs, is_known) &&
         std::ranges::all_of(inferred.outputs, is_small);
}

TensorList NodePlanner::Evaluate(const Instruction& instruction, const TensorList& inputs,
                                 const Inferred& inferred) {
  TensorList outputs;
  for (const ValueType& type : inferred.outputs) {
    outputs.push_back(writer_.NewKnown(type.element, type.StaticShape().value()));
  }
  plait::Evaluate(*instruction.op, *instruction.evaluator,
                  writer_.Describe(inputs, outputs, "shape").tensors);
  return outputs;
}

const PlacedTensor* NodePlanner::Adapt(const Instruction& instruction, size_t input,
                                       const Shape& output_shape) {
  const SlotId slot = instruction.inputs[input];
  const PlacedTensor* tensor = TensorOf(slot);
  if (instruction.op->shape_inputs.Contains(input)) {
    return tensor;
  }
  if (const std::vector<PlacedTensor>& constant = program_.slots[slot].constant; !constant.empty()) {
    tensor = &constant[instruction.space];
  } else if (tensor->space != instruction.space) {
    const SlotId viewed = program_.slots[slot].viewed;
    const bool lies_in_constant = viewed != kNoSlot && tensor->block == kNoBlock && tensor->data != nullptr;
    tensor = lies_in_constant ? writer_.ViewIn(*tensor, program_.slots[viewed].constant, instruction.space)
                              : writer_.In(tensor, instruction.space);
  }
  const bool may_stretch = input < instruction.may_stretch.size() && instruction.may_stretch[input];
  if (may_stretch || (instruction.op->broadcast_inputs.Contains(input) && tensor->shape != output_shape)) {
    tensor =
        writer_.NewView(*tensor, output_shape, {BroadcastTo(*tensor, output_shape).strides}, may_stretch);
  }
  const IWorkload& workload = *instruction.workload;
  if (tensor->CountsAsDense() || workload.OwnsInput(input) || workload.AcceptsStrides(input, *tensor)) {
    return tensor;
  }
  return writer_.DenseIn(tensor, instruction.space);
}

}  // namespace plait

/// Plans the instructions that are not control flow.
#pragma once

#include <vector>

#include "graph/infer_context.hpp"
#include "plan/segment_writer.hpp"

namespace plait {

class NodePlanner {
 public:
  /// `slots` has the tensor of each slot that is no constant, as far as the run has come.
  NodePlanner(const Program& program, SegmentWriter& writer, SlotTable& slots)
      : program_(program), writer_(writer), slots_(slots) {}

  const PlacedTensor* TensorOf(SlotId slot) const;
  /// The instruction's shape inputs that must be read before it can be planned.
  std::vector<SlotId> UnknownShapeInputs(const Instruction& instruction) const;
  /// Sets the slots of its outputs.
  void Plan(const Instruction& instruction);

 private:
  Inferred Infer(const Instruction& instruction, const TensorList& inputs);
  const PlacedTensor* PlanReadShape(const TensorList& inputs, const Inferred& inferred);
  const PlacedTensor* PlanView(const Instruction& instruction, TensorList inputs, const Shape& shape);
  bool CanEvaluate(const Instruction& instruction, const TensorList& inputs, const Inferred& inferred) const;
  TensorList Evaluate(const Instruction& instruction, const TensorList& inputs, const Inferred& inferred);
  /// The input as the workload wants it: in its space, broadcast, and with strides that it accepts.
  const PlacedTensor* Adapt(const Instruction& instruction, size_t input, const Shape& output_shape);

  const Program& program_;
  SegmentWriter& writer_;
  SlotTable& slots_;
  SymbolTable symbols_;
  std::vector<ValueType> types_;  ///< Of the current instruction's inputs.
};

}  // namespace plait

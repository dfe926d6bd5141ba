#include "graph/evaluate.hpp"

#include <algorithm>
#include <vector>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "core/foreign_code.hpp"
#include "core/strides.hpp"

namespace plait {

std::vector<Operand> OperandsOf(const Graph& graph, std::span<const ValueId> inputs) {
  std::vector<Operand> operands(inputs.size());
  std::ranges::transform(inputs, operands.begin(), [&](ValueId id) {
    return id != kNoValue ? Operand{&graph.values[id].type, graph.values[id].data.get()} : Operand{};
  });
  return operands;
}

std::unique_ptr<IWorkload> CreateWorkload(const IBackend& backend, const Graph& graph, const GraphNode& node,
                                          ILoadContext& context) {
  const std::vector<Operand> inputs = OperandsOf(graph, node.inputs);
  std::vector<ValueType> outputs(node.outputs.size());
  std::ranges::transform(node.outputs, outputs.begin(), [&](ValueId id) { return graph.values[id].type; });
  try {
    const NodeInfo info{node.op->name, node.attributes, inputs, outputs, node.op->custom};
    return CallForeign([&] { return backend.CreateWorkload(info, context); });
  } catch (const Error& error) {
    Rethrow(error, Describe(graph, node));
  }
}

void Evaluate(const OpDef& op, const IWorkload& workload, const WorkingMemDescriptor& tensors,
              const ByteSource& scratch_source) {
  if (std::ranges::all_of(tensors.outputs,
                          [](const PlannedTensor* output) { return output->shape.Elements() == 0; })) {
    return;
  }
  std::vector<const PlannedTensor*> inputs(tensors.inputs.begin(), tensors.inputs.end());
  std::vector<PlannedTensor> broadcast(inputs.size());
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input] != nullptr && op.broadcast_inputs.Contains(input)) {
      broadcast[input] = BroadcastTo(*inputs[input], tensors.Output().shape);
      inputs[input] = &broadcast[input];
    }
  }
  const WorkingMemDescriptor adapted{inputs, tensors.outputs};
  ExecutionData data = workload.Plan(adapted, 1);
  const std::shared_ptr<std::byte> scratch =
      data.scratch_bytes > 0 ? scratch_source(data.scratch_bytes) : AllocateBytes(0);
  data.scratch = scratch.get();
  const RunOptions options;
  workload.Run(adapted, data, RunContext(options));
}

std::optional<ViewLayout> LayoutOfView(const OpDef& op, const Attributes& attributes,
                                       std::span<const PlannedTensor* const> inputs, const Shape& shape) {
  const PlannedTensor output = PlannedTensor::Dense(inputs[0]->type, shape);
  const PlannedTensor* outputs[] = {&output};
  return op.view(attributes, {inputs, outputs});
}

}  // namespace plait

/// What a model shows of itself: its inputs, its outputs and its named tensors.
#include <algorithm>
#include <set>

#include <plait/model.hpp>

#include "graph/graph.hpp"

namespace plait {
namespace {

std::vector<TensorInfo> DescribePorts(const Graph& graph, const std::vector<ValueId>& values,
                                      const std::vector<Port>& ports) {
  std::vector<TensorInfo> described;
  for (size_t index = 0; index < values.size(); ++index) {
    described.push_back(
        {.name = ports[index].name, .type = graph.values[values[index]].type, .role = ports[index].role});
  }
  return described;
}

}  // namespace

std::vector<NamedValue> NamedTensors(const ModelData& model) {
  if (!model.tensor_names.empty()) {
    return model.tensor_names;
  }
  // The primitives that stand for one imported node share its name, and the last of them gives its result.
  std::vector<NamedValue> named;
  std::set<std::string_view> seen;
  for (auto node = model.graph.nodes.rbegin(); node != model.graph.nodes.rend(); ++node) {
    if (!node->name.empty() && !node->outputs.empty() && seen.insert(node->name).second) {
      named.push_back({node->name, node->outputs.front()});
    }
  }
  std::ranges::reverse(named);
  return named;
}

std::vector<TensorInfo> DescribeInputs(const ModelData& model) {
  return DescribePorts(model.graph, model.graph.inputs, model.inputs);
}

std::vector<TensorInfo> DescribeOutputs(const ModelData& model) {
  return DescribePorts(model.graph, model.graph.outputs, model.outputs);
}

std::vector<TensorInfo> Model::Inputs() const {
  return DescribeInputs(*data_);
}

std::vector<TensorInfo> Model::Outputs() const {
  return DescribeOutputs(*data_);
}

std::vector<TensorInfo> Model::Tensors() const {
  std::vector<TensorInfo> tensors;
  for (const NamedValue& named : NamedTensors(*data_)) {
    tensors.push_back({named.name, data_->graph.values[named.id].type});
  }
  return tensors;
}

}  // namespace plait

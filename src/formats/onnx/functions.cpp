#include "formats/onnx/functions.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "formats/onnx/order.hpp"
#include "graph/limits.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

/// About what a copy takes, without the nodes of its graphs. Its texts and elements stay in the file.
size_t BytesOf(const AttributeProto& attribute) {
  const auto bytes = [](const auto& list) { return list.size() * sizeof(list[0]); };
  const auto tensor_bytes = [&](const std::vector<TensorProto>& tensors) {
    size_t sum = bytes(tensors);
    for (const TensorProto& tensor : tensors) {
      sum += bytes(tensor.dims) + bytes(tensor.external_data);
    }
    return sum;
  };
  size_t sum = sizeof(attribute) + bytes(attribute.floats) + bytes(attribute.ints) +
               bytes(attribute.strings) + bytes(attribute.types) + tensor_bytes(attribute.tensors);
  for (const GraphProto& graph : attribute.graphs) {
    sum += sizeof(graph) + bytes(graph.inputs) + bytes(graph.outputs) + tensor_bytes(graph.initializers);
  }
  return sum;
}

template <class Named>
const Named* FindNamed(const std::vector<Named>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Named::name);
  return found != items.end() ? &*found : nullptr;
}

bool Lists(const Names& names, size_t index) {
  return index < names.size() && !names[index].empty();
}

void CheckCall(const FunctionProto& function, const NodeProto& call) {
  if (call.inputs.size() > function.graph.inputs.size() ||
      call.outputs.size() > function.graph.outputs.size()) {
    Fail(kMalformed, "it has {} inputs and {} outputs, but its function has {} and {}", call.inputs.size(),
         call.outputs.size(), function.graph.inputs.size(), function.graph.outputs.size());
  }
  for (const AttributeProto& attribute : call.attributes) {
    if (std::ranges::count(function.attribute_names, attribute.name) == 0 &&
        FindNamed(function.defaults, attribute.name) == nullptr) {
      Fail(kMalformed, "its function has no attribute {}", Quote(attribute.name));
    }
  }
}

}  // namespace

struct Functions::Call {
  const FunctionProto& function;
  const NodeProto& node;
  Names absent_inputs;

  /// Null if neither the node nor the function gives the attribute.
  const AttributeProto* Argument(std::string_view name) const {
    const AttributeProto* given = FindNamed(node.attributes, name);
    return given != nullptr ? given : FindNamed(function.defaults, name);
  }
};

Functions::Functions(const std::vector<FunctionProto>& functions, size_t most_bytes)
    : most_bytes_(most_bytes) {
  for (const FunctionProto& function : functions) {
    if (!functions_.try_emplace({function.domain, function.name, function.overload}, &function).second) {
      Fail(kMalformed, "function {} is defined twice", Quote(function.name));
    }
  }
}

const FunctionProto* Functions::Find(const NodeProto& call) const {
  const auto found = functions_.find({call.domain, call.op_type, call.overload});
  return found != functions_.end() ? found->second : nullptr;
}

const GraphProto& Functions::Instantiate(const FunctionProto& function, const NodeProto& call) {
  // The body of a Loop may be imported more than once.
  if (const auto found = instances_.find(&call); found != instances_.end()) {
    return found->second;
  }
  CheckCall(function, call);
  Spend(sizeof(GraphProto) +
        (function.graph.inputs.size() + function.graph.outputs.size()) * sizeof(ValueInfoProto));
  GraphProto graph{.nodes = function.graph.nodes};
  Call arguments{function, call};
  for (size_t index = 0; index < function.graph.inputs.size(); ++index) {
    if (Lists(call.inputs, index)) {
      graph.inputs.push_back(function.graph.inputs[index]);
    } else {
      arguments.absent_inputs.push_back(function.graph.inputs[index].name);
    }
  }
  for (size_t index = 0; index < function.graph.outputs.size(); ++index) {
    if (Lists(call.outputs, index)) {
      graph.outputs.push_back(function.graph.outputs[index]);
    }
  }
  Specialize(graph, arguments);
  ResolveNames(graph);
  return instances_.emplace(&call, std::move(graph)).first->second;
}

void Functions::Spend(size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > most_bytes_) {
    FailOverLimit("the model's functions unfold into too many nodes", "function_bytes", most_bytes_);
  }
}

void Functions::Specialize(GraphProto& graph, const Call& call) {
  const auto is_absent = [&](std::string_view name) {
    return std::ranges::count(call.absent_inputs, name) != 0;
  };
  for (NodeProto& node : graph.nodes) {
    node.name = names_.emplace_back(Format("{}/{}", call.node.name, node.name));
    Spend(sizeof(node) + node.name.size() + std::span(node.inputs).size_bytes() +
          std::span(node.outputs).size_bytes());
    std::ranges::replace_if(node.inputs, is_absent, std::string_view());
    std::erase_if(node.attributes, [&](const AttributeProto& attribute) {
      return !attribute.reference.empty() && call.Argument(attribute.reference) == nullptr;
    });
    for (AttributeProto& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        std::ranges::for_each(attribute.graphs, [&](GraphProto& nested) { Specialize(nested, call); });
      } else {
        const std::string_view name = attribute.name;
        const AttributeProto& argument = *call.Argument(attribute.reference);
        // The graph's names may be the caller's, and could be taken for the function's.
        if (!argument.graphs.empty()) {
          Fail(ErrorCode::kUnsupported, "attribute {} passes a graph to a function, which is not supported",
               Quote(argument.name));
        }
        attribute = argument;
        attribute.name = name;
      }
      Spend(BytesOf(attribute));
    }
  }
}

}  // namespace plait::onnx

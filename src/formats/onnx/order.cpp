#include "formats/onnx/order.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/fail.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;
constexpr size_t kNoNode = SIZE_MAX;

struct Definition {
  size_t node = kNoNode;
  bool is_read = false;
};

/// A node waits for `node`, which makes `name`.
struct Dependency {
  size_t node;
  std::string_view name;
};

/// The names of one graph, inside those of the graphs around it.
class Scope {
 public:
  Scope(GraphProto& graph, Scope* outer, size_t outer_node)
      : graph_(graph), outer_(outer), outer_node_(outer_node), dependencies_(graph.nodes.size()) {}

  void Resolve() {
    DefineAll();
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      try {
        ResolveNode(index);
      } catch (const Error& error) {
        Rethrow(error, Describe(graph_.nodes[index]));
      }
    }
    for (const ValueInfoProto& output : graph_.outputs) {
      if (!Read(output.name, kNoNode)) {
        Fail(kMalformed, "nothing defines the graph's output {}", Quote(output.name));
      }
    }
    DropUnread();
    Sort();
  }

 private:
  void Define(std::string_view name, size_t node) {
    if (!definitions_.try_emplace(name, Definition{node}).second) {
      Fail(kMalformed, "{}{} is defined twice", node == kNoNode ? "" : Describe(graph_.nodes[node]) + ": ",
           Quote(name));
    }
  }

  void DefineAll() {
    for (const TensorProto& initializer : graph_.initializers) {
      Define(initializer.name, kNoNode);
    }
    std::erase_if(graph_.inputs,
                  [&](const ValueInfoProto& input) { return definitions_.contains(input.name); });
    for (const ValueInfoProto& input : graph_.inputs) {
      Define(input.name, kNoNode);
    }
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      for (const std::string_view name : graph_.nodes[index].outputs) {
        if (!name.empty()) {
          Define(name, index);
        }
      }
    }
  }

  /// What a nested graph reads from outside counts as read by the node that holds it.
  bool Read(std::string_view name, size_t reader) {
    const auto found = definitions_.find(name);
    if (found == definitions_.end()) {
      return outer_ != nullptr && outer_->Read(name, outer_node_);
    }
    found->second.is_read = true;
    if (reader != kNoNode && found->second.node != kNoNode) {
      dependencies_[reader].push_back({found->second.node, name});
    }
    return true;
  }

  void ResolveNode(size_t index) {
    NodeProto& node = graph_.nodes[index];
    for (const std::string_view name : node.inputs) {
      if (!name.empty() && !Read(name, index)) {
        Fail(kMalformed, "nothing defines its input {}", Quote(name));
      }
    }
    for (AttributeProto& attribute : node.attributes) {
      for (GraphProto& nested : attribute.graphs) {
        Scope(nested, this, index).Resolve();
      }
    }
  }

  void DropUnread() {
    const auto is_unread = [&](std::string_view name) {
      return name.empty() || !definitions_.at(name).is_read;
    };
    std::erase_if(graph_.initializers,
                  [&](const TensorProto& tensor) { return !definitions_.at(tensor.name).is_read; });
    for (NodeProto& node : graph_.nodes) {
      std::ranges::replace_if(node.outputs, is_unread, std::string_view());
    }
  }

  // Depth first, with a stack of its own, since a chain of nodes can be longer than the thread's stack
  // allows.
  void Sort() {
    enum class State { kNew, kWaiting, kPlaced };
    std::vector<State> states(graph_.nodes.size(), State::kNew);
    std::vector<NodeProto> sorted;
    std::vector<size_t> stack;
    for (size_t root = 0; root < states.size(); ++root) {
      if (states[root] == State::kNew) {
        stack.push_back(root);
      }
      while (!stack.empty()) {
        const size_t node = stack.back();
        states[node] = State::kWaiting;
        if (dependencies_[node].empty()) {
          states[node] = State::kPlaced;
          sorted.push_back(std::move(graph_.nodes[node]));
          stack.pop_back();
          continue;
        }
        const Dependency next = dependencies_[node].back();
        dependencies_[node].pop_back();
        if (states[next.node] == State::kWaiting) {
          Fail(kMalformed, "{}: the graph has a cycle through {}", Describe(graph_.nodes[node]),
               Quote(next.name));
        }
        if (states[next.node] == State::kNew) {
          stack.push_back(next.node);
        }
      }
    }
    graph_.nodes = std::move(sorted);
  }

  GraphProto& graph_;
  Scope* outer_;
  size_t outer_node_;
  std::unordered_map<std::string_view, Definition> definitions_;
  std::vector<std::vector<Dependency>> dependencies_;
};

}  // namespace

void ResolveNames(GraphProto& graph) {
  Scope(graph, nullptr, kNoNode).Resolve();
}

std::string Describe(const NodeProto& node) {
  return Format("node {} ({})", Quote(node.name), OperatorName(node));
}

std::string OperatorName(const NodeProto& node) {
  const std::string quoted =
      Quote(node.domain.empty() ? std::string(node.op_type) : Format("{}.{}", node.domain, node.op_type));
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace plait::onnx

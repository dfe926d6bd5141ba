#include <algorithm>
#include <numeric>
#include <set>

#include "passes/passes.hpp"

namespace plait {
namespace {

// What an unknown size counts as. Only the comparison between orders depends on it.
constexpr double kNominalSize = 32;
// How many of the ready nodes are weighed at each step, which keeps a very wide graph from taking quadratic
// time.
constexpr size_t kMostCandidates = 64;

using Order = std::vector<size_t>;

double NominalBytes(const ValueType& type) {
  double bytes = static_cast<double>(BitsOf(type.element)) / 8;
  for (const Dim dim : type.dims.value_or(Dims{Dim::Dynamic()})) {
    bytes *= dim.IsKnown() ? static_cast<double>(dim.Size()) : kNominalSize;
  }
  return bytes;
}

/// Follows the live bytes of a graph as its nodes run in some order. A view keeps the value that it views
/// alive.
class LiveBytes {
 public:
  explicit LiveBytes(const Graph& graph)
      : graph_(graph),
        owner_(graph.values.size()),
        bytes_(graph.values.size()),
        readers_(graph.values.size()),
        growth_(graph.nodes.size()) {
    std::iota(owner_.begin(), owner_.end(), 0);
    for (const GraphNode& node : graph.nodes) {
      std::set<ValueId>& read = reads_.emplace_back();
      for (const ValueId input : node.inputs) {
        if (input != kNoValue && read.insert(owner_[input]).second) {
          readers_[owner_[input]].Add(reads_.size() - 1);
        }
      }
      for (const ValueId output : node.outputs) {
        if (node.op->view != nullptr) {
          owner_[output] = owner_[node.inputs[0]];
        } else {
          bytes_[output] = NominalBytes(graph.values[output].type);
        }
      }
    }
    for (const ValueId output : graph.outputs) {
      readers_[owner_[output]].Add(graph.nodes.size());
    }
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      growth_[node] = Written(node);
    }
    for (ValueId value = 0; value < std::ssize(readers_); ++value) {
      CreditLastReader(value);
    }
  }

  /// How many more bytes are live after the node than before.
  double Growth(size_t node) const { return growth_[node]; }

  void Run(size_t node) {
    peak_ = std::max(peak_, live_ + Written(node));
    live_ += Growth(node);
    for (const ValueId value : reads_[node]) {
      readers_[value].Remove(node);
      CreditLastReader(value);
    }
  }

  double Peak() const { return peak_; }

 private:
  /// The nodes that have yet to read a value. The graph's outputs count as a node after the last.
  struct Readers {
    size_t count = 0;
    size_t sum = 0;  ///< Which names the reader when only one is left.

    void Add(size_t node) {
      ++count;
      sum += node;
    }
    void Remove(size_t node) {
      --count;
      sum -= node;
    }
  };

  void CreditLastReader(ValueId value) {
    if (const Readers& left = readers_[value]; left.count == 1 && left.sum < growth_.size()) {
      growth_[left.sum] -= bytes_[value];
    }
  }

  double Written(size_t node) const {
    double bytes = 0;
    for (const ValueId output : graph_.nodes[node].outputs) {
      bytes += bytes_[output];
    }
    return bytes;
  }

  const Graph& graph_;
  std::vector<ValueId> owner_;
  std::vector<double> bytes_;
  std::vector<Readers> readers_;
  std::vector<double> growth_;
  std::vector<std::set<ValueId>> reads_;
  double live_ = 0;
  double peak_ = 0;
};

/// For each node, the nodes whose outputs it reads.
std::vector<Order> PredecessorsOf(const Graph& graph) {
  std::vector<std::optional<size_t>> producer(graph.values.size());
  std::vector<Order> predecessors(graph.nodes.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const ValueId input : graph.nodes[node].inputs) {
      if (input != kNoValue && producer[input]) {
        predecessors[node].push_back(*producer[input]);
      }
    }
    std::ranges::for_each(graph.nodes[node].outputs, [&](ValueId output) { producer[output] = node; });
  }
  return predecessors;
}

/// Of the nodes that are ready, always the one that adds the fewest live bytes.
Order GreedyOrder(const std::vector<Order>& predecessors, LiveBytes live) {
  std::vector<Order> successors(predecessors.size());
  std::vector<size_t> waiting(predecessors.size());
  std::set<size_t> ready;
  for (size_t node = 0; node < predecessors.size(); ++node) {
    waiting[node] = predecessors[node].size();
    std::ranges::for_each(predecessors[node], [&](size_t before) { successors[before].push_back(node); });
    if (waiting[node] == 0) {
      ready.insert(node);
    }
  }
  Order order;
  while (!ready.empty()) {
    const auto end =
        std::next(ready.begin(), static_cast<ptrdiff_t>(std::min(ready.size(), kMostCandidates)));
    const size_t best =
        *std::ranges::min_element(ready.begin(), end, {}, [&](size_t node) { return live.Growth(node); });
    ready.erase(best);
    live.Run(best);
    order.push_back(best);
    for (const size_t after : successors[best]) {
      if (--waiting[after] == 0) {
        ready.insert(after);
      }
    }
  }
  return order;
}

/// Each node just before it is first needed, which finishes one branch before it begins the next.
Order DepthFirstOrder(const std::vector<Order>& predecessors) {
  std::vector<bool> is_needed(predecessors.size());
  for (const Order& earlier : predecessors) {
    std::ranges::for_each(earlier, [&](size_t node) { is_needed[node] = true; });
  }
  Order order;
  std::vector<bool> is_seen(predecessors.size());
  std::vector<std::pair<size_t, size_t>> path;  // a node, and how many of its predecessors are done
  for (size_t last = 0; last < predecessors.size(); ++last) {
    if (!is_needed[last]) {
      path.emplace_back(last, 0);
    }
    while (!path.empty()) {
      auto& [node, done] = path.back();
      if (done == predecessors[node].size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const size_t before = predecessors[node][done++]; !is_seen[before]) {
        is_seen[before] = true;
        path.emplace_back(before, 0);
      }
    }
  }
  return order;
}

double PeakOf(const Order& order, LiveBytes live) {
  std::ranges::for_each(order, [&](size_t node) { live.Run(node); });
  return live.Peak();
}

}  // namespace

// The best order is NP-hard to find, and neither heuristic always wins. The given order is kept unless one
// does.
void Schedule(Graph& graph, const PassContext& context) {
  const LiveBytes start(graph);
  const std::vector<Order> predecessors = PredecessorsOf(graph);
  Order given(graph.nodes.size());
  std::iota(given.begin(), given.end(), 0);
  const Order candidates[] = {given, DepthFirstOrder(predecessors), GreedyOrder(predecessors, start)};
  const Order& best =
      *std::ranges::min_element(candidates, {}, [&](const Order& order) { return PeakOf(order, start); });

  std::vector<GraphNode> nodes;
  nodes.reserve(best.size());
  for (const size_t index : best) {
    for (Graph& body : graph.nodes[index].bodies) {
      Schedule(body, context);
    }
    nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace plait
